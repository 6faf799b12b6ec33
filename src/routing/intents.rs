//! Finds several requests in one message, by scoring its clauses.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use pointsman_config::RouteId;
use pointsman_encoder::EncodeError;

use super::{Decider, Intent, semantic::Reading, text::exceeds, windows::Window};

/// A longer message is prose or pasted text, whose sentences are not requests.
const MAX_WORDS: usize = 96;
const MAX_CLAUSES: usize = 12;
/// A clause that is a request by itself has more words than this.
const FRAGMENT: usize = 2;

static JOINT: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?i)(?:\s*(?:[,;]\s|[.?!]+\s|[\n，；。？！]|\b(?:and|also|then|plus)\b))+\s*").ok());

impl Decider<'_> {
    /// The requests in order, each with its reading. Empty unless they go to at least two routes.
    pub(super) async fn intents(&self, message: &str) -> Result<Vec<(Intent, Reading)>, EncodeError> {
        let text = self.request_in(message);
        let text = text.trim();
        let clauses = if exceeds(text, MAX_WORDS) { Vec::new() } else { clauses(text) };
        if !(2..=MAX_CLAUSES).contains(&clauses.len()) {
            return Ok(Vec::new());
        }
        let readings = self.read_clauses(text, &clauses).await?;
        let routes = clauses.iter().zip(readings).map(|(clause, reading)| {
            reading
                .filter(|reading| reading.accepted && exceeds(&text[clause.clone()], FRAGMENT))
                .map(|reading| reading.best.route)
        });
        let mut parts = merged(clauses.iter().cloned().zip(routes));
        // A clause may read differently once its fragments have joined it.
        while parts.len() > 1 {
            let readings = self.read_clauses(text, &parts).await?;
            let routes = readings
                .iter()
                .map(|reading| reading.as_ref().filter(|reading| reading.accepted).map(|reading| reading.best.route));
            let fewer = merged(parts.iter().cloned().zip(routes));
            if fewer.len() == parts.len() {
                let intent = |(part, reading): (Range<usize>, Reading)| {
                    (Intent { route: reading.best.route, text: text[part].into(), tools: Vec::new() }, reading)
                };
                return Ok(parts.into_iter().zip(readings.into_iter().flatten()).map(intent).collect());
            }
            parts = fewer;
        }
        Ok(Vec::new())
    }

    async fn read_clauses(&self, text: &str, clauses: &[Range<usize>]) -> Result<Vec<Option<Reading>>, EncodeError> {
        let windows: Vec<_> = clauses.iter().map(|clause| Window::alone(&text[clause.clone()], 0.0)).collect();
        let allowance = self.constants().reading.clause_allowance;
        Ok(self.read(&windows).await?.into_iter().map(|scores| self.judged(scores, -allowance)).collect())
    }
}

fn clauses(text: &str) -> Vec<Range<usize>> {
    let mut start = 0;
    let joints = JOINT.iter().flat_map(|joint| joint.find_iter(text)).map(|joint| joint.range());
    let ranges = joints
        .chain(std::iter::once(text.len()..text.len()))
        .map(|joint| std::mem::replace(&mut start, joint.end)..joint.start);
    ranges.filter(|range| !range.is_empty()).collect()
}

/// A clause with no route of its own, or the same as the one before, joins that one.
fn merged(clauses: impl Iterator<Item = (Range<usize>, Option<RouteId>)>) -> Vec<Range<usize>> {
    let mut parts: Vec<(Range<usize>, Option<RouteId>)> = Vec::new();
    for (clause, route) in clauses {
        match parts.last_mut() {
            Some((part, known)) if route.is_none() || known.is_none() || *known == route => {
                part.end = clause.end;
                *known = known.or(route);
            }
            _ => parts.push((clause, route)),
        }
    }
    parts.into_iter().map(|(part, _)| part).collect()
}
