//! Requests labelled with the routes that they should take, or with the answers that they should get.

use std::path::Path;

use pointsman_base::error::Fault;
use pointsman_wire::Request;

use super::{
    Config, Outcome, RouteId, Sources, did_you_mean, outcomes,
    records::{FileRow, fault_at},
    requests::{REFERENCE, TEXT, opening_of, request_from},
    utterances::ROUTE,
};

pub enum Cases {
    Routes(Vec<Case>),
    Answers(Vec<Question>),
    Outcomes(Vec<Outcome>),
}

pub struct Question {
    pub request: Request,
    pub reference: String,
    pub category: Option<String>,
    /// `rag` or `long_context`.
    pub path: Option<String>,
}

pub struct Case {
    /// In its file.
    pub line: usize,
    pub request: Request,
    /// Sorted. Several means that all must be found among the intents.
    pub routes: Vec<RouteId>,
    pub tag: Option<String>,
}

impl Case {
    /// Its text and its route, unless it has several routes, or earlier turns that the text may lean on.
    pub fn as_example(&self) -> Option<(String, RouteId)> {
        let [route] = self.routes[..] else { return None };
        Some((opening_of(&self.request)?, route))
    }
}

/// Cases with routes, whatever other columns the file has.
pub fn read_routed(path: &Path, config: &Config) -> Result<Vec<Case>, Fault> {
    let records = outcomes::records_in(path, &Sources::default().read(path)?)?;
    if records.is_empty() {
        return Err(Fault(format!("{} holds no examples", path.display())));
    }
    records.iter().map(|record| case(record, config).map_err(|message| fault_at(path, record.line, message))).collect()
}

pub fn read_cases(path: &Path, config: &Config) -> Result<Cases, Fault> {
    let text = Sources::default().read(path)?;
    let records = outcomes::records_in(path, &text)?;
    if records.is_empty() {
        return Err(Fault(format!("{} holds no cases", path.display())));
    }
    let backends = config.backend_names();
    let has_route = records[0].field(ROUTE).or(records[0].field(&["routes"])).is_some();
    if !has_route && outcomes::has_scores(&records[0], &backends) {
        return outcomes::parse_outcomes(path, &text, &backends).map(Cases::Outcomes);
    }
    let at = |record: &FileRow, message| fault_at(path, record.line, message);
    if records.iter().any(|record| record.text(REFERENCE) != Ok(None)) {
        let questions = records.iter().map(|record| question(record).map_err(|message| at(record, message)));
        return questions.collect::<Result<_, _>>().map(Cases::Answers);
    }
    let cases = records.iter().map(|record| case(record, config).map_err(|message| at(record, message)));
    cases.collect::<Result<_, _>>().map(Cases::Routes)
}

fn question(record: &FileRow) -> Result<Question, String> {
    let path = record.text(&["expected_path", "path"])?.map(|path| path.to_lowercase().replace([' ', '-'], "_"));
    if path.as_deref().is_some_and(|path| !matches!(path, "rag" | "long_context")) {
        return Err("`expected_path` must be rag or long_context".into());
    }
    Ok(Question {
        request: request_from(record.text(TEXT)?, record.list("messages")?)?,
        reference: record.text(REFERENCE)?.ok_or("`reference` is missing, and other cases have one")?,
        category: record.text(&["category", "tag"])?,
        path,
    })
}

fn case(record: &FileRow, config: &Config) -> Result<Case, String> {
    let request = request_from(record.text(TEXT)?, record.list("messages")?)?;
    if record.field(ROUTE).or(record.field(&["routes"])).is_none() {
        return Err("`route` is missing. Leave it null or empty for a case that belongs to the default route".into());
    }
    let names: Vec<String> = match record.list("routes")? {
        Some(names) => names.iter().map(|name| name.as_str().map_or_else(|| name.to_string(), String::from)).collect(),
        None => record.text(ROUTE)?.into_iter().collect(),
    };
    let unknown = |name: &str| {
        format!("no route is named `{}`. {}", name.escape_debug(), did_you_mean(name, config.route_names()))
    };
    let routes = names.iter().map(|name| config.route_named(name).ok_or_else(|| unknown(name)));
    let mut routes: Vec<RouteId> = routes.collect::<Result<_, _>>()?;
    routes.sort_unstable();
    routes.dedup();
    if routes.is_empty() {
        routes.push(config.routing.default);
    }
    Ok(Case { line: record.line, request, routes, tag: record.text(&["tag"])? })
}
