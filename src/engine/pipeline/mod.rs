//! The phases of a request that need no socket. The server's `pipeline.rs` calls them in turn:
//!
//! ```text
//! authenticate -> receive -> parse -> fill in -> admit -> decide -> request filters -> act -> reply filters -> deliver -> settle
//! ```
//!
//! The request filters follow the decision, because most of them are settings of the route that it chooses.

mod admit;
mod by_name;
mod compaction;
mod conversation;
mod embeddings;
mod end_user;
mod feedback;
mod filters;
mod relay;
mod stored;
mod trial;

use std::sync::Arc;

use bytes::Bytes;

use pointsman_base::error::ApiError;
use pointsman_config::AUTO;
use pointsman_context::RequestContext;
use pointsman_routing::Caller;
use pointsman_wire::{ClientApi, relay::Kind};

use crate::{
    experiments::recording::Recorder,
    gateway::{Gateway, Snapshot},
    learning::Learner,
    people::KeyOffice,
    responses::Responses,
    spending::{Ledger, Limiter},
};
pub use admit::Allowance;
pub use conversation::Conversation;
pub use embeddings::Embeddings;
pub use end_user::user_in_headers;
pub use filters::Decided;
pub use relay::Relay;

/// A gateway with all that serving adds to it.
pub struct Engine {
    pub gateway: Arc<Gateway>,
    pub keys: KeyOffice,
    pub learner: Learner,
    pub ledger: Ledger,
    pub responses: Arc<Responses>,
    pub recorder: Arc<Recorder>,
    limiter: Arc<Limiter>,
}

/// What an endpoint asks of the pipeline.
#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Answer(ClientApi),
    /// A dry run: it answers nothing and learns nothing.
    Explain(ClientApi),
    /// The gateway's own estimate. No backend is asked, so the text goes nowhere.
    CountTokens,
    Compact,
    Embed,
    Relay(Kind),
    Feedback,
}

/// An operation with its parsed body.
pub enum Task {
    Answer(Conversation),
    Explain(Conversation),
    Compact(Conversation),
    Embed(Embeddings),
    Relay(Box<Relay>),
    /// These two are parsed as they are carried out, so a bad body is not counted as a refusal.
    CountTokens(Bytes),
    Feedback(Bytes),
}

/// Who is asking, and the snapshot that the request will finish on.
pub struct Origin {
    pub caller: Caller,
    pub snapshot: Arc<Snapshot>,
    pub context: Arc<RequestContext>,
}

impl Origin {
    /// For the ledger, the log and the console.
    fn note_model(&self, asked: &str) {
        let is_ours = asked == AUTO || self.snapshot.config.models.find(asked).is_some_and(|entry| entry.name == asked);
        let name = match asked {
            "" => None,
            _ if is_ours => Some(asked.into()),
            _ => Some(self.snapshot.gate().name_for_log(asked)),
        };
        self.context.trace.attribute(|attribution| attribution.model = name);
    }
}

impl Engine {
    /// Starts the background work, which `gateway.services.background` stops.
    pub fn start(gateway: Arc<Gateway>) -> Arc<Self> {
        crate::tending::start(&gateway);
        Arc::new(Self {
            recorder: Recorder::start(&gateway),
            responses: Responses::start(&gateway),
            ledger: Ledger::start(&gateway),
            keys: KeyOffice::start(&gateway),
            learner: Learner::start(&gateway),
            limiter: Arc::new(Limiter::new(gateway.services.metrics.clone())),
            gateway,
        })
    }

    pub fn parse(operation: Operation, body: Bytes, origin: &mut Origin) -> Result<Task, ApiError> {
        Ok(match operation {
            Operation::Answer(api) => Task::Answer(Conversation::parse(api, &body, origin)?),
            Operation::Explain(api) => Task::Explain(Conversation::parse(api, &body, origin)?),
            Operation::Embed => Task::Embed(Embeddings::parse(&body, origin)?),
            Operation::Compact => Task::Compact(Conversation::parse_to_compact(&body, origin)?),
            Operation::Relay(kind) => Task::Relay(Relay::parse(kind, &body, origin)?.into()),
            Operation::CountTokens => Task::CountTokens(body),
            Operation::Feedback => Task::Feedback(body),
        })
    }
}
