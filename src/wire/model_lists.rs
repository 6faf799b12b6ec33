//! Lists of models: the gateway's own, and those of backends.

use std::time::{Duration, SystemTime};

use bytes::Bytes;

use super::{Call, Json, Protocol, messages, object};

/// Has the fields of OpenAI's entry and of Anthropic's, because both kinds of client ask at one path.
pub fn model_entry(id: &str, created: u64) -> Json {
    let date = humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_secs(created)).to_string();
    object! {
        "id": id, "object": "model", "created": created, "owned_by": "pointsman",
        "type": "model", "display_name": id, "created_at": date, "lifecycle": "active",
    }
}

pub fn model_list(ids: &[String], created: u64) -> Json {
    let entries = Json::list(ids.iter().map(|id| model_entry(id, created)));
    object! {"object": "list", "data": entries, "has_more": false, "first_id": ids.first(), "last_id": ids.last()}
}

/// Asks a backend for its models, in the largest page that it gives.
pub fn listing_call(protocol: Protocol) -> Call {
    let mut headers = Vec::new();
    let path = match protocol {
        Protocol::Chat | Protocol::Responses => "models",
        Protocol::Gemini => "models?pageSize=1000",
        Protocol::Messages => {
            messages::add_version(&mut headers);
            "models?limit=1000"
        }
    };
    Call { protocol, path: path.into(), headers, body: Vec::new() }
}

/// `None` if the reply is no list of models.
pub fn listed_models(reply: &Bytes) -> Option<impl Iterator<Item = String> + use<>> {
    let reply = Json::parse(reply)?;
    // Together sends the bare list.
    let list = [reply.get("data"), reply.get("models"), reply].into_iter().find(Json::is_list)?;
    Some(list.items().filter_map(|entry| match entry.at(["id", "name"]) {
        [id, _] if id.has_text() => Some(id.text().into()),
        [_, name] => name.text().strip_prefix("models/").map(String::from),
    }))
}
