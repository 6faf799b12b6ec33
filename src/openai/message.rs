//! One message of a conversation, read without being rewritten.

use std::borrow::Cow;

use bytes::Bytes;
use serde::{
    Deserialize, Deserializer,
    de::{Error, IgnoredAny},
};
use serde_json::{json, value::RawValue};

use super::{RawObject, json_array, scan, string::unescaped, to_json};

const MAX_PARTS: usize = 10_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    System,
    Developer,
    User,
    Assistant,
    Tool,
    Other,
}

impl Role {
    fn named(name: &str) -> Self {
        match name {
            "system" => Self::System,
            "developer" => Self::Developer,
            "user" => Self::User,
            "assistant" => Self::Assistant,
            "tool" | "function" => Self::Tool,
            _ => Self::Other,
        }
    }

    pub fn instructs(self) -> bool {
        matches!(self, Self::System | Self::Developer)
    }
}

#[derive(Debug, Clone)]
pub struct Message {
    pub role: Role,
    json: Bytes,
    content: Bytes,
}

/// The role and the content. A repeated key is refused: the gateway and a backend might each read a different one.
fn envelope(json: &[u8]) -> Option<(Role, Option<&[u8]>)> {
    let (mut parts, mut role, mut content) = (scan::parts(json), None, None);
    while let Some((key, value)) = parts.next().zip(parts.next()).filter(|_| json.starts_with(b"{")) {
        let earlier = match &*unescaped(key) {
            "role" => role.replace(value),
            "content" => content.replace(value),
            _ => None,
        };
        if earlier.is_some() {
            return None;
        }
    }
    let role = Role::named(&unescaped(role.filter(|role| role.starts_with(b"\""))?));
    Some((role, content.filter(|content| content != b"null")))
}

#[derive(Deserialize)]
struct Part<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    #[serde(borrow)]
    text: Option<Text<'a>>,
}

impl Message {
    /// `json` is valid JSON. The error completes the sentence "This message …".
    pub fn parse(json: Bytes) -> Result<Self, &'static str> {
        let (role, content) = envelope(&json).ok_or("must be an object with one `role` and at most one `content`")?;
        let content = content.map(|raw| json.slice_ref(raw)).unwrap_or_default();
        // Content that the gateway cannot read would slip past every rule and guard.
        let readable = match content.first() {
            None | Some(b'"') => true,
            _ => match serde_json::from_slice::<Vec<IgnoredAny>>(&content) {
                Ok(parts) if parts.len() > MAX_PARTS => return Err("has more than 10000 parts"),
                _ => serde_json::from_slice::<Vec<Part>>(&content).is_ok(),
            },
        };
        if !readable && (role == Role::User || role.instructs()) {
            return Err("has a `content` that is neither a string nor a list of parts");
        }
        Ok(Self { role, content, json })
    }

    pub fn system(text: &str) -> Self {
        Self::written(Role::System, "system", text)
    }

    pub fn user(text: &str) -> Self {
        Self::written(Role::User, "user", text)
    }

    pub fn assistant(text: &str) -> Self {
        Self::written(Role::Assistant, "assistant", text)
    }

    fn written(role: Role, name: &str, text: &str) -> Self {
        Self { role, json: to_json(&json!({"role": name, "content": text})), content: to_json(text) }
    }

    pub fn json(&self) -> &[u8] {
        &self.json
    }

    /// The message's text. Several text parts are joined as paragraphs.
    pub fn text(&self) -> Cow<'_, str> {
        if self.content.starts_with(b"\"") {
            return unescaped(&self.content);
        }
        let texts = self.parts().into_iter().filter_map(|part| Some(part.text?.0));
        texts.reduce(|all, next| Cow::Owned(all.into_owned() + "\n\n" + &next)).unwrap_or_default()
    }

    pub fn has_images(&self) -> bool {
        let is_image = |Text(kind): Text| matches!(&*kind, "image_url" | "input_image" | "image");
        self.parts().into_iter().any(|part| part.kind.is_some_and(is_image))
    }

    fn parts(&self) -> Vec<Part<'_>> {
        if !self.content.starts_with(b"[") {
            return Vec::new();
        }
        serde_json::from_slice(&self.content).unwrap_or_default()
    }

    /// The same message under the `system` role, for backends that know no other.
    pub fn as_system(&self) -> Self {
        Self { role: Role::System, json: self.with("role", to_json("system")), content: self.content.clone() }
    }

    /// The same message with `text` in front. A list of parts stays a list.
    pub fn prefixed(&self, text: &str) -> Self {
        let content = match serde_json::from_slice::<Vec<&RawValue>>(&self.content) {
            Ok(parts) => {
                let first = to_json(&json!({"type": "text", "text": text}));
                json_array([&first[..]].into_iter().chain(parts.iter().map(|part| part.get().as_bytes())))
            }
            Err(_) if self.content.len() <= 2 => to_json(text),
            Err(_) => {
                // Spliced inside the quotes, so that the client's own escapes survive.
                let first = to_json(&format!("{text}\n\n"));
                [&first[..first.len() - 1], &self.content[1..]].concat().into()
            }
        };
        Self { role: self.role, json: self.with("content", content.clone()), content }
    }

    fn with(&self, key: &str, value: Bytes) -> Bytes {
        let mut object = RawObject::parse(&self.json).unwrap_or_else(|_| {
            let mut bare = RawObject::default();
            bare.set("role", "system");
            bare.set_raw("content", if self.content.is_empty() { to_json("") } else { self.content.clone() });
            bare
        });
        object.set_raw(key, value);
        object.to_bytes()
    }
}

/// At most about `limit` bytes: the start and the end, which is where a request stands in a long text.
pub fn abridged(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!(
        "{} … {}",
        &text[..text.floor_char_boundary(limit / 2)],
        &text[text.ceil_char_boundary(text.len() - limit / 2)..]
    )
    .into()
}

struct Text<'a>(Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Some(<&RawValue>::deserialize(deserializer)?.get()).filter(|json| json.starts_with('"'));
        json.map(|json| Text(unescaped(json.as_bytes()))).ok_or_else(|| D::Error::custom("expected a string"))
    }
}
