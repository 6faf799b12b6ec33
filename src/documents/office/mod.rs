//! Word, Excel and PowerPoint files, as their reader sees them.

mod package;

use anydoc::{
    ConvertError, Format,
    model::{Block, CellSlot, Inline, List, Table, TableKind},
};
use parking_lot::Mutex;

use super::Parsed;
use package::Package;

const MAX_WARNINGS: usize = 10;
/// A longer text stands only in the first of the places that its merged cell covers.
const MAX_REPEATED_BYTES: usize = 200;

/// The library tells only its log of the parts that it passes over. This process reads one file, and logs nothing else.
struct Warnings(Mutex<Vec<String>>);

static WARNINGS: Warnings = Warnings(Mutex::new(Vec::new()));

impl log::Log for Warnings {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        let warning = record.args().to_string();
        let mut all = self.0.lock();
        if all.len() < MAX_WARNINGS && !all.contains(&warning) {
            all.push(warning);
        }
    }

    fn flush(&self) {}
}

pub fn parse(bytes: &[u8], extension: &str) -> Result<Parsed, String> {
    let _ = log::set_logger(&WARNINGS).map(|()| log::set_max_level(log::LevelFilter::Warn));
    let Package { archive, margins, losses } = package::visible_parts(bytes)?;
    let format = Format::from_bytes(&archive).or(Format::from_extension(extension));
    let document = anydoc::to_document(&archive, format).map_err(|error| match error {
        ConvertError::ResourceLimit { detail, .. } => {
            format!("it is too large ({detail}). Split it, or save it as CSV or PDF")
        }
        other => format!("it is damaged, and cannot be read ({other})"),
    })?;
    let mut parsed = Parsed { losses, ..Parsed::default() };
    parsed.push(&margins.join("\n"), None);
    parsed.push_blocks(&document.blocks);
    for note in &document.notes {
        parsed.push(&format!("[^{}]: {}", note.id, flattened(&note.blocks)), None);
    }
    let warnings = WARNINGS.0.lock();
    parsed.losses.extend(warnings.iter().map(|warning| format!("a part of it is damaged ({warning})")));
    Ok(parsed)
}

impl Parsed {
    fn push_blocks(&mut self, blocks: &[Block]) {
        for block in blocks {
            match block {
                Block::Heading { level, content, .. } => {
                    self.push(&spoken(content).replace('\n', " "), Some((*level).into()))
                }
                Block::Paragraph(content) => self.push(&spoken(content), None),
                Block::List(list) => self.push(&items(list, 0), None),
                Block::Table(table) if table.kind == TableKind::Data => self.push_table(rows(table)),
                Block::Table(table) => {
                    for slot in table.grid.iter().flatten() {
                        if let CellSlot::Origin(cell) = slot {
                            self.push_blocks(&cell.blocks);
                        }
                    }
                }
                Block::BlockQuote(inner) => self.push_blocks(inner),
                Block::CodeBlock { text, .. } | Block::Math(text) => self.push(text, None),
                Block::Rule => {}
            }
        }
    }
}

/// Text that is struck out stays, marked as such: a price that was, or a task that is done, still says something.
fn spoken(content: &[Inline]) -> String {
    let each = content.iter().map(|inline| match inline {
        Inline::Text { text, style } if style.strike && !text.trim().is_empty() => format!(" ~~{}~~ ", text.trim()),
        Inline::Text { text, .. } | Inline::Math(text) => text.clone(),
        Inline::Link { content, .. } => spoken(content),
        Inline::Image { alt, .. } if !alt.trim().is_empty() => format!(" [picture: {}] ", alt.trim()),
        Inline::NoteRef(id) => format!("[^{id}]"),
        Inline::LineBreak => "\n".into(),
        Inline::Checkbox(is_checked) => if *is_checked { "[x] " } else { "[ ] " }.into(),
        Inline::Image { .. } | Inline::Anchor(_) => String::new(),
    });
    each.fold(
        String::new(),
        |all, next| if all.ends_with(' ') { all + next.trim_start_matches(' ') } else { all + &next },
    )
}

fn flattened(blocks: &[Block]) -> String {
    let mut inner = Parsed::default();
    inner.push_blocks(blocks);
    inner.text.trim().replace("\n\n", "\n")
}

fn items(list: &List, depth: usize) -> String {
    let mut text = String::new();
    for (item, number) in list.items.iter().zip(list.start..) {
        let counted = || if list.ordered() { list.marker.label(number) } else { "-".into() };
        let mut label = Some(item.marker_label.clone().unwrap_or_else(counted));
        for block in &item.blocks {
            text += &match block {
                Block::List(inner) => items(inner, depth + 1),
                other => {
                    let indent = "  ".repeat(depth);
                    let label = label.take().unwrap_or_default();
                    format!("{indent}{label} {}\n", flattened(std::slice::from_ref(other)))
                }
            };
        }
    }
    text
}

fn rows(table: &Table) -> impl Iterator<Item = Vec<String>> {
    let own = |slot: &CellSlot| if let CellSlot::Origin(cell) = slot { flattened(&cell.blocks) } else { String::new() };
    let texts: Vec<Vec<String>> = table.grid.iter().map(|row| row.iter().map(own).collect()).collect();
    table.grid.iter().enumerate().map(move |(at, row)| {
        let cell = |(column, slot): (usize, &CellSlot)| match slot {
            CellSlot::Origin(_) => texts[at][column].clone(),
            CellSlot::Covered { origin_row, origin_col } => {
                let origin = texts.get(*origin_row).and_then(|row| row.get(*origin_col));
                origin.filter(|text| text.len() <= MAX_REPEATED_BYTES).cloned().unwrap_or_default()
            }
        };
        row.iter().enumerate().map(cell).collect()
    })
}
