//! `models`: the names that clients ask for, and where each leads.

use std::sync::Arc;

use http::StatusCode;
use indexmap::IndexMap;

use pointsman_base::error::ApiError;

use super::{Backend, RouteId, did_you_mean};

/// The name that leaves the choice to the gateway.
pub const AUTO: &str = "auto";
/// Bedrock's longest ARN is shorter.
pub const MAX_MODEL_BYTES: usize = 256;

#[derive(Default)]
pub struct ModelNames {
    /// In the order of the file.
    entries: IndexMap<String, ModelName>,
    /// Their positions, those with the most letters of their own first.
    wildcards: Vec<usize>,
}

pub struct ModelName {
    pub name: String,
    pub leads_to: LeadsTo,
    /// What a backend with no model is asked for. A `*` in it stands for what the name's matched.
    pub(super) model: String,
}

pub enum LeadsTo {
    /// The backend, and then its fallbacks.
    Backends(Vec<Arc<Backend>>),
    Route(RouteId),
    /// Wherever `auto` would.
    Routing,
}

/// The kind and the name in `route/NAME` or `backend/NAME`. Some clients take a slash to name a provider, so a colon will do.
pub fn pin_in(model: &str) -> Option<(&str, &str)> {
    model.split_once(['/', ':']).filter(|(kind, _)| matches!(*kind, "route" | "backend"))
}

/// `what` is a sentence, and `valid` are the names that the client could have meant.
pub fn no_such_model<'a>(what: &str, asked: &str, valid: impl IntoIterator<Item = &'a str>) -> ApiError {
    let asked = &asked[..asked.floor_char_boundary(MAX_MODEL_BYTES)];
    let message = format!("{what} {}", did_you_mean(asked, valid));
    ApiError { param: Some("model"), ..ApiError::new(StatusCode::NOT_FOUND, "model_not_found", message) }
}

impl ModelNames {
    pub(super) fn new(entries: impl Iterator<Item = ModelName>) -> Self {
        let entries: IndexMap<String, ModelName> = entries.map(|entry| (entry.name.clone(), entry)).collect();
        let mut wildcards: Vec<usize> = (0..entries.len()).filter(|at| entries[*at].is_wildcard()).collect();
        wildcards.sort_by_key(|at| std::cmp::Reverse(entries[*at].name.len()));
        Self { entries, wildcards }
    }

    pub fn iter(&self) -> impl Iterator<Item = &ModelName> {
        self.entries.values()
    }

    /// A wildcard takes neither `auto` nor a pin.
    pub fn find(&self, asked: &str) -> Option<&ModelName> {
        if let Some(exact) = self.entries.get(asked).filter(|entry| !entry.is_wildcard()) {
            return Some(exact);
        }
        if asked == AUTO || pin_in(asked).is_some() || asked.len() > MAX_MODEL_BYTES {
            return None;
        }
        self.wildcards
            .iter()
            .map(|at| &self.entries[*at])
            .find(|entry| matched_by_wildcard(&entry.name, asked).is_some())
    }

    /// What a backend with no model is asked for. `None` for a name that is not listed.
    pub fn model_for(&self, asked: &str) -> Option<String> {
        self.find(asked).map(|entry| entry.model_for(asked))
    }
}

impl ModelName {
    pub fn is_wildcard(&self) -> bool {
        self.name.contains('*')
    }

    /// What a backend with no model is asked for.
    pub fn model_for(&self, asked: &str) -> String {
        self.model.replace('*', matched_by_wildcard(&self.name, asked).unwrap_or_default())
    }

    /// The other way round: what a client asks for, to get one of a backend's models.
    pub fn name_for(&self, model: &str) -> Option<String> {
        Some(self.name.replace('*', matched_by_wildcard(&self.model, model)?))
    }

    pub fn route(&self) -> Option<RouteId> {
        if let LeadsTo::Route(route) = self.leads_to { Some(route) } else { None }
    }

    pub fn backends(&self) -> &[Arc<Backend>] {
        if let LeadsTo::Backends(backends) = &self.leads_to { backends } else { &[] }
    }
}

/// What the pattern's `*` stands for in `text`. That is never nothing.
pub fn matched_by_wildcard<'a>(pattern: &str, text: &'a str) -> Option<&'a str> {
    let (start, end) = pattern.split_once('*')?;
    text.strip_prefix(start)?.strip_suffix(end).filter(|middle| !middle.is_empty())
}
