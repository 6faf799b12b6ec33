//! CSV for people who will open it in a spreadsheet.

/// A spreadsheet would run a cell that begins like a formula.
pub fn inert(cell: String) -> String {
    let is_formula = cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{cell}") } else { cell }
}

/// Text is always quoted, because some spreadsheets would split it at a semicolon.
pub fn to_csv(rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut bytes = Vec::new();
    let mut table =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).flexible(true).from_writer(&mut bytes);
    // Writing to memory cannot fail.
    for row in rows {
        let _ = table.write_record(row);
    }
    drop(table);
    String::from_utf8_lossy(&bytes).into()
}
