//! The one gate on the way out: whether a text may reach a backend, a tool, a remote encoder, the store or the log.
//!
//! A config has one `Gate`, and a request has one `Clearance`, which remembers what the gate has found in it. No backend
//! can be called but through a `Dispatcher`, which shows the gate each call's own text. So a new caller need not know
//! of the gate: at worst its call is refused.

mod clearance;
mod reading;
mod withheld;

use std::sync::Arc;

use http::StatusCode;

use pointsman_base::error::ApiError;
use pointsman_config::{Backend, Config, MAX_MODEL_BYTES, PrivateData, Route, Rule, Scope, Seal};
use pointsman_sensitive::{KindSet, Masker, Search, stand_ins_for};
use pointsman_wire::{Json, Leaving, Request, embeddings, relay};

pub use clearance::Clearance;
use reading::Documents;
pub use reading::Finding;
pub use withheld::Withheld;

/// The code of the error for a call that the gate has stopped.
pub const REFUSED: &str = "private_data";

/// A guard, and the kinds that it catches in one request.
#[derive(Clone)]
pub struct Watch {
    kinds: KindSet,
    seal: Arc<Seal>,
}

impl Watch {
    /// One for each rule with `contains` of each guard, if it `applies`.
    pub fn all(config: &Config, applies: impl Fn(&Rule, Scope) -> bool) -> Vec<Self> {
        let mut watches = Vec::new();
        for (seal, route) in config.routes.iter().filter_map(|route| Some((route.seal.as_ref()?, route))) {
            let applying =
                route.rules.iter().filter_map(|rule| rule.contains.filter(|(_, scope)| applies(rule, *scope)));
            watches.extend(applying.map(|(kinds, _)| Self { kinds, seal: seal.clone() }));
        }
        watches
    }
}

/// What a backend is about to be sent.
#[derive(Clone, Copy)]
pub enum Outbound<'a> {
    Chat(&'a Request),
    Embeddings(&'a embeddings::Request),
    Relayed(&'a relay::Request),
}

/// With no config, it stops nothing.
#[derive(Default)]
pub struct Gate {
    private_data: Arc<PrivateData>,
    /// What any rule looks for in the whole of a request.
    wanted: KindSet,
    has_seals: bool,
    /// For text that no client has sent, of which other conditions cannot be asked.
    unconditional: Vec<Watch>,
    documents: Documents,
}

impl Gate {
    pub fn new(config: &Config) -> Self {
        let rules = config.routes.iter().flat_map(|route| &route.rules).filter_map(|rule| rule.contains);
        Self {
            private_data: config.private_data.clone(),
            wanted: rules.filter(|(_, scope)| *scope == Scope::All).map(|(kinds, _)| kinds).collect(),
            has_seals: config.routes.iter().any(|route| route.seal.is_some()),
            unconditional: Watch::all(config, |rule, scope| scope == Scope::All && rule.is_only_contains()),
            documents: Documents::default(),
        }
    }

    /// Whether any guard has `contains`.
    pub fn has_seals(&self) -> bool {
        self.has_seals
    }

    /// Reads the whole of a client's request, once. Later calls are read only for what the gateway adds to it.
    pub async fn receive(
        &self,
        request: &Request,
        watches: impl FnOnce() -> Vec<Watch>,
        clearance: &Clearance,
    ) -> Finding {
        if self.wanted.is_empty() {
            return Finding::default();
        }
        let found = Box::pin(self.read(request.leaving(), self.wanted, false)).await;
        clearance.watch(watches(), request.origin());
        if found.matches(self.wanted) {
            clearance.keep_private();
        }
        found
    }

    /// The guard that says where this may go, if one does. What is found in a call that `is_part_of_answer` seals the rest
    /// of its request too. A judge or an encoder gets pieces of a text, which may look like what the whole is not.
    pub async fn inspect(
        &self,
        outbound: Outbound<'_>,
        is_part_of_answer: bool,
        clearance: &Clearance,
    ) -> Option<Arc<Seal>> {
        if !self.has_seals {
            return None;
        }
        let (watches, origin) = clearance.watches().unwrap_or_else(|| (self.unconditional.clone(), None));
        let sealed = clearance.seal();
        // Only a guard that calls no model may take a request from another.
        let watches: Vec<Watch> = watches.into_iter().filter(|watch| sealed.is_none() || watch.seal.blocks).collect();
        if watches.is_empty() {
            return sealed;
        }
        let leaving = match outbound {
            Outbound::Chat(request) if origin.is_some() && request.origin() == origin => request.additions(),
            Outbound::Chat(request) => request.leaving(),
            Outbound::Embeddings(request) => request.leaving(),
            Outbound::Relayed(request) => request.leaving(),
        };
        let found = Box::pin(self.read(leaving, watches.iter().map(|watch| watch.kinds).collect(), true)).await;
        let catching = watches.into_iter().filter(|watch| found.matches(watch.kinds));
        let Some(watch) = catching.min_by_key(|watch| !watch.seal.blocks) else { return sealed };
        if is_part_of_answer {
            clearance.take_over(watch.seal.clone());
        }
        Some(watch.seal)
    }

    /// A text for a remote encoder, with marks in the place of what may not go there. So a document that holds one card
    /// number is still found by the rest of its words.
    pub fn for_encoder(&self, text: &str, encoder: &Backend) -> String {
        let forbidden = self.unconditional.iter().filter(|watch| !watch.seal.admits(encoder));
        let kinds: KindSet = forbidden.map(|watch| watch.kinds).collect();
        if kinds.is_empty() {
            return text.into();
        }
        let masked = self.masker().only(kinds).masked(text);
        // What still matches is hidden behind escapes, and nothing of that text goes out.
        let left = self.search().kinds_in(kinds, [&*Leaving::of_json(&Json::of(&masked)).text]);
        left.first().map_or(masked, |kind| kind.name().into())
    }

    /// Whether a response may be stored as it is. A model can say what its request did not.
    pub fn may_store_in_clear(&self, response: &Json, clearance: &Clearance) -> bool {
        clearance.may_keep_in_clear() && (self.wanted.is_empty() || !self.finds_in(&Leaving::of_json(response).text))
    }

    /// What the log and the console may show of a user's text, under `log_text`.
    pub fn for_log(&self, text: &str, clearance: &Clearance) -> Option<String> {
        match clearance.may_record() {
            false => None,
            true if clearance.may_keep_in_clear() && !self.finds_in(text) => Some(text.into()),
            true => Some(self.masker().masked(text)),
        }
    }

    /// A client may put anything in the place of a model's name, even its key.
    pub fn name_for_log(&self, name: &str) -> Arc<str> {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.:/@+[]".contains(letter);
        let is_a_name = name.len() <= MAX_MODEL_BYTES && name.chars().all(is_plain);
        if is_a_name { self.masker().masked(name).into() } else { "(not a name)".into() }
    }

    pub fn finds_in(&self, text: &str) -> bool {
        !self.search().kinds_in(self.wanted, [text]).is_empty()
    }

    pub fn search(&self) -> Search<'_> {
        Search::new(&self.private_data.except)
    }

    pub fn masker(&self) -> Masker<'_> {
        Masker::new(&self.private_data.except)
    }

    /// For a recording, in the place of a document. `None` for one that could not be read.
    pub fn stand_in_for(&self, document: &[u8]) -> Option<String> {
        let found = self.documents.known(document).unwrap_or_default();
        (!found.is_unread).then(|| format!("A document.\n{}", stand_ins_for(found.kinds)))
    }
}

impl Clearance {
    /// Notes a route that the request takes. `is_caught` says that it takes it as a guard.
    pub fn enter(&self, route: &Route, is_caught: bool) {
        if let Some(seal) = route.seal.as_ref().filter(|_| is_caught) {
            self.seal_with(seal.clone());
        }
        if is_caught || route.finds_private_data() {
            self.keep_private();
        }
        if !route.is_recorded {
            self.withhold();
        }
    }
}

/// `place` completes "may not go to".
pub fn refusal(seal: &Seal, place: &str) -> ApiError {
    let message = format!(
        "The request holds private data, or something that cannot be read, which may not go to {place}. The guard `{}` \
         would have to `allow` that.",
        seal.name
    );
    ApiError::new(StatusCode::FORBIDDEN, REFUSED, message)
}
