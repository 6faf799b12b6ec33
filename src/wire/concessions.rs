//! What a request does without after a backend has refused it.
//!
//! No table of models stays complete, so a 400 that names a setting is answered by one more call without it. Only
//! what the gateway itself wrote or translated is given up, along with reasoning that another backend made.

use super::{Complaint, JsonSupport, neutral::Effort};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Concessions {
    pub(super) no_sampling: bool,
    pub(super) json: JsonSupport,
    /// One bit for each level.
    pub(super) refused_efforts: u8,
    pub(super) no_forced_tool: bool,
    pub(super) no_metadata: bool,
    /// The lowest limit on output that was too high, and the highest that the backend said it takes.
    pub(super) output_limit: Option<(u64, Option<u64>)>,
    pub(super) no_state: bool,
    /// It follows from one conversation, so it says nothing about the next.
    is_passing: bool,
}

/// What one body holds that could be given up.
#[derive(Debug, Clone, Copy, Default)]
pub struct Negotiable {
    pub(super) sampling: bool,
    pub(super) json: Option<JsonSupport>,
    pub(super) effort: Option<Effort>,
    pub(super) forced_tool: bool,
    pub(super) metadata: bool,
    pub(super) output_limit: Option<u64>,
    pub(super) state: bool,
}

const UNSUPPORTED: &[&str] = &[
    "unsupported",
    "not support",
    "deprecated",
    "only the default",
    "only 1 is allowed",
    "not permitted",
    "not allowed",
    "unknown",
    "unrecognized",
    "not enabled",
    "unavailable",
    "not available",
    "not compatible",
];
const FOREIGN_STATE: &[&str] =
    &["signature", "encrypted_content", "encrypted content", "different conversation", "redacted_thinking", "'rs_"];
/// A limit up to this is within every model's reach, so a refusal of it has another cause.
const MODEST_LIMIT: u64 = 1024;

impl Concessions {
    /// The next step down, if the complaint calls for one.
    pub fn after(mut self, sent: Negotiable, complaint: &Complaint) -> Option<Self> {
        let names = |words: &[&str]| complaint.mentions(words);
        let before = self;
        self.no_state |= sent.state && names(FOREIGN_STATE);
        self.no_metadata |= sent.metadata && names(&["metadata"]) && names(&["store"]);
        self.no_sampling |= sent.sampling && names(&["temperature", "top_p", "top_k"]) && names(UNSUPPORTED);
        self.no_forced_tool |= sent.forced_tool && names(&["tool_choice"]) && names(UNSUPPORTED);
        if let Some(effort) = sent.effort.filter(|_| names(&["reasoning", "think", "effort"]) && self == before) {
            self.refused_efforts |= 1 << effort as u8;
            self.is_passing |= !names(UNSUPPORTED);
        }
        if let Some(level) = sent.json.filter(|_| names(&["response_format", "schema", "json", "format"])) {
            self.json = if level == JsonSupport::Schema { JsonSupport::AnyObject } else { JsonSupport::None };
        }
        let is_about_limit = names(&["max_tokens", "max_completion_tokens", "max_output_tokens", "maxoutputtokens"]);
        if let Some(limit) = sent.output_limit.filter(|limit| *limit > MODEST_LIMIT && is_about_limit && self == before)
            && let Some(highest) = complaint.numbers().filter(|number| (MODEST_LIMIT..limit).contains(number)).max()
        {
            // With the context in play, the number is the window's and not the output's.
            self.is_passing |= names(&["context"]);
            self.output_limit = Some((limit, Some(highest).filter(|_| !names(&["context"]))));
        }
        // A server that does not say what it dislikes gets the gateway's own question in its plainest form.
        if self == before && sent.json.is_some() && !complaint.is_overflow() {
            self.json = JsonSupport::None;
            self.no_sampling = true;
            self.is_passing = true;
        }
        (self != before).then_some(self)
    }

    /// What holds for later requests to the same model.
    pub fn lasting(self) -> Option<Self> {
        Some(Self { no_state: false, ..self }).filter(|_| !self.is_passing)
    }

    pub(super) fn refuses(&self, effort: Effort) -> bool {
        self.refused_efforts & (1 << effort as u8) != 0
    }

    /// The limit to send in place of `asked`. `None` leaves it to the model.
    pub(super) fn limit_for(&self, asked: u64) -> Option<u64> {
        match self.output_limit {
            Some((_, Some(highest))) => Some(asked.min(highest)),
            Some((refused, None)) if asked >= refused => None,
            _ => Some(asked),
        }
    }
}
