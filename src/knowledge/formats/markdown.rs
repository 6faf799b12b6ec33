//! Markdown stays as it is written. Only its headings are looked for.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::{Heading, Parsed};

pub fn parse(text: String) -> Parsed {
    let (mut headings, mut open) = (Vec::new(), None);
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
            _ => {}
        }
    }
    Parsed { text, headings }
}
