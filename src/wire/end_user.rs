//! Whom a request's own fields name as its end user.

use super::{Json, Request, json::Object};

impl Request {
    pub fn end_user(&self) -> Option<String> {
        named_in(&self.fields)
    }
}

pub(super) fn named_in(fields: &Object) -> Option<String> {
    let in_metadata = || name_of(fields["metadata"].get("user_id")).map(without_session);
    name_of(fields["user"].clone()).or_else(|| name_of(fields["safety_identifier"].clone())).or_else(in_metadata)
}

/// Apps also send their database's number.
pub(super) fn name_of(field: Json) -> Option<String> {
    let name = if field.is_text() { field.text().trim().into() } else { field.read::<u64>()?.to_string() };
    Some(name).filter(|name| !name.is_empty())
}

/// Claude Code puts its session in the id, so that each session would count as a new person.
fn without_session(id: String) -> String {
    let parts = Json::from_text(&id).filter(|parts| parts.is_object() && parts.get("session_id").exists());
    let person = parts.and_then(|parts| parts.at(["account_uuid", "device_id"]).into_iter().find_map(name_of));
    let earlier_form = || id.split_once("_session_").filter(|_| id.starts_with("user_")).map(|(it, _)| it.to_string());
    person.or_else(earlier_form).unwrap_or(id)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::ClientApi;

    #[test]
    fn the_first_field_that_names_someone_counts_and_a_session_does_not() {
        let of_claude_code = json!({"device_id": "d1", "account_uuid": "", "session_id": "s1"}).to_string();
        for (mut body, expected) in [
            (json!({"user": "a", "safety_identifier": "b"}), Some("a")),
            (json!({"user": " ", "safety_identifier": "b", "metadata": {"user_id": "c"}}), Some("b")),
            (json!({"user": 42}), Some("42")),
            (json!({"user": {"id": 1}}), None),
            (json!({"metadata": {"user_id": of_claude_code}}), Some("d1")),
            (json!({"metadata": {"user_id": "user_d1_account__session_s1"}}), Some("user_d1_account_")),
        ] {
            body["messages"] = json!([{"role": "user", "content": "hi"}]);
            let request = Request::parse(ClientApi::Chat, Json::of(&body).bytes()).unwrap();
            assert_eq!(request.end_user().as_deref(), expected);
        }
    }
}
