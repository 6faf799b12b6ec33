//! Replies that the gateway writes itself.

use std::time::SystemTime;

use bytes::Bytes;
use http::StatusCode;
use serde_json::{Map, Value, json};

use super::{DONE, Usage, data_event, to_json};
use crate::error::ApiError;

pub fn unix_time() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs())
}

pub fn error_body(error: &ApiError) -> Bytes {
    if let Some(body) = &error.relayed {
        return body.clone();
    }
    let kind = match error.status {
        StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
        status if status.is_client_error() => "invalid_request_error",
        _ => "server_error",
    };
    to_json(&json!({"error": {"message": error.message, "type": kind, "param": error.param, "code": error.code}}))
}

/// What all the chunks of one completion share.
#[derive(Debug, Clone)]
pub struct Completion {
    id: String,
    created: u64,
    pub model: String,
}

impl Completion {
    pub fn new(model: impl Into<String>) -> Self {
        Self { id: format!("chatcmpl-{:032x}", fastrand::u128(..)), created: unix_time(), model: model.into() }
    }

    pub fn whole(&self, message: Value, finish_reason: &str, usage: Usage, extras: &Map<String, Value>) -> Value {
        let choice = json!({"index": 0, "message": message, "finish_reason": finish_reason});
        let mut completion = self.envelope("chat.completion", json!([choice]));
        completion["usage"] = json!(usage);
        extend(&mut completion, extras);
        completion
    }

    pub fn opening(&self) -> Bytes {
        self.delta(json!({"role": "assistant", "content": ""}))
    }

    pub fn delta(&self, delta: Value) -> Bytes {
        data_event(&to_json(&self.chunk(json!([{"index": 0, "delta": delta, "finish_reason": null}]))))
    }

    /// The finish chunk, the usage chunk if one is wanted, and `[DONE]`.
    pub fn closing(&self, finish_reason: &str, usage: Option<Usage>, extras: &Map<String, Value>) -> Bytes {
        let mut chunks = vec![self.chunk(json!([{"index": 0, "delta": {}, "finish_reason": finish_reason}]))];
        if let Some(usage) = usage {
            let mut chunk = self.chunk(json!([]));
            chunk["usage"] = json!(usage);
            chunks.push(chunk);
        }
        chunks.iter_mut().for_each(|chunk| extend(chunk, extras));
        let mut events: Vec<Bytes> = chunks.iter().map(|chunk| data_event(&to_json(chunk))).collect();
        events.push(Bytes::from_static(DONE));
        events.concat().into()
    }

    /// A whole completion as a stream, for a backend that ignored `stream: true`.
    pub fn restream(whole: &[u8]) -> Option<Bytes> {
        let mut chunk: Value = serde_json::from_slice(whole).ok()?;
        for choice in chunk.get_mut("choices")?.as_array_mut()? {
            let choice = choice.as_object_mut()?;
            let mut delta = choice.shift_remove("message")?;
            let calls = delta.get_mut("tool_calls").and_then(Value::as_array_mut);
            for (index, call) in calls.into_iter().flatten().enumerate() {
                call.as_object_mut()?.insert("index".into(), index.into());
            }
            choice.insert("delta".into(), delta);
        }
        chunk["object"] = "chat.completion.chunk".into();
        Some([&data_event(&to_json(&chunk)), DONE].concat().into())
    }

    fn chunk(&self, choices: Value) -> Value {
        self.envelope("chat.completion.chunk", choices)
    }

    fn envelope(&self, object: &str, choices: Value) -> Value {
        json!({"id": self.id, "object": object, "created": self.created, "model": self.model, "choices": choices})
    }
}

fn extend(object: &mut Value, extras: &Map<String, Value>) {
    extras.iter().for_each(|(key, value)| object[key] = value.clone());
}
