//! The one reader of users' CSV and TSV files. Its callers know what their rows should look like, so they choose the
//! delimiter.

/// The likelier one is to stand inside a cell, the earlier it comes.
pub const DELIMITERS: [u8; 4] = [b',', b'|', b';', b'\t'];
/// For a single column whose commas nobody quoted.
pub const NO_DELIMITER: u8 = 0x1F;
/// Put after the last row. A quote that is never closed swallows the rest of the file, and this mark with it.
const END_MARK: &str = "\0";

pub struct DelimitedText {
    marked: String,
    /// Excel's own way to name the delimiter is a first line such as `sep=;`, which is no row.
    pub named_delimiter: Option<u8>,
}

pub struct Row {
    pub line: usize,
    pub cells: Vec<String>,
}

pub struct UnclosedQuote {
    /// Where its row begins.
    pub line: usize,
    /// How many cells that row has, up to the quote.
    pub cells: usize,
}

impl DelimitedText {
    /// `text` is as `decode_text` gives it.
    pub fn new(text: &str) -> Self {
        let named = text.split_once('\n').and_then(|(first, rest)| match first.trim_matches('"').as_bytes() {
            [b's', b'e', b'p', b'=', delimiter] => Some((*delimiter, rest)),
            _ => None,
        });
        match named {
            Some((delimiter, rest)) => {
                Self { marked: format!("\n{rest}\n{END_MARK}"), named_delimiter: Some(delimiter) }
            }
            None => Self { marked: format!("{text}\n{END_MARK}"), named_delimiter: None },
        }
    }

    /// Empty lines are left out.
    pub fn rows(&self, delimiter: u8) -> impl Iterator<Item = Result<Row, UnclosedQuote>> {
        let mut format = csv::ReaderBuilder::new();
        format.has_headers(false).flexible(true).delimiter(delimiter);
        let records = format.from_reader(self.marked.as_bytes()).into_records().map_while(Result::ok);
        records.filter(|record| record.as_slice() != END_MARK).map(|record| {
            let line = record.position().map_or(1, |position| self.line_at(position));
            if record.as_slice().contains(END_MARK) {
                return Err(UnclosedQuote { line, cells: record.len() });
            }
            Ok(Row { line, cells: record.iter().map(String::from).collect() })
        })
    }

    /// A record's position is that of the empty lines before it.
    fn line_at(&self, position: &csv::Position) -> usize {
        let from_here = &self.marked.as_bytes()[position.byte() as usize..];
        position.line() as usize + from_here.iter().take_while(|byte| **byte == b'\n').count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_and_an_unclosed_quote_have_the_lines_that_an_editor_shows() {
        let text = DelimitedText::new("sep=;\na;b\n\n\"c\nd\";e\n\nf;\"g\nh");
        assert_eq!(text.named_delimiter, Some(b';'));
        let rows = text.rows(b';').map(|row| row.map(|row| (row.line, row.cells.join("+"))).map_err(|it| it.line));
        assert_eq!(rows.collect::<Vec<_>>(), [Ok((2, "a+b".into())), Ok((4, "c\nd+e".into())), Err(7)]);
    }
}
