//! CSV and TSV, whatever their delimiter.

use std::collections::BTreeMap;

use csv::{ReaderBuilder, StringRecord};

use super::Parsed;

/// Of those that fit equally well, the last is taken: a comma is the likeliest to stand inside a cell.
const DELIMITERS: [u8; 4] = [b',', b'|', b';', b'\t'];
const NO_DELIMITER: u8 = 0x1F;
const SAMPLED_ROWS: usize = 200;

pub fn parse(text: &str) -> Result<Parsed, String> {
    // Excel's own way to name the delimiter.
    let named = text.split_once('\n').and_then(|(first, rest)| match first.trim_matches('"').as_bytes() {
        [b's', b'e', b'p', b'=', delimiter] => Some((*delimiter, rest)),
        _ => None,
    });
    let (delimiter, body) = named.unwrap_or_else(|| (delimiter_of(text), text));
    // A quote that is never closed swallows the rest of the file, and this mark with it.
    let marked = format!("{body}\n\0");
    let mut parsed = Parsed::default();
    let mut unclosed = None;
    let rows = records(&marked, delimiter).filter(|row| row.as_slice() != "\0").map(|row| {
        if row.as_slice().contains('\0') {
            unclosed = row.position().map(|position| position.line() + u64::from(named.is_some()));
        }
        row.iter().map(String::from).collect()
    });
    parsed.push_table(rows);
    unclosed.map_or(Ok(parsed), |line| Err(format!("a quote in the row at line {line} is never closed")))
}

fn records(text: &str, delimiter: u8) -> impl Iterator<Item = StringRecord> {
    let mut format = ReaderBuilder::new();
    format.has_headers(false).flexible(true).delimiter(delimiter);
    format.from_reader(text.as_bytes()).into_records().map_while(Result::ok)
}

/// The one that gives the most rows the same number of cells.
fn delimiter_of(text: &str) -> u8 {
    let fit = |delimiter: u8| {
        let mut widths = BTreeMap::<usize, usize>::new();
        let mut rows = 0;
        for row in records(text, delimiter).take(SAMPLED_ROWS) {
            *widths.entry(row.len()).or_default() += 1;
            rows += 1;
        }
        // Rows that are cut short still count for something, and prose with a comma here and there does not.
        let split: usize = widths.range(2..).map(|(_, count)| count).sum();
        widths.range(2..).map(|(width, count)| (*count, *width)).max().filter(|_| split * 3 > rows)
    };
    let fits = DELIMITERS.into_iter().filter_map(|delimiter| Some((fit(delimiter)?, delimiter)));
    fits.max_by_key(|((rows, _), _)| *rows).map_or(NO_DELIMITER, |(_, delimiter)| delimiter)
}
