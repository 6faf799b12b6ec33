//! The protocols, and the step from one's name to its folder.

use super::{Json, object};

/// What a backend's URL may end in, because it was copied from an example of a call.
const PASTED_ENDPOINTS: [&str; 12] = [
    "/chat/completions",
    "/embeddings",
    "/responses",
    "/messages",
    "/audio/transcriptions",
    "/audio/translations",
    "/audio/speech",
    "/images/generations",
    "/images/edits",
    "/rerank",
    "/moderations",
    "/completions",
];

/// What a backend can speak.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Chat,
    Responses,
    Messages,
    Gemini,
}

/// What a client can speak.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ClientApi {
    #[default]
    Chat,
    Responses,
    Messages,
}

impl Protocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Responses => "responses",
            Self::Messages => "messages",
            Self::Gemini => "gemini",
        }
    }

    /// What a backend's paths begin with: its URL's path without a pasted endpoint, and the version that Anthropic's
    /// and Google's own base URLs leave out.
    pub(super) fn base_path(self, configured: &str) -> (&str, &'static str) {
        let path = configured.trim_end_matches('/');
        let base = PASTED_ENDPOINTS.iter().find_map(|pasted| path.strip_suffix(pasted));
        let has_version = || path.split('/').any(|segment| matches!(segment.as_bytes(), [b'v', b'0'..=b'9', ..]));
        match self {
            Self::Messages if base.is_none() && !has_version() => (path, "/v1"),
            Self::Gemini if !has_version() => (path, "/v1beta"),
            _ => (base.unwrap_or(path), ""),
        }
    }

    /// `None` for the one that only backends speak.
    pub(super) fn of_clients(self) -> Option<ClientApi> {
        ClientApi::ALL.into_iter().find(|api| api.protocol() == self)
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::Chat, Self::Responses, Self::Messages, Self::Gemini].into_iter().find(|known| known.name() == name)
    }
}

impl ClientApi {
    pub const ALL: [Self; 3] = [Self::Chat, Self::Responses, Self::Messages];

    pub fn protocol(self) -> Protocol {
        match self {
            Self::Chat => Protocol::Chat,
            Self::Responses => Protocol::Responses,
            Self::Messages => Protocol::Messages,
        }
    }

    pub fn name(self) -> &'static str {
        self.protocol().name()
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.name() == name)
    }
}

/// Evaluates an expression with `$module` standing for the folder of a client's protocol.
macro_rules! for_client {
    ($api:expr, $module:ident => $body:expr) => {
        match $api {
            $crate::ClientApi::Chat => {
                use $crate::chat as $module;
                $body
            }
            $crate::ClientApi::Responses => {
                use $crate::responses as $module;
                $body
            }
            $crate::ClientApi::Messages => {
                use $crate::messages as $module;
                $body
            }
        }
    };
}
pub(super) use for_client;

/// The same for a backend's protocol.
macro_rules! for_backend {
    ($protocol:expr, $module:ident => $body:expr) => {
        match $protocol {
            $crate::Protocol::Chat => {
                use $crate::chat as $module;
                $body
            }
            $crate::Protocol::Responses => {
                use $crate::responses as $module;
                $body
            }
            $crate::Protocol::Messages => {
                use $crate::messages as $module;
                $body
            }
            $crate::Protocol::Gemini => {
                use $crate::gemini as $module;
                $body
            }
        }
    };
}
pub(super) use for_backend;

pub fn token_count(tokens: usize) -> Json {
    object! {"input_tokens": tokens}
}
