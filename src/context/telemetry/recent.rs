//! The latest requests, for the console.

use std::{collections::VecDeque, sync::Arc};

use http::HeaderValue;
use parking_lot::Mutex;
use serde::{Serialize, Serializer};

use crate::accounts::{Account, ToolAccount};

const KEPT: usize = 1000;

#[derive(Clone, Serialize)]
pub struct Entry {
    #[serde(serialize_with = "as_text")]
    pub id: HeaderValue,
    pub time: u64,
    pub api: &'static str,
    pub key: Option<Arc<str>>,
    pub team: Option<Arc<str>>,
    pub user: Option<Arc<str>>,
    pub model: Option<Arc<str>>,
    pub route: Arc<str>,
    pub stage: &'static str,
    pub confidence: f64,
    pub reason: String,
    pub backend: Option<Arc<str>>,
    pub on_error: Option<Arc<str>>,
    pub status: u16,
    pub error: Option<String>,
    pub duration_ms: f64,
    pub tokens: u64,
    /// Of the calls that have a price.
    pub cost: f64,
    pub unpriced_calls: usize,
    pub attempts: Vec<Account>,
    pub tool_calls: Vec<ToolAccount>,
    /// Set only with `log_text`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(skip)]
    pub has_history: bool,
}

fn as_text<S: Serializer>(id: &HeaderValue, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(id.to_str().unwrap_or_default())
}

#[derive(Default)]
pub struct Recent(Mutex<VecDeque<Entry>>);

impl Recent {
    pub(crate) fn push(&self, entry: Entry) {
        let mut entries = self.0.lock();
        entries.truncate(KEPT - 1);
        entries.push_front(entry);
    }

    /// Newest first. Without `keeps_text`, any text from before `log_text` was switched off is forgotten.
    pub fn all(&self, keeps_text: bool) -> Vec<Entry> {
        let mut entries = self.0.lock();
        if !keeps_text {
            for entry in entries.iter_mut() {
                entry.text = None;
            }
        }
        entries.iter().cloned().collect()
    }
}
