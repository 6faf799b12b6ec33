//! A model's reasoning, and the signature or ciphertext with which only its maker accepts it back.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

use crate::{Json, Protocol, object};

/// Clients keep sealed states in their histories, so later versions must still open this form.
pub const SEAL: &str = "pointsman1.";

#[derive(Debug, Clone, Default)]
pub struct Reasoning {
    pub text: Json,
    pub state: Option<State>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct State {
    /// Stands for the backend that made it. Empty if it came from a client as its maker wrote it.
    pub maker: Arc<str>,
    pub protocol: Protocol,
    /// An object of that protocol's own fields.
    pub data: Json,
}

impl State {
    /// As text that a client of any protocol will send back.
    pub fn sealed(&self) -> String {
        let json = object! {"maker": &*self.maker, "api": self.protocol.name(), "data": self.data};
        format!("{SEAL}{}", BASE64_URL_SAFE_NO_PAD.encode(json.bytes()))
    }

    pub fn is_sealed(text: &Json) -> bool {
        text.bytes().get(1..).is_some_and(|text| text.starts_with(SEAL.as_bytes()))
    }

    /// Anyone can seal anything, so a writer takes only opaque fields from `data`, and never a whole message.
    pub fn unsealed(text: &Json) -> Option<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text.text().strip_prefix(SEAL)?).ok()?;
        let json = Json::parse(&bytes.into())?;
        crate::json::shape::check(json.bytes(), &crate::json::shape::Shape::ANY).ok()?;
        let [maker, protocol, data] = json.at(["maker", "api", "data"]);
        Some(Self { maker: maker.text().into(), protocol: Protocol::named(&protocol.text())?, data })
    }

    /// From a field of a client's history, which holds either a sealed state or its protocol's own.
    pub fn found(field: &Json, protocol: Protocol, own: impl FnOnce() -> Json) -> Option<Self> {
        match Self::is_sealed(field) {
            true => Self::unsealed(field),
            false => Some(Self { maker: "".into(), protocol, data: own() }),
        }
    }
}
