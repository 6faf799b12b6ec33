//! Reads users' text files, and remembers what each held so that a change can be noticed.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use crate::error::Fault;

const MAX_FILE_SIZE: u64 = 64 << 20;

/// Files with the hash of their content, or `None` for one that could not be read.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Sources(Vec<(PathBuf, Option<blake3::Hash>)>);

impl Sources {
    pub fn read(&mut self, path: &Path) -> Result<String, Fault> {
        let bytes = read_bounded(path);
        if self.paths().all(|known| known != path) {
            self.0.push((path.into(), bytes.as_deref().ok().map(blake3::hash)));
        }
        let name = path.display();
        let bytes = bytes.map_err(|error| Fault(format!("cannot read {name}: {error}")))?;
        decode_text(&bytes)
            .map_err(|line| Fault(format!("{name}:{line}: this is not UTF-8 text. Save the file as UTF-8")))
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|(path, _)| path.as_path())
    }

    /// The same files, as they are now.
    pub fn reread(&self) -> Self {
        Self(self.paths().map(|path| (path.into(), read_bounded(path).as_deref().ok().map(blake3::hash))).collect())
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
