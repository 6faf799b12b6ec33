//! An office file's archive, without what its reader would not see. The library would read all of that as text.

use std::{
    collections::BTreeSet,
    error::Error,
    io::{Cursor, Read, Write},
    ops::Range,
};

use quick_xml::{
    Reader,
    events::{BytesStart, Event},
};
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

use pointsman_base::error::counted;

/// A small archive can unpack to any size.
const MAX_UNPACKED_BYTES: u64 = 256 << 20;
/// How the files of Office 2003 begin, and those with a password.
const COMPOUND_FILE: &[u8] = b"\xD0\xCF\x11\xE0";

pub struct Package {
    pub archive: Vec<u8>,
    /// The lines of Word's page headers and footers, each once. The library passes over them.
    pub margins: Vec<String>,
    pub losses: Vec<String>,
}

pub fn visible_parts(bytes: &[u8]) -> Result<Package, String> {
    if bytes.starts_with(COMPOUND_FILE) {
        return Err("it has a password, or is of Office 2003. Save it anew, with no password".into());
    }
    let damaged = |error: &dyn Error| format!("it is damaged, and cannot be read ({error})");
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(|error| damaged(&error))?;
    let sizes = (0..archive.len()).map(|at| archive.by_index_raw(at).map_or(0, |part| part.size()));
    if sizes.fold(0, u64::saturating_add) > MAX_UNPACKED_BYTES {
        return Err(format!("it unpacks to more than the limit of {} MiB", MAX_UNPACKED_BYTES >> 20));
    }
    repacked(&mut archive).map_err(|error| damaged(&*error))
}

fn repacked(archive: &mut ZipArchive<Cursor<&[u8]>>) -> Result<Package, Box<dyn Error>> {
    let mut copy = ZipWriter::new(Cursor::new(Vec::new()));
    let mut found = Findings::default();
    let mut margins = BTreeSet::new();
    for at in 0..archive.len() {
        let part = archive.by_index(at)?;
        let mut bytes = Vec::new();
        let name = String::from_utf8_lossy(part.name_raw()).into_owned();
        let size = part.size();
        // Pictures and films are never read, and the size that was declared is all that a part may have.
        let is_media = name.contains("/media/");
        if part.take(if is_media { 0 } else { size + 1 }).read_to_end(&mut bytes)? as u64 > size {
            return Err(format!("{name} is larger than it says").into());
        }
        let edited = str::from_utf8(&bytes).ok().filter(|_| name.ends_with(".xml")).and_then(|xml| found.visible(xml));
        let bytes = edited.map_or(bytes, String::into_bytes);
        if name.starts_with("word/header") || name.starts_with("word/footer") {
            margins.extend(lines_of(&String::from_utf8_lossy(&bytes))?);
        }
        copy.start_file(name, SimpleFileOptions::default().compression_method(CompressionMethod::Stored))?;
        copy.write_all(&bytes)?;
    }
    let Findings { unsaved_formulas, hidden_slides, hidden_sheets, inserted_files } = found;
    let losses = [
        (unsaved_formulas, "formula", "the value of {} is not saved. Open it in a spreadsheet, and save it"),
        (hidden_slides, "hidden slide", "{} left out"),
        (hidden_sheets, "hidden sheet", "{} left out"),
        (inserted_files, "inserted file", "{} left out. Open it in Word, and save it"),
    ];
    let losses = losses.into_iter().filter(|(count, ..)| *count > 0);
    let losses = losses.map(|(count, noun, loss)| loss.replace("{}", &counted(count, noun))).collect();
    Ok(Package { archive: copy.finish()?.into_inner(), margins: margins.into_iter().collect(), losses })
}

/// Those with a word, so not a page's number alone.
fn lines_of(xml: &str) -> Result<Vec<String>, Box<dyn Error>> {
    let mut reader = Reader::from_str(xml);
    let mut text = String::new();
    loop {
        match reader.read_event()? {
            Event::Start(element) if element.local_name().into_inner() == "t" => {
                text += &quick_xml::escape::unescape(&reader.read_text(element.name())?)?;
            }
            Event::Empty(element) if matches!(element.local_name().into_inner(), "tab" | "ptab" | "br") => text += " ",
            Event::End(element) if element.local_name().into_inner() == "p" => text += "\n",
            Event::Eof => break,
            _ => {}
        }
    }
    Ok(text.lines().filter(|line| line.contains(char::is_alphabetic)).map(|line| line.trim().into()).collect())
}

#[derive(Default)]
struct Findings {
    unsaved_formulas: usize,
    hidden_slides: usize,
    hidden_sheets: usize,
    inserted_files: usize,
}

/// A run of text in Word or PowerPoint.
struct Run {
    start: usize,
    is_hidden: bool,
    is_raised: bool,
}

impl Findings {
    /// `None` if nothing changes, or if it is left to the library to say what is wrong with it.
    fn visible(&mut self, xml: &str) -> Option<String> {
        let xml = xml.trim_start_matches('\u{feff}');
        let mut reader = Reader::from_str(xml);
        let mut runs = Vec::<Run>::new();
        let mut edits = Vec::<(Range<usize>, &str)>::new();
        let mut is_hidden_slide = false;
        let mut lacks_value = false;
        loop {
            let start = reader.buffer_position() as usize;
            let event = reader.read_event().ok()?;
            let end = reader.buffer_position() as usize;
            match &event {
                Event::Start(element) | Event::Empty(element) => {
                    let has_content = matches!(event, Event::Start(_));
                    let value = |name| attribute(element, name);
                    match (element.local_name().into_inner(), runs.last_mut()) {
                        ("r", _) if has_content => runs.push(Run { start, is_hidden: false, is_raised: false }),
                        // The formatting from before a tracked change.
                        ("rPrChange", _) if has_content => _ = reader.read_to_end(element.name()).ok()?,
                        ("vanish", Some(run)) => run.is_hidden = !value("val").is_some_and(|it| is_off(&it)),
                        ("vertAlign", Some(run)) => run.is_raised = value("val").is_some_and(|it| it == "superscript"),
                        ("rPr", Some(run)) => {
                            run.is_raised = value("baseline").is_some_and(|it| !it.starts_with(['0', '-']))
                        }
                        // Ten squared is not 102, but the 21st is the 21st.
                        ("t", Some(run))
                            if run.is_raised && has_content && !xml[end..].starts_with(char::is_alphabetic) =>
                        {
                            run.is_raised = false;
                            edits.push((end..end, "^"));
                        }
                        // The library drops these, which would make 1020 of 10-20.
                        ("noBreakHyphen", Some(_)) => edits.push((start..start, "<w:t>-</w:t>")),
                        ("sym", Some(_)) if element.name().into_inner() == "w:sym" => {
                            edits.push((start..start, "<w:t>[symbol]</w:t>"))
                        }
                        ("altChunk", _) => self.inserted_files += 1,
                        ("sld", _) => is_hidden_slide = value("show").is_some_and(|it| is_off(&it)),
                        ("spTree", _) if is_hidden_slide && has_content => {
                            let inside = reader.read_to_end(element.name()).ok()?;
                            edits.push((inside.start as usize..inside.end as usize, ""));
                            self.hidden_slides += 1;
                        }
                        ("sheet", _) => {
                            self.hidden_sheets += usize::from(value("state").is_some_and(|it| it != "visible"))
                        }
                        ("c", _) => {
                            lacks_value = value("t").is_none_or(|it| it != "str") && xml[end..].starts_with("<f")
                        }
                        ("v", _) => lacks_value &= !has_content || xml[end..].starts_with('<'),
                        _ => {}
                    }
                }
                Event::End(element) => match element.local_name().into_inner() {
                    "r" => {
                        if let Some(run) = runs.pop().filter(|run| run.is_hidden) {
                            edits.truncate(edits.partition_point(|(range, _)| range.start < run.start));
                            edits.push((run.start..end, ""));
                        }
                    }
                    "c" => self.unsaved_formulas += usize::from(std::mem::take(&mut lacks_value)),
                    _ => {}
                },
                Event::Eof => break,
                _ => {}
            }
        }
        let mut edited = String::new();
        let mut copied = 0;
        for (range, text) in &edits {
            edited.extend([&xml[copied..range.start], text]);
            copied = range.end;
        }
        (!edits.is_empty()).then(|| edited + &xml[copied..])
    }
}

fn is_off(value: &str) -> bool {
    matches!(value, "0" | "false" | "off")
}

fn attribute(element: &BytesStart, name: &str) -> Option<String> {
    let mut all = element.attributes().flatten();
    all.find(|attribute| attribute.key.local_name().into_inner() == name).map(|attribute| attribute.value.into())
}
