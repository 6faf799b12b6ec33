//! Reads each kind of document into plain text with its headings and tables.

mod attachment;
mod child;
mod delimited;
mod html;
mod markdown;
mod office;
mod pdf;
mod table;

use std::{ops::Range, path::Path};

use serde::{Deserialize, Serialize};

use pointsman_base::files::{decode_text, extension, read_bounded};

pub use child::{read_attachment, read_for_parent};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    Markdown,
    Html,
    Delimited,
    Pdf,
    Office,
}

impl Kind {
    fn of(extension: &str) -> Option<Self> {
        match extension {
            "txt" | "text" | "rst" => Some(Self::Plain),
            "md" | "markdown" | "mdx" => Some(Self::Markdown),
            "html" | "htm" | "xhtml" => Some(Self::Html),
            "csv" | "tsv" => Some(Self::Delimited),
            "pdf" => Some(Self::Pdf),
            "docx" | "docm" | "xlsx" | "xlsm" | "pptx" | "pptm" => Some(Self::Office),
            _ => None,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Parsed {
    pub text: String,
    pub headings: Vec<Heading>,
    /// In order, and none has a heading inside it.
    pub tables: Vec<Table>,
    /// What of the file is not in the text, and why. Each completes "a document is only partly read: …".
    pub losses: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Heading {
    /// Its own line or lines in the text.
    pub range: Range<usize>,
    pub level: usize,
    pub title: String,
}

#[derive(Serialize, Deserialize)]
pub struct Table {
    pub header: Range<usize>,
    pub rows: Range<usize>,
}

impl Parsed {
    /// Adds a paragraph, or a heading of this level.
    fn push(&mut self, text: &str, level: Option<usize>) {
        let text = text.trim();
        let start = self.text.len();
        match level {
            _ if text.is_empty() => {}
            Some(level) => {
                self.text += &format!("{} {text}\n\n", "#".repeat(level));
                self.headings.push(Heading { range: start..self.text.len(), level, title: text.into() });
            }
            None => self.text.extend([text, "\n\n"]),
        }
    }

    fn push_under_header(&mut self, header: &str, rows: &str) {
        let header = header.trim();
        let rows = rows.trim();
        let start = self.text.len();
        self.push(&format!("{header}\n{rows}"), None);
        if !header.is_empty() && !rows.is_empty() {
            let end = start + header.len();
            self.tables.push(Table { header: start..end, rows: end + 1..end + 1 + rows.len() });
        }
    }
}

/// Why a file that is found in a folder is not read, if its name says so.
pub fn unread_because(path: &Path) -> Option<String> {
    let extension = extension(path);
    let advice = match extension.as_str() {
        known if Kind::of(known).is_some() => return None,
        "" => return Some("its name does not say what it is. If it is text, name it in `paths`".into()),
        other => office_advice(other).unwrap_or("If it is text, name it in `paths`"),
    };
    Some(format!(".{extension} files are not read. {advice}"))
}

fn office_advice(extension: &str) -> Option<&'static str> {
    match extension {
        "doc" | "rtf" | "odt" | "pages" | "epub" => Some("Save it as DOCX or PDF"),
        "xls" | "xlsb" | "ods" | "numbers" => Some("Save it as XLSX or CSV"),
        "ppt" | "odp" => Some("Save it as PPTX or PDF"),
        "png" | "jpg" | "jpeg" | "gif" | "tif" | "tiff" | "webp" => Some("If it shows text, run it through OCR"),
        _ => None,
    }
}

/// A file of no known kind is read as text. The error completes "a document is skipped: …".
pub fn read(path: &Path) -> Result<Parsed, String> {
    let extension = extension(path);
    if let Some(reason) = office_advice(&extension).and_then(|_| unread_because(path)) {
        return Err(reason);
    }
    let bytes = read_bounded(path).map_err(|error| error.to_string())?;
    let parsed = match Kind::of(&extension).unwrap_or(Kind::Plain) {
        Kind::Plain => Parsed { text: text(&bytes)?, ..Parsed::default() },
        Kind::Markdown => markdown::parse(text(&bytes)?),
        Kind::Html => html::parse(&bytes)?,
        Kind::Delimited => delimited::parse(&text(&bytes)?)?,
        Kind::Pdf | Kind::Office => child::parse(&bytes, &extension)?,
    };
    match parsed.losses.first() {
        _ if parsed.text.contains(char::is_alphanumeric) => Ok(parsed),
        Some(loss) => Err(format!("it holds no text: {loss}")),
        None => Err("it holds no text".into()),
    }
}

fn text(bytes: &[u8]) -> Result<String, String> {
    decode_text(bytes).map_err(|line| format!("line {line} is not UTF-8 text. Save the file as UTF-8"))
}
