//! Reads users' text files, and remembers what each held so that a change can be noticed.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use super::file_pattern::FilePattern;
use crate::error::Fault;

const MAX_FILE_SIZE: u64 = 64 << 20;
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

/// The text with plain line ends, or the line at which it stops being text.
pub fn decode_text(bytes: &[u8]) -> Result<String, usize> {
    // A byte order mark, if there is one, chooses between UTF-8 and UTF-16.
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    match text.find('\0').or_else(|| text.find('\u{FFFD}').filter(|_| malformed)) {
        None => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
        Some(offset) => Err(text[..offset].matches('\n').count() + 1),
    }
}

pub fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_SIZE {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", MAX_FILE_SIZE >> 20)));
    }
    Ok(bytes)
}
