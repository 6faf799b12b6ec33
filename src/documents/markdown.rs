//! Markdown stays as it is written. Only its headings and tables are looked for.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::{Heading, Parsed, Table};

pub fn parse(text: String) -> Parsed {
    let mut headings = Vec::new();
    let mut tables = Vec::new();
    let mut open = None;
    for (event, range) in
        Parser::new_ext(&text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS | Options::ENABLE_TABLES).into_offset_iter()
    {
        match (event, &mut open) {
            (Event::Start(Tag::Heading { level, .. }), _) => {
                open = Some(Heading { range, level: level as usize, title: String::new() })
            }
            (Event::Text(words) | Event::Code(words), Some(heading)) => heading.title += &words,
            (Event::SoftBreak, Some(heading)) => heading.title += " ",
            (Event::End(TagEnd::Heading(_)), _) => headings.extend(open.take()),
            (Event::Start(Tag::Table(_)), _) => {
                let mut lines = text[range.clone()].split_inclusive('\n').map(str::len);
                let end = range.start + lines.next().unwrap_or(0) + lines.next().unwrap_or(0);
                let header = range.start..range.start + text[range.start..end].trim_end().len();
                tables.extend((end < range.end).then_some(Table { header, rows: end..range.end }));
            }
            _ => {}
        }
    }
    Parsed { text, headings, tables, losses: Vec::new() }
}
