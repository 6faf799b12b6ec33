//! All the text that would leave with an attached PDF or archive. Unlike a knowledge base, a guard must also see what a
//! reader would not: comments, hidden sheets and tracked deletions.

use std::{
    error::Error,
    io::{Cursor, Read},
};

use quick_xml::{Reader, escape::unescape, events::Event};
use zip::ZipArchive;

use super::{Parsed, pdf};

const MAX_UNPACKED_BYTES: u64 = 64 << 20;
/// Pictures, fonts and printers' settings.
const WORDLESS_ENDINGS: [&str; 14] =
    ["png", "jpg", "jpeg", "gif", "webp", "bmp", "tif", "tiff", "emf", "wmf", "wdp", "odttf", "fntdata", "ttf"];
/// Elements that may end in the middle of a word.
const INLINE: [&str; 9] = ["t", "delText", "r", "rPr", "ins", "del", "hyperlink", "span", "solidFill"];
/// Attributes that hold what someone typed: a link, a picture's description, a sheet's name and a cell's own value.
const TYPED: [&str; 5] = ["Target", "href", "descr", "name", "value"];

pub fn parse(bytes: Vec<u8>) -> Result<Parsed, String> {
    if bytes.starts_with(b"PK") { archive(&bytes).map_err(|error| error.to_string()) } else { whole_pdf(bytes) }
}

fn whole_pdf(bytes: Vec<u8>) -> Result<Parsed, String> {
    let mut parsed = pdf::parse(bytes.clone())?;
    let document = pdfrum::Document::from_bytes(bytes).map_err(|error| error.to_string())?;
    for page in document.pages() {
        for comment in page.annotations().filter_map(|annotation| annotation.contents()) {
            parsed.push(&comment, None);
        }
    }
    let about = document.metadata();
    for text in [about.title, about.author, about.subject, about.keywords].into_iter().flatten() {
        parsed.push(&text, None);
    }
    if !document.attachments().is_empty() {
        parsed.losses.push("it has files inside it".into());
    }
    Ok(parsed)
}

fn archive(bytes: &[u8]) -> Result<Parsed, Box<dyn Error>> {
    let mut archive = ZipArchive::new(Cursor::new(bytes))?;
    let mut parsed = Parsed::default();
    let mut room = MAX_UNPACKED_BYTES;
    for position in 0..archive.len() {
        let part = archive.by_index(position)?;
        let name = String::from_utf8_lossy(part.name_raw()).to_lowercase();
        let ending = name.rsplit('.').next().unwrap_or_default();
        if WORDLESS_ENDINGS.contains(&ending) || name.contains("printersettings") {
            continue;
        }
        let mut bytes = Vec::new();
        let size = part.take(room + 1).read_to_end(&mut bytes)? as u64;
        room = room.checked_sub(size).ok_or("it unpacks to too much")?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        if text.contains('\0') || text.starts_with("%PDF") {
            parsed.losses.push(format!("{name} is not text"));
        } else if text.trim_start().starts_with('<') {
            parsed.push(&without_markup(&text).unwrap_or_else(|_| text.to_string()), None);
        } else {
            parsed.push(&text, None);
        }
    }
    Ok(parsed)
}

fn without_markup(xml: &str) -> Result<String, Box<dyn Error>> {
    let mut reader = Reader::from_str(xml);
    let mut text = String::new();
    let mut attributes = String::new();
    loop {
        let start = reader.buffer_position() as usize;
        let event = reader.read_event()?;
        let written = &xml[start..reader.buffer_position() as usize];
        match event {
            Event::Start(element) | Event::Empty(element) => {
                match element.local_name().into_inner() {
                    "s" | "tab" | "br" => text.push(' '),
                    "noBreakHyphen" => text.push('-'),
                    _ => {}
                }
                for attribute in element.attributes().flatten() {
                    if TYPED.contains(&attribute.key.local_name().into_inner()) {
                        attributes.extend([&*attribute.value, "\n"]);
                    }
                }
            }
            Event::End(element) if !INLINE.contains(&element.local_name().into_inner()) => text.push('\n'),
            Event::Text(_) | Event::CData(_) | Event::Comment(_) => text += written,
            Event::GeneralRef(_) => text += &unescape(written)?,
            Event::Eof => return Ok(text + "\n" + &attributes),
            _ => {}
        }
    }
}
