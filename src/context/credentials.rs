//! A client's own key or login, for a backend with `auth: client`.

use http::{HeaderMap, HeaderName, HeaderValue, header};

use pointsman_wire::ClientApi;

/// Azure's clients send their key as `api-key`, and Anthropic's as `x-api-key`, at times beside a bearer token.
const KEY_HEADERS: [HeaderName; 3] =
    [header::AUTHORIZATION, HeaderName::from_static("api-key"), HeaderName::from_static("x-api-key")];
/// These say which of the key's accounts is to pay.
const ACCOUNT_HEADERS: [&str; 3] = ["openai-organization", "openai-project", "chatgpt-account-id"];

/// Not `Debug`: it holds secrets.
pub struct ClientCredentials {
    /// The protocol of the request that they came with. `None` for one that is no conversation.
    pub api: Option<ClientApi>,
    /// At least one.
    keys: Vec<(HeaderName, String)>,
    account: Vec<(HeaderName, HeaderValue)>,
}

/// Each key in a request's usual headers, with the header's name.
pub fn keys_in(headers: &HeaderMap) -> impl Iterator<Item = (HeaderName, &[u8])> {
    KEY_HEADERS.into_iter().filter_map(|name| {
        let value = headers.get(&name)?.as_bytes();
        let key = if name == header::AUTHORIZATION { bearer_token(value)? } else { value };
        Some((name, key.trim_ascii()))
    })
}

pub fn bearer_token(value: &[u8]) -> Option<&[u8]> {
    let (scheme, token) = value.split_at_checked("bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"bearer ").then_some(token)
}

impl ClientCredentials {
    /// Leaves out the keys that are the gateway's own.
    pub fn of(api: Option<ClientApi>, headers: &HeaderMap, is_gateways: impl Fn(&[u8]) -> bool) -> Option<Self> {
        let own = keys_in(headers).filter(|(_, key)| !key.is_empty() && !is_gateways(key));
        let keys: Vec<_> = own.filter_map(|(name, key)| Some((name, str::from_utf8(key).ok()?.to_string()))).collect();
        // Copied, because the original would keep the connection's whole read buffer alive.
        let copy =
            |name| Some((HeaderName::from_static(name), HeaderValue::from_bytes(headers.get(name)?.as_bytes()).ok()?));
        (!keys.is_empty()).then(|| Self { api, keys, account: ACCOUNT_HEADERS.into_iter().filter_map(copy).collect() })
    }

    /// In the headers that the client chose.
    pub fn as_sent(&self) -> Vec<(HeaderName, HeaderValue)> {
        let keys = self.keys.iter().filter_map(|(name, key)| {
            let scheme = if name == header::AUTHORIZATION { "Bearer " } else { "" };
            Some((name.clone(), format!("{scheme}{key}").parse().ok()?))
        });
        keys.chain(self.account.clone()).collect()
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().map(|(_, key)| key.as_str())
    }
}
