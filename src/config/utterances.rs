//! The formats of an `utterances_file`.

use std::{collections::BTreeSet, path::Path};

use pointsman_base::{error::Fault, files::extension};

use super::{
    records::{self, FileRow, fault_at},
    requests::{opening_of, request_from},
};

const TEXT: &[&str] = &["text", "utterance", "utterances", "query", "message", "prompt", "question", "example"];
pub const ROUTE: &[&str] = &["route", "expected_route", "intent", "label"];

/// The route that reads a file.
#[derive(Clone, Copy)]
pub struct Taker<'a> {
    pub name: &'a str,
    /// As in a file of cases, a row with an empty `route` is the default's.
    pub is_default: bool,
}

/// What a file's `route` column holds.
#[derive(Default)]
pub struct Labels {
    pub names: BTreeSet<String>,
    /// The lines on which it is empty.
    pub blanks: Vec<usize>,
}

/// A file with a `route` column can serve many routes: each takes only its own rows.
pub fn parse(path: &Path, text: &str, taker: Taker, labels: &mut Labels) -> Result<Vec<String>, Fault> {
    let name = path.display();
    let utterances: Vec<String> = match extension(path).as_str() {
        "txt" => text.lines().map(str::trim).filter(|line| !line.is_empty()).map(String::from).collect(),
        "csv" | "tsv" | "jsonl" | "ndjson" | "json" => {
            let records = records::parse(path, text, &[TEXT, &["messages"]].concat())?;
            let own = records.iter().filter_map(|record| {
                own_text(record, taker, labels).map_err(|message| fault_at(path, record.line, message)).transpose()
            });
            let own: Vec<String> = own.collect::<Result<_, _>>()?;
            if own.is_empty() && records.iter().any(|record| record.field(ROUTE).is_some()) {
                return Err(Fault(format!("{name} names a route in each row, and no row is for `{}`", taker.name)));
            }
            own
        }
        _ => return Err(Fault(format!("{name}: the file's name must end in .txt, .csv or .jsonl"))),
    };
    if utterances.is_empty() { Err(Fault(format!("{name} holds no utterances"))) } else { Ok(utterances) }
}

fn own_text(record: &FileRow, taker: Taker, labels: &mut Labels) -> Result<Option<String>, String> {
    record.field(TEXT).or(record.field(&["messages"])).ok_or("`text` is missing")?;
    let text = match record.text(TEXT)? {
        None => record
            .list("messages")?
            .map(|all| request_from(None, Some(all)))
            .transpose()?
            .and_then(|it| opening_of(&it)),
        text => text,
    };
    let label = match record.list("routes")?.as_deref() {
        None | Some([]) => record.text(ROUTE)?,
        Some([only]) => only.as_str().map(String::from),
        // It holds several requests, and so is no example of any one.
        Some(_) => return Ok(None),
    };
    let has_column = record.field(ROUTE).or(record.field(&["routes"])).is_some();
    let is_own = label.as_ref().map_or(taker.is_default || !has_column, |label| label == taker.name);
    if label.is_none() && has_column && text.is_some() {
        labels.blanks.push(record.line);
    }
    labels.names.extend(label);
    Ok(text.filter(|_| is_own))
}
