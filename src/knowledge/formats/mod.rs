//! Reads each kind of document into plain text with its headings.

mod docx;
mod html;
mod markdown;
mod pdf;

use std::{ops::Range, path::Path};

use crate::config::{decode_text, extension, read_bounded};
pub use pdf::read_pdf_for_parent;

const READ: [&str; 11] = ["md", "markdown", "mdx", "txt", "text", "rst", "html", "htm", "xhtml", "pdf", "docx"];
/// Documents too, so that passing over them in silence would mislead.
const UNREAD: [&str; 7] = ["doc", "rtf", "odt", "pages", "epub", "pptx", "xlsx"];

#[derive(Default)]
pub struct Parsed {
    pub text: String,
    pub headings: Vec<Heading>,
}

pub struct Heading {
    /// Its own line or lines in the text.
    pub range: Range<usize>,
    pub level: usize,
    pub title: String,
}

impl Parsed {
    /// Adds a paragraph, or a heading of this level.
    fn push(&mut self, text: &str, level: Option<usize>) {
        let (text, start) = (text.trim(), self.text.len());
        match level {
            _ if text.is_empty() => {}
            Some(level) => {
                self.text += &format!("{} {text}\n\n", "#".repeat(level));
                self.headings.push(Heading { range: start..self.text.len(), level, title: text.into() });
            }
            None => self.text.extend([text, "\n\n"]),
        }
    }
}

pub fn is_document(path: &Path) -> bool {
    READ.iter().chain(&UNREAD).any(|known| *known == extension(path))
}

/// The error completes "a document is skipped: …".
pub fn read(path: &Path) -> Result<Parsed, String> {
    let bytes = read_bounded(path).map_err(|error| error.to_string())?;
    let parsed = match extension(path).as_str() {
        "md" | "markdown" | "mdx" => markdown::parse(text(&bytes)?),
        "html" | "htm" | "xhtml" => html::parse(&bytes)?,
        "pdf" => pdf::parse(&bytes, path)?,
        "docx" => docx::parse(&bytes)?,
        other if UNREAD.contains(&other) => {
            return Err(format!(".{other} files cannot be read. Save it as DOCX or PDF"));
        }
        _ => Parsed { text: text(&bytes)?, headings: Vec::new() },
    };
    if parsed.text.contains(char::is_alphanumeric) { Ok(parsed) } else { Err("it holds no text".into()) }
}

fn text(bytes: &[u8]) -> Result<String, String> {
    decode_text(bytes).map_err(|line| format!("line {line} is not UTF-8 text. Save the file as UTF-8"))
}
