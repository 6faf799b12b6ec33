//! CSV and TSV, whatever their delimiter.

use std::collections::BTreeMap;

use pointsman_base::delimited::{DELIMITERS, DelimitedText, NO_DELIMITER};

use super::Parsed;

const SAMPLED_ROWS: usize = 200;

pub fn parse(text: &str) -> Result<Parsed, String> {
    let text = DelimitedText::new(text);
    let delimiter = text.named_delimiter.unwrap_or_else(|| delimiter_of(&text));
    let mut parsed = Parsed::default();
    let mut unclosed = None;
    let rows = text.rows(delimiter).map_while(|row| row.map_err(|quote| unclosed = Some(quote.line)).ok());
    parsed.push_table(rows.map(|row| row.cells));
    unclosed.map_or(Ok(parsed), |line| Err(format!("a quote in the row at line {line} is never closed")))
}

/// The one that gives the most rows the same number of cells. Of those that do equally well, the last is taken.
fn delimiter_of(text: &DelimitedText) -> u8 {
    let fit = |delimiter: u8| {
        let mut widths = BTreeMap::<usize, usize>::new();
        let mut rows = 0;
        for row in text.rows(delimiter).take(SAMPLED_ROWS) {
            *widths.entry(row.map_or_else(|quote| quote.cells, |row| row.cells.len())).or_default() += 1;
            rows += 1;
        }
        // Rows that are cut short still count for something, and prose with a comma here and there does not.
        let split: usize = widths.range(2..).map(|(_, count)| count).sum();
        widths.range(2..).map(|(width, count)| (*count, *width)).max().filter(|_| split * 3 > rows)
    };
    let fits = DELIMITERS.into_iter().filter_map(|delimiter| Some((fit(delimiter)?, delimiter)));
    fits.max_by_key(|((rows, _), _)| *rows).map_or(NO_DELIMITER, |(_, delimiter)| delimiter)
}
