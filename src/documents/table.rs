//! A grid of cells as lines of text, with its titles and its header told from its rows.

use super::Parsed;

/// How many rows of titles and notes may stand above a header.
const MAX_TITLES: usize = 20;

type Row = Vec<String>;

impl Parsed {
    /// A merged cell's text stands in each of its places.
    pub(super) fn push_table(&mut self, rows: impl IntoIterator<Item = Row>) {
        let mut table = Vec::<Row>::new();
        let mut follows_gap = false;
        for row in rows {
            let row: Row = row.iter().map(|cell| one_line(cell)).collect();
            if filled(&row) == 0 {
                follows_gap = true;
                continue;
            }
            // Below a gap, words in the place of figures begin another table.
            let has_figures = |row: &Row| row.iter().any(|cell| is_figure(cell));
            if follows_gap
                && table.len() > 1
                && !has_figures(&row)
                && table.last().is_some_and(has_figures)
                && filled(&row) > 1
            {
                self.push_one_table(std::mem::take(&mut table));
            }
            follows_gap = false;
            table.push(row);
        }
        self.push_one_table(table);
    }

    fn push_one_table(&mut self, rows: Vec<Row>) {
        let mut is_used = vec![false; rows.iter().map(Vec::len).max().unwrap_or(0)];
        for row in &rows {
            for (used, cell) in is_used.iter_mut().zip(row) {
                *used |= !cell.is_empty();
            }
        }
        let widest = rows.iter().take(MAX_TITLES + 1).map(|row| filled(row)).max().unwrap_or(0);
        let first_used = is_used.iter().position(|used| *used).unwrap_or(0);
        // A header's corner may be empty.
        let corner = |row: &Row| usize::from(row.get(first_used).is_some_and(String::is_empty));
        let is_title = |row: &&Row| widest > 1 && (filled(row) + corner(row)) * 2 <= widest && !is_grouping(row);
        let (titles, rows) = rows.split_at(rows.iter().take(MAX_TITLES).take_while(is_title).count());
        for title in titles {
            let mut cells: Vec<&str> = title.iter().map(String::as_str).filter(|cell| !cell.is_empty()).collect();
            cells.dedup();
            self.push(&cells.join(" "), None);
        }
        let lines = |rows: &[Row]| {
            let mut text = String::new();
            for row in rows {
                let cells = row[..row.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)].iter();
                for (cell, _) in cells.zip(&is_used).filter(|(_, used)| **used) {
                    text.extend([cell, " | "]);
                }
                text.pop();
                text.push('\n');
            }
            text
        };
        let (header, rows) =
            rows.split_at((1 + usize::from(rows.first().is_some_and(|row| is_grouping(row)))).min(rows.len()));
        self.push_under_header(&lines(header), &lines(rows));
    }
}

fn one_line(cell: &str) -> String {
    cell.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|")
}

/// A text that fills the whole row is one merged cell.
fn filled(row: &[String]) -> usize {
    let mut cells = row.iter().filter(|cell| !cell.is_empty());
    let Some(first) = cells.next() else { return 0 };
    if !is_figure(first) && cells.clone().all(|cell| cell == first) { 1 } else { 1 + cells.count() }
}

/// Its cells each span several columns, which the next row names.
fn is_grouping(row: &[String]) -> bool {
    filled(row) > 1 && row.windows(2).any(|pair| !pair[0].is_empty() && pair[0] == pair[1])
}

fn is_figure(cell: &str) -> bool {
    cell.chars().filter(char::is_ascii_digit).count() > cell.chars().filter(|letter| letter.is_alphabetic()).count()
}
