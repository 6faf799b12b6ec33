//! Users' files, as bytes and as text.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

const MAX_FILE_SIZE: u64 = 64 << 20;

pub fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_SIZE {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", MAX_FILE_SIZE >> 20)));
    }
    Ok(bytes)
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

/// In lower case.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
