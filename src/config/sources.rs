//! Reads users' text files, and remembers what each held so that a change can be noticed.

use std::path::{Path, PathBuf};

use pointsman_base::{
    error::Fault,
    files::{decode_text, read_bounded},
};

use super::file_pattern::FilePattern;

const SEALED: &str = "a pasted config cannot read files. Write their content into it, or run `pointsman replay`";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Sources {
    /// Each with the hash of its content, or `None` if it could not be read.
    files: Vec<(PathBuf, Option<blake3::Hash>)>,
    listings: Vec<(FilePattern, Result<Vec<PathBuf>, String>)>,
    is_sealed: bool,
}

impl Sources {
    /// For a config that may learn nothing of this machine's files and variables.
    pub(super) fn sealed() -> Self {
        Self { is_sealed: true, ..Self::default() }
    }

    pub(super) fn is_sealed(&self) -> bool {
        self.is_sealed
    }

    pub fn read(&mut self, path: &Path) -> Result<String, Fault> {
        if self.is_sealed {
            return Err(Fault::new(SEALED));
        }
        let bytes = read_bounded(path);
        if self.paths().all(|known| known != path) {
            self.files.push((path.into(), bytes.as_deref().ok().map(blake3::hash)));
        }
        let name = path.display();
        let bytes = bytes.map_err(|error| Fault(format!("cannot read {name}: {error}")))?;
        decode_text(&bytes)
            .map_err(|line| Fault(format!("{name}:{line}: this is not UTF-8 text. Save the file as UTF-8")))
    }

    /// A file that later comes to match is a change too.
    pub(super) fn list(&mut self, pattern: FilePattern) -> Result<Vec<PathBuf>, String> {
        if self.is_sealed {
            return Err(SEALED.into());
        }
        let files = pattern.files();
        self.listings.push((pattern, files.clone()));
        files
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|(path, _)| path.as_path())
    }

    /// The same files, as they are now.
    pub fn reread(&self) -> Self {
        let files = self.paths().map(|path| (path.into(), read_bounded(path).as_deref().ok().map(blake3::hash)));
        let listings = self.listings.iter().map(|(pattern, _)| (pattern.clone(), pattern.files()));
        Self { files: files.collect(), listings: listings.collect(), is_sealed: self.is_sealed }
    }
}
