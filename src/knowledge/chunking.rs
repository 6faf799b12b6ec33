//! Cuts a document at its headings, and then at paragraphs and sentences, into pieces that the encoder reads whole.

use std::{ops::Range, path::Path, sync::Arc};

use text_splitter::{ChunkCapacity, ChunkConfig, ChunkSizer, TextSplitter};

use pointsman_documents::{Parsed, Table};

const MAX_HEADING_BYTES: usize = 120;
/// A longer first row is no header, and is not repeated.
const MAX_HEADER_BYTES: usize = 4000;
/// The splitter is given this much at a time, because its time grows faster than its input.
const WINDOW_BYTES: usize = 16 << 10;

/// Errs on the high side of a word-piece tokenizer, at a small part of its cost.
struct Tokens;

impl ChunkSizer for Tokens {
    fn size(&self, text: &str) -> usize {
        let mut run = 0;
        let begins_token = |letter: &char| {
            run = if letter.is_ascii_alphabetic() { run + 1 } else { 0 };
            if run > 0 { run % 7 == 1 } else { !letter.is_whitespace() }
        };
        // Spaces are no tokens, but a chunk's bytes must be bounded too.
        text.chars().filter(begins_token).count().max(text.len() / 12)
    }
}

pub struct Cut {
    /// The headings above it, outermost first.
    pub heading: Arc<str>,
    /// That of the table whose rows it holds, or else empty.
    pub header: Range<usize>,
    pub range: Range<usize>,
}

pub fn split(source: &str, document: &Parsed, max_tokens: usize) -> Vec<Cut> {
    let text = &document.text;
    let mut tables = document.tables.iter().peekable();
    let name = Path::new(source).file_stem().unwrap_or_default().to_string_lossy().replace(['_', '-'], " ");
    let mut chunks = Vec::new();
    let mut trail = vec![(1, name.as_str())];
    let mut start = 0;
    for next in document.headings.iter().map(Some).chain([None]) {
        let titles = trail.iter().map(|(_, title)| *title).collect::<Vec<_>>().join(" > ");
        let heading: Arc<str> =
            titles[titles.ceil_char_boundary(titles.len().saturating_sub(MAX_HEADING_BYTES))..].into();
        let room = (max_tokens * 7 / 8).saturating_sub(Tokens.size(&heading)).max(max_tokens / 2).max(4);
        let end = next.map_or(document.text.len(), |next| next.range.start).max(start);
        let mut add = |section: Range<usize>, header: Range<usize>| {
            let room = room.saturating_sub(Tokens.size(&text[header.clone()])).max(room / 2).max(4);
            let cut = |range| Cut { heading: heading.clone(), header: header.clone(), range };
            chunks.extend(pieces(text, section, room).into_iter().map(cut));
        };
        while let Some(Table { header, rows }) = tables.next_if(|table| table.rows.end <= end) {
            if header.len() <= MAX_HEADER_BYTES {
                add(start..header.start, 0..0);
                add(rows.clone(), header.clone());
                start = rows.end;
            }
        }
        add(start..end, 0..0);
        let Some(next) = next else { break };
        trail.retain(|(level, _)| *level < next.level);
        trail.push((next.level, &next.title));
        start = next.range.end.max(start);
    }
    // A document of headings alone is still worth finding.
    if chunks.is_empty() {
        let heading: Arc<str> = name.into();
        chunks.extend(
            pieces(&document.text, 0..document.text.len(), max_tokens.max(8) / 2).into_iter().map(|range| Cut {
                heading: heading.clone(),
                header: 0..0,
                range,
            }),
        );
    }
    chunks
}

fn pieces(text: &str, section: Range<usize>, room: usize) -> Vec<Range<usize>> {
    // A paragraph of half the room stands alone, so that an edit elsewhere leaves its chunk as it is.
    let capacity = ChunkCapacity::new(room / 2).with_max(room).unwrap_or(ChunkCapacity::new(room));
    let splitter = TextSplitter::new(ChunkConfig::new(capacity).with_sizer(Tokens));
    let mut pieces = Vec::new();
    let mut start = section.start;
    while start < section.end {
        let end = text.floor_char_boundary(section.end.min(start + WINDOW_BYTES));
        let found = splitter
            .chunk_indices(&text[start..end])
            .map(|(offset, piece)| start + offset..start + offset + piece.len());
        let mut found: Vec<Range<usize>> = found.collect();
        // The window may have cut its last piece short.
        let cut_short = if end < section.end && found.len() > 1 { found.pop() } else { None };
        start = cut_short.map_or(end, |piece| piece.start);
        pieces.extend(found.into_iter().filter(|piece| text[piece.clone()].contains(char::is_alphanumeric)));
    }
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_word_is_in_one_chunk_that_fits() {
        let mut random = fastrand::Rng::with_seed(3);
        let gaps = [" ", " ", " ", " ", ". ", "\n", "\n\n", "。"];
        let mut text: String =
            (0..20_000).map(|number| format!("w{number}{}", gaps[random.usize(..gaps.len())])).collect();
        text += &"日".repeat(20_000);
        let document = Parsed { text, ..Parsed::default() };
        let chunks = split("a.txt", &document, 128);
        let letters = |text: &str| text.chars().filter(|letter| letter.is_alphanumeric()).collect::<String>();
        assert!(
            chunks.iter().map(|cut| letters(&document.text[cut.range.clone()])).collect::<String>()
                == letters(&document.text)
        );
        assert!(chunks.iter().all(|cut| Tokens.size(&document.text[cut.range.clone()]) <= 112));
    }
}
