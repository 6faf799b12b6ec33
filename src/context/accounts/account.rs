//! The account of one call to a backend or a tool. Metrics, limits, the ledger, the log and the console all read these.

use std::{sync::Arc, time::Duration};

use serde::{Serialize, Serializer, ser::SerializeMap};

use pointsman_config::Backend;
use pointsman_wire::Usage;

/// Why a backend was called.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    Answer,
    /// To choose tools. The same call may turn out to be the answer.
    ToolRound,
    Agent,
    Judge,
    /// Whether passages are enough, how good an answer is, and the like.
    Evaluation,
    Embedding,
    Probe,
    Shadow,
    /// To write or to label examples.
    Teacher,
}

impl Purpose {
    pub fn name(self) -> &'static str {
        match self {
            Self::Answer => "answer",
            Self::ToolRound => "tool_round",
            Self::Agent => "agent",
            Self::Judge => "judge",
            Self::Evaluation => "evaluation",
            Self::Embedding => "embedding",
            Self::Probe => "probe",
            Self::Shadow => "shadow",
            Self::Teacher => "teacher",
        }
    }

    /// Whether the call works on an answer to the client's conversation.
    pub fn answers(self) -> bool {
        matches!(self, Self::Answer | Self::ToolRound | Self::Shadow)
    }
}

#[derive(Clone)]
pub struct Account {
    pub backend: Arc<Backend>,
    /// A position in the backend's `replicas`.
    pub replica: usize,
    pub purpose: Purpose,
    pub outcome: &'static str,
    /// The request went out, so the backend has counted it.
    pub was_sent: bool,
    pub status: Option<u16>,
    /// Since the request began.
    pub started: Duration,
    /// These three count from `started`. `connecting` is `None` for a connection that was open already.
    pub connecting: Option<Duration>,
    pub first_byte: Option<Duration>,
    pub took: Duration,
    pub usage: Usage,
    /// Seconds, characters, pictures or searches, for a call that has them.
    pub units: Option<f64>,
    /// `None` if the call has no price.
    pub cost: Option<f64>,
    /// The backend did not report all that was used.
    pub is_estimated: bool,
    /// Holds no secret and none of the user's text.
    pub cause: Option<String>,
    pub provider_request_id: Option<String>,
}

impl Account {
    /// Whether its tokens are among those that a composed reply reports: the finished calls to models.
    pub fn is_reported(&self) -> bool {
        self.outcome == "ok" && self.purpose != Purpose::Embedding
    }
}

impl Serialize for Account {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        fn optional<M: SerializeMap>(map: &mut M, key: &str, value: Option<impl Serialize>) -> Result<(), M::Error> {
            value.map_or(Ok(()), |value| map.serialize_entry(key, &value))
        }
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("backend", &*self.backend.name)?;
        let replicas = &self.backend.replicas;
        let replica = &replicas[self.replica];
        optional(&mut map, "replica", replicas.iter().any(|other| other.address > 0).then_some(replica.address))?;
        optional(&mut map, "api_key", replica.pooled.map(|key| key.position))?;
        map.serialize_entry("purpose", self.purpose.name())?;
        map.serialize_entry("outcome", self.outcome)?;
        optional(&mut map, "status", self.status)?;
        map.serialize_entry("start_ms", &milliseconds(self.started))?;
        optional(&mut map, "connect_ms", self.connecting.map(milliseconds))?;
        optional(&mut map, "first_byte_ms", self.first_byte.map(milliseconds))?;
        map.serialize_entry("duration_ms", &milliseconds(self.took))?;
        optional(&mut map, "tokens", Some(self.usage.total()).filter(|tokens| *tokens > 0))?;
        optional(&mut map, "units", self.units)?;
        optional(&mut map, "estimated", self.is_estimated.then_some(true))?;
        optional(&mut map, "cause", self.cause.as_ref())?;
        optional(&mut map, "provider_request_id", self.provider_request_id.as_ref())?;
        map.end()
    }
}

#[derive(Clone, Serialize)]
pub struct ToolAccount {
    pub tool: String,
    pub outcome: &'static str,
    pub start_ms: f64,
    pub duration_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}
