//! A Word document's body, tables and notes, with tracked changes accepted.

use std::{
    collections::HashMap,
    io::{Cursor, Read},
};

use quick_xml::{
    Reader,
    events::{BytesStart, Event},
};
use zip::{ZipArchive, result::ZipError};

use super::Parsed;

/// A small archive can unpack to any size.
const MAX_PART_SIZE: u64 = 128 << 20;

pub fn parse(bytes: &[u8]) -> Result<Parsed, String> {
    let unreadable =
        |error: &dyn std::fmt::Display| format!("it is damaged or locked, and cannot be read as DOCX ({error})");
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(|error| unreadable(&error))?;
    let mut part = |name: &str| {
        let mut xml = Vec::new();
        match archive.by_name(&format!("word/{name}.xml")) {
            Err(ZipError::FileNotFound) => 0,
            file => file
                .map_err(|error| unreadable(&error))?
                .take(MAX_PART_SIZE + 1)
                .read_to_end(&mut xml)
                .map_err(|error| unreadable(&error))?,
        };
        if xml.len() as u64 > MAX_PART_SIZE {
            return Err(format!("it unpacks to more than the limit of {} MiB", MAX_PART_SIZE >> 20));
        }
        super::text(&xml)
    };
    let (levels, mut parsed) = (heading_styles(&part("styles")?), Parsed::default());
    for name in ["document", "document2", "footnotes", "endnotes"] {
        read_part(&part(name)?, &levels, &mut parsed).map_err(|error| unreadable(&error))?;
    }
    Ok(parsed)
}

fn attribute(element: &BytesStart, name: &str) -> Option<String> {
    element
        .attributes()
        .flatten()
        .find(|attribute| attribute.key.local_name().into_inner() == name)
        .map(|attribute| attribute.value.into())
}

/// The level of each heading style. A style's id depends on Word's language, and its name does not.
fn heading_styles(xml: &str) -> HashMap<String, usize> {
    let (mut reader, mut levels, mut style) = (Reader::from_str(xml), HashMap::new(), None);
    while let Some(event) = reader.read_event().ok().filter(|event| *event != Event::Eof) {
        let (Event::Start(element) | Event::Empty(element)) = event else { continue };
        match element.local_name().into_inner() {
            "style" => style = attribute(&element, "styleId"),
            "name" => levels.extend(style.clone().zip(attribute(&element, "val").as_deref().and_then(level_of))),
            _ => {}
        }
    }
    levels
}

fn level_of(style: &str) -> Option<usize> {
    match style.to_lowercase().as_str() {
        "title" => Some(1),
        style => style.strip_prefix("heading")?.trim().parse().ok().filter(|level| (1..=9).contains(level)),
    }
}

fn read_part(xml: &str, levels: &HashMap<String, usize>, parsed: &mut Parsed) -> Result<(), quick_xml::Error> {
    let (mut reader, mut block, mut level) = (Reader::from_str(xml), String::new(), None);
    let (mut is_in_text, mut tables) = (false, 0_usize);
    loop {
        match reader.read_event()? {
            Event::Eof => return Ok(()),
            // Text that was moved or struck out, a second copy of a text box, and settings that look like content.
            Event::Start(element)
                if matches!(
                    element.local_name().into_inner(),
                    "moveFrom" | "del" | "Fallback" | "tabs" | "pPrChange"
                ) =>
            {
                reader.read_to_end(element.name())?;
            }
            Event::Start(element) if element.local_name().into_inner() == "t" => is_in_text = true,
            Event::Start(element) if element.local_name().into_inner() == "tbl" => tables += 1,
            Event::Start(element) | Event::Empty(element) => match element.local_name().into_inner() {
                "pStyle" => {
                    level =
                        attribute(&element, "val").and_then(|style| levels.get(&style).copied().or(level_of(&style)))
                }
                "tab" => block += " ",
                "br" | "cr" => block += "\n",
                "noBreakHyphen" => block += "-",
                _ => {}
            },
            Event::Text(text) if is_in_text => block += &text.xml10_content(),
            Event::CData(text) if is_in_text => block += &text.xml10_content(),
            Event::GeneralRef(entity) if is_in_text => {
                block += &quick_xml::escape::unescape(&format!("&{};", entity.xml10_content()))?
            }
            Event::End(element) => match element.local_name().into_inner() {
                "t" => is_in_text = false,
                "p" if tables > 0 => block += " ",
                "p" => parsed.push(&std::mem::take(&mut block), level.take()),
                "tc" => block += "| ",
                "tr" => block += "\n",
                "tbl" => {
                    (tables, level) = (tables.saturating_sub(1), None);
                    parsed.push(&std::mem::take(&mut block), None);
                }
                _ => {}
            },
            _ => {}
        }
    }
}
