//! Rows of a CSV or JSON Lines file, as people really save them.

use std::path::Path;

use serde_json::{Map, Value};

use pointsman_base::{
    delimited::{DELIMITERS, DelimitedText, NO_DELIMITER, Row},
    error::Fault,
    files::extension,
};

/// How many rows of titles and notes may stand above a CSV file's header.
const MAX_ROWS_ABOVE_HEADER: usize = 20;

/// Field names are in lower case. A CSV cell is a string, and an empty one is null.
pub struct FileRow {
    pub line: usize,
    fields: Map<String, Value>,
}

impl FileRow {
    /// The first of these fields that the record has, even if it is null.
    pub fn field(&self, names: &[&str]) -> Option<&Value> {
        names.iter().find_map(|name| self.fields.get(*name))
    }

    /// A field as text, `None` if it is blank or missing.
    pub fn text(&self, names: &[&str]) -> Result<Option<String>, String> {
        match self.field(names) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(Some(text.trim().to_string()).filter(|text| !text.is_empty())),
            Some(Value::Array(_) | Value::Object(_)) => Err(format!("`{}` must be text", names[0])),
            Some(other) => Ok(Some(other.to_string())),
        }
    }

    /// A field as a mapping, which may be JSON inside a string.
    pub fn mapping(&self, name: &str) -> Result<Option<Map<String, Value>>, String> {
        let wrong = || format!("`{name}` must be a JSON object");
        match self.fields.get(name) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(json)) => serde_json::from_str(json).map(Some).map_err(|_| wrong()),
            Some(other) => other.as_object().cloned().map(Some).ok_or_else(wrong),
        }
    }

    /// A field as a list, which may be JSON inside a string, even twice over.
    pub fn list(&self, name: &str) -> Result<Option<Vec<Value>>, String> {
        let mut value = self.fields.get(name).cloned().unwrap_or_default();
        loop {
            value = match value {
                Value::Null => return Ok(None),
                Value::Array(items) => return Ok(Some(items)),
                Value::String(json) => {
                    serde_json::from_str(&json).map_err(|_| format!("`{name}` must be a JSON list"))?
                }
                _ => return Err(format!("`{name}` must be a list")),
            }
        }
    }
}

pub fn fault_at(path: &Path, line: usize, message: impl std::fmt::Display) -> Fault {
    Fault(format!("{}:{line}: {message}", path.display()))
}

/// `main` lists the names that the file's main column may go by; the header is the row that has one.
pub fn parse(path: &Path, text: &str, main: &[&str]) -> Result<Vec<FileRow>, Fault> {
    let records = match extension(path).as_str() {
        "csv" | "tsv" => csv_records(text, main),
        "jsonl" | "ndjson" | "json" => json_records(text, main[0]),
        _ if text.trim_start().starts_with('{') => json_records(text, main[0]),
        _ => csv_records(text, main),
    };
    records.map_err(|(line, message)| fault_at(path, line, message))
}

/// Each line that is not blank, as the field `main`.
pub fn lines(text: &str, main: &str) -> Vec<FileRow> {
    let filled = text.lines().zip(1..).filter(|(text, _)| !text.trim().is_empty());
    filled.map(|(text, line)| FileRow { line, fields: Map::from_iter([(main.to_string(), text.into())]) }).collect()
}

type Problem = (usize, String);

pub fn field_name(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-'], "_")
}

fn json_records(text: &str, main: &str) -> Result<Vec<FileRow>, Problem> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let mut records = Vec::new();
    let mut line = 1;
    let mut counted = 0;
    while let Some(value) = values.next() {
        let value = value.map_err(|error| {
            // The parser notices a row that was cut short only on the next line.
            let rest = text[counted..].trim_start();
            let start = line + text[counted..text.len() - rest.len()].matches('\n').count();
            (if rest.starts_with("{\"") { start } else { error.line() }, format!("not valid JSON: {error}"))
        })?;
        line += text[counted..values.byte_offset()].matches('\n').count();
        counted = values.byte_offset();
        for item in if let Value::Array(items) = value { items } else { vec![value] } {
            let fields = match item {
                Value::Object(fields) => fields.into_iter().map(|(name, value)| (field_name(&name), value)).collect(),
                Value::String(_) => Map::from_iter([(main.to_string(), item)]),
                _ => return Err((line, format!("expected an object such as {{\"{main}\": \"…\"}}"))),
            };
            records.push(FileRow { line, fields });
        }
    }
    Ok(records)
}

fn csv_records(text: &str, main: &[&str]) -> Result<Vec<FileRow>, Problem> {
    let text = DelimitedText::new(text);
    let mut first_problem = None;
    for delimiter in DELIMITERS.into_iter().chain([NO_DELIMITER]) {
        match split(&text, delimiter, main) {
            Ok(Some(records)) => return Ok(records),
            Ok(None) => {}
            Err(problem) => first_problem = first_problem.or(Some(problem)),
        }
    }
    Err(first_problem.unwrap_or_else(|| (1, format!("no header row names a `{}` column. Add one", main[0]))))
}

/// `None` if this delimiter does not bring out a header.
fn split(text: &DelimitedText, delimiter: u8, main: &[&str]) -> Result<Option<Vec<FileRow>>, Problem> {
    let mut rows = text.rows(delimiter);
    let names = |row: &Row| row.cells.iter().map(|cell| field_name(cell)).collect::<Vec<_>>();
    let is_header = |names: &Vec<String>| names.iter().any(|name| main.contains(&name.as_str()));
    let candidates = rows.by_ref().take(MAX_ROWS_ABOVE_HEADER).map_while(Result::ok);
    let Some(header) = candidates.map(|row| names(&row)).find(is_header) else { return Ok(None) };
    if let Some((_, name)) =
        header.iter().enumerate().find(|(at, name)| !name.is_empty() && header[..*at].contains(name))
    {
        return Err((1, format!("two columns are named `{name}`")));
    }
    let mut records = Vec::new();
    for row in rows {
        let row = row.map_err(|quote| (quote.line, "a quote is never closed".to_string()))?;
        let line = row.line;
        let cells: Vec<&str> = row.cells.iter().map(|cell| cell.trim()).collect();
        if cells.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
            return Err((
                line,
                "this row has more cells than the header. Put quotes around text that holds the delimiter".into(),
            ));
        }
        // The fence is left over from a table that was copied out of a chat.
        if matches!(cells.concat().as_str(), "" | "```") || names(&row) == header {
            continue;
        }
        let cell = |at: usize| cells.get(at).copied().filter(|cell| !cell.is_empty()).map_or(Value::Null, Value::from);
        records.push(FileRow {
            line,
            fields: header.iter().enumerate().map(|(at, name)| (name.clone(), cell(at))).collect(),
        });
    }
    Ok(Some(records))
}
