//! The formats of an `utterances_file`.

use std::{collections::BTreeSet, path::Path};

use pointsman_base::{error::Fault, files::extension};

use super::records::{self, fault_at};

const TEXT: &[&str] = &["text", "utterance", "utterances", "query", "message", "prompt", "question", "example"];
pub const ROUTE: &[&str] = &["route", "expected_route", "intent", "label"];

/// A file with a `route` column can serve many routes: each takes only its own rows. `labels` gets all of that column.
pub fn parse(path: &Path, text: &str, route: &str, labels: &mut BTreeSet<String>) -> Result<Vec<String>, Fault> {
    let name = path.display();
    let utterances: Vec<String> = match extension(path).as_str() {
        "txt" => text.lines().map(str::trim).filter(|line| !line.is_empty()).map(String::from).collect(),
        "csv" | "tsv" | "jsonl" | "ndjson" | "json" => {
            let records = records::parse(path, text, TEXT)?;
            labels.extend(records.iter().filter_map(|record| record.text(ROUTE).ok()?));
            let own = records.iter().filter_map(|record| {
                own_text(record, route).map_err(|message| fault_at(path, record.line, message)).transpose()
            });
            let own: Vec<String> = own.collect::<Result<_, _>>()?;
            if own.is_empty() && records.iter().any(|record| record.field(ROUTE).is_some()) {
                return Err(Fault(format!("{name} names a route in each row, and no row is for `{route}`")));
            }
            own
        }
        _ => return Err(Fault(format!("{name}: the file's name must end in .txt, .csv or .jsonl"))),
    };
    if utterances.is_empty() { Err(Fault(format!("{name} holds no utterances"))) } else { Ok(utterances) }
}

fn own_text(record: &records::FileRow, route: &str) -> Result<Option<String>, String> {
    record.field(TEXT).ok_or("`text` is missing")?;
    match (record.text(TEXT)?, record.text(ROUTE)?) {
        (text, Some(named)) => Ok(text.filter(|_| named == route)),
        (Some(_), None) if record.field(ROUTE).is_some() => Err("`route` is empty".into()),
        (text, None) => Ok(text),
    }
}
