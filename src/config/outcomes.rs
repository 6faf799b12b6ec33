//! Outcomes files, which say how well each backend answered some prompts, and the files of those prompts.

use std::{path::Path, sync::Arc};

use indexmap::IndexMap;
use serde_json::{Value, json};

use pointsman_base::{error::Fault, files::extension};
use pointsman_wire::Request;

use super::{
    Sources, did_you_mean,
    records::{self, FileRow, fault_at, field_name},
    requests::{REFERENCE, TEXT, request_from},
};

#[derive(Clone)]
pub struct Outcome {
    pub id: blake3::Hash,
    /// The latest user message.
    pub text: String,
    pub tokens: usize,
    /// Each backend's scores, one for each time that the prompt is listed.
    scores: Vec<(Arc<str>, f32)>,
}

impl Outcome {
    pub fn score_of(&self, backend: &str) -> Option<f32> {
        let own: Vec<f32> = self.scores.iter().filter(|(name, _)| &**name == backend).map(|(_, it)| *it).collect();
        (!own.is_empty()).then(|| own.iter().sum::<f32>() / own.len() as f32)
    }
}

/// A prompt to grade answers to.
pub struct Prompt {
    pub id: blake3::Hash,
    pub line: usize,
    pub request: Request,
    pub reference: Option<String>,
    /// Its row of an outcomes file, but for the scores.
    pub written: Value,
}

fn id_of(request: &Request) -> blake3::Hash {
    let said: Vec<_> = request.messages().iter().map(|it| (it.role as u8, it.text().trim().to_string())).collect();
    blake3::hash(json!(said).to_string().as_bytes())
}

fn request_in(record: &FileRow) -> Result<Request, String> {
    let request = request_from(record.text(TEXT)?, record.list("messages")?)?;
    if request.latest_user_text().trim().is_empty() { Err("no user message has any text".into()) } else { Ok(request) }
}

pub(super) fn records_in(path: &Path, text: &str) -> Result<Vec<FileRow>, Fault> {
    if text.trim().is_empty() { Ok(Vec::new()) } else { records::parse(path, text, &[TEXT, &["messages"]].concat()) }
}

pub(super) fn has_scores(record: &FileRow, backends: &[Arc<str>]) -> bool {
    let columns = backends.iter().filter(|name| record.field(&[&field_name(name)]).is_some()).count();
    // Beside a reference answer, one column with a backend's name is likely to be chance.
    record.field(&["scores"]).is_some() || columns > usize::from(record.field(REFERENCE).is_some())
}

/// Rows with the same prompt are joined. Scores for names that are not among `backends` are left out.
pub fn parse_outcomes(path: &Path, text: &str, backends: &[Arc<str>]) -> Result<Vec<Outcome>, Fault> {
    let mut outcomes = IndexMap::<[u8; 32], Outcome>::new();
    for record in records_in(path, text)? {
        let read = request_in(&record).and_then(|request| Ok((request, scores_in(&record, backends)?)));
        let (request, scores) = read.map_err(|message| fault_at(path, record.line, message))?;
        let id = id_of(&request);
        let text = request.latest_user_text().into();
        let tokens = request.estimated_tokens();
        outcomes.entry(id.into()).or_insert(Outcome { id, text, tokens, scores: Vec::new() }).scores.extend(scores);
    }
    Ok(outcomes.into_values().collect())
}

fn scores_in(record: &FileRow, backends: &[Arc<str>]) -> Result<Vec<(Arc<str>, f32)>, String> {
    let listed = record.mapping("scores")?;
    let mut scores = Vec::new();
    for backend in backends {
        let column = field_name(backend);
        let value = match &listed {
            Some(listed) => {
                listed.get(&**backend).or_else(|| listed.iter().find(|it| field_name(it.0) == column).map(|it| it.1))
            }
            None => record.field(&[&column]),
        };
        if let Some(value) = value.filter(|value| !value.is_null()) {
            let wrong = || format!("the score of `{backend}` must be a number from 0 to 1");
            scores.push((backend.clone(), score(value).ok_or_else(wrong)?));
        }
    }
    match listed.iter().flat_map(|listed| listed.keys()).next() {
        _ if !scores.is_empty() => Ok(scores),
        Some(first) => {
            let hint = did_you_mean(first, backends.iter().map(|name| &**name));
            Err(format!("this row has no score for any backend of the config. {hint}"))
        }
        None => Err(format!("this row has no score. Give `scores`, or a column for each of {}", backends.join(", "))),
    }
}

/// Spreadsheets write a half as 0,5 or as 50%.
fn score(value: &Value) -> Option<f32> {
    let number = match value {
        Value::Bool(is_right) => f64::from(*is_right),
        Value::String(text) => match text.trim().to_lowercase().replace(',', ".").as_str() {
            "true" => 1.0,
            "false" => 0.0,
            text => match text.strip_suffix('%') {
                Some(percent) => percent.trim().parse::<f64>().ok()? / 100.0,
                None => text.parse().ok()?,
            },
        },
        other => other.as_f64()?,
    };
    (0.0..=1.0).contains(&number).then_some(number as f32)
}

/// Without repeats. A .txt file has one on each line.
pub fn read_prompts(path: &Path) -> Result<Vec<Prompt>, Fault> {
    let text = Sources::default().read(path)?;
    let records = if extension(path) == "txt" { records::lines(&text, TEXT[0]) } else { records_in(path, &text)? };
    let mut prompts = IndexMap::<[u8; 32], Prompt>::new();
    for record in &records {
        let prompt = prompt_in(record).map_err(|message| fault_at(path, record.line, message))?;
        prompts.entry(prompt.id.into()).or_insert(prompt);
    }
    if prompts.is_empty() {
        Err(Fault(format!("{} holds no prompts", path.display())))
    } else {
        Ok(prompts.into_values().collect())
    }
}

fn prompt_in(record: &FileRow) -> Result<Prompt, String> {
    let request = request_in(record)?;
    let mut written = match record.text(TEXT)? {
        Some(text) => json!({"text": text}),
        None => json!({"messages": record.list("messages")?}),
    };
    if let Some(tag) = record.text(&["tag", "category"])? {
        written["tag"] = tag.into();
    }
    Ok(Prompt { id: id_of(&request), line: record.line, request, reference: record.text(REFERENCE)?, written })
}
