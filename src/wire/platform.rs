//! How Bedrock and Vertex wrap a protocol: the model goes into the path, and some headers into the body.

use http::{HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use pointsman_base::error::ApiError;

use super::{
    Call, Json, Protocol,
    json::Object,
    messages::{self, BETA, VERSION},
    tables::{betas, refusals::Feature},
    writing::Writing,
};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Platform {
    /// The protocol as its maker serves it.
    #[default]
    Direct,
    Bedrock,
    Vertex,
}

impl Platform {
    /// What a backend's paths begin with: its URL's path, and a version if that lacks one.
    pub fn base_path(self, protocol: Protocol, configured: &str) -> (&str, &'static str) {
        let root = configured.trim_end_matches('/');
        match (self, protocol) {
            (Self::Bedrock, Protocol::Messages) => (root, ""),
            (Self::Bedrock, _) => (root.trim_end_matches("/openai/v1"), "/openai/v1"),
            _ => protocol.base_path(configured),
        }
    }

    /// Whether a streamed reply comes in AWS's binary frames.
    pub fn frames(self, protocol: Protocol) -> bool {
        self == Self::Bedrock && protocol == Protocol::Messages
    }

    /// `call` has its protocol's own path and headers, and no body yet.
    pub(super) fn wrap(self, call: &mut Call, fields: &mut Object, writing: &mut Writing) -> Result<(), ApiError> {
        if call.protocol == Protocol::Messages {
            self.keep_known_betas(&mut call.headers, writing);
        }
        let path = match (self, call.protocol) {
            (Self::Direct, Protocol::Messages) => {
                messages::add_version(&mut call.headers);
                return Ok(());
            }
            (Self::Bedrock, Protocol::Messages) => {
                move_into_body(call, "bedrock-2023-05-31", fields, writing);
                let flags = take_header(&mut call.headers, &BETA);
                let flags = flags.iter().chain(writing.own_betas).flat_map(|list| list.split(','));
                let flags = indexmap::IndexSet::<&str>::from_iter(flags).into_iter().map(Json::of);
                let flags = Json::list(fields["anthropic_beta"].items().chain(flags));
                fields.set("anthropic_beta", Some(flags).filter(Json::has_items));
                fields.remove("stream");
                let action = if writing.streams { "invoke-with-response-stream" } else { "invoke" };
                format!("model/{}/{action}", path_segment(writing.model.name)?.replace("%3A", ":"))
            }
            (Self::Vertex, Protocol::Messages) => {
                move_into_body(call, "vertex-2023-10-16", fields, writing);
                let action = if writing.streams { "streamRawPredict" } else { "rawPredict" };
                let model = path_segment(writing.model.name)?.replace("%40", "@");
                format!("publishers/anthropic/models/{model}:{action}")
            }
            (Self::Vertex, Protocol::Gemini) => format!("publishers/google/{}", call.path),
            (Self::Vertex, _) => format!("endpoints/openapi/{}", call.path),
            _ => return Ok(()),
        };
        call.path = path.into();
        Ok(())
    }

    fn keep_known_betas(self, headers: &mut Vec<(HeaderName, HeaderValue)>, writing: &mut Writing) {
        let are_refused = writing.refuses(Feature::Betas) && writing.may_mend;
        if self == Self::Direct && !are_refused {
            return;
        }
        let sent = take_header(headers, &BETA);
        let mut kept = indexmap::IndexSet::new();
        for flag in sent.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|flag| !flag.is_empty()) {
            // A client's own login is not accepted without its flag.
            match betas::on(self, flag).filter(|flag| !are_refused || flag.starts_with("oauth-")) {
                Some(known) => drop(kept.insert(known)),
                None => writing.dropped.add(&format!("beta.{flag}")),
            }
        }
        let list = Vec::from_iter(kept).join(",");
        headers.extend(list.parse().ok().filter(|_| !list.is_empty()).map(|list| (BETA, list)));
    }
}

/// A client's newer version goes along, as Anthropic's SDK sends it. The older ones have another name on each cloud.
fn move_into_body(call: &mut Call, own_version: &str, fields: &mut Object, writing: &Writing) {
    let is_new = messages::has_new_version(&call.headers) && !writing.refuses(Feature::NewVersion);
    let version = take_header(&mut call.headers, &VERSION).pop().filter(|_| is_new);
    fields.set("anthropic_version", version.as_deref().unwrap_or(own_version));
    fields.remove("model");
    messages::mark_last_block(fields);
}

fn take_header(headers: &mut Vec<(HeaderName, HeaderValue)>, name: &HeaderName) -> Vec<String> {
    let taken = headers.extract_if(.., |(own, _)| own == name);
    taken.map(|(_, value)| String::from_utf8_lossy(value.as_bytes()).into()).collect()
}

/// The name may be a client's, so it must not lead to another path.
pub(super) fn path_segment(model: &str) -> Result<String, ApiError> {
    if model.trim_matches('.').is_empty() {
        return Err(ApiError::invalid("model", "`model` must name one of the backend's models."));
    }
    Ok(utf8_percent_encode(model, ESCAPED).to_string())
}
