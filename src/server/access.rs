//! Who may use what: client keys, the admin key, and web pages.

use std::{net::IpAddr, sync::Arc};

use http::{HeaderMap, HeaderValue, StatusCode, header, request::Parts, uri::Authority};

use pointsman_base::error::ApiError;
use pointsman_config::{ApiKey, ServerSettings};
use pointsman_context::{ClientCredentials, bearer_token, keys_in};
use pointsman_wire::ClientApi;

const EXPOSED: &str = "x-request-id, x-pointsman-route, x-pointsman-stage, x-pointsman-confidence, x-pointsman-backend, \
    x-pointsman-path, x-pointsman-on-error, x-pointsman-dropped, x-pointsman-cache, request-id, \
    retry-after, retry-after-ms, x-should-retry";

/// Where the usual headers hold the client's own credentials, the gateway's key has one of its own.
fn presented(headers: &HeaderMap) -> impl Iterator<Item = blake3::Hash> {
    let own = headers.get("x-pointsman-key").map(HeaderValue::as_bytes);
    let own = own.map(|key| bearer_token(key).unwrap_or(key).trim_ascii());
    own.into_iter().chain(keys_in(headers).map(|(_, key)| key)).map(blake3::hash)
}

/// What a backend with `auth: client` may be given. It is never one of the gateway's own keys.
pub fn own_credentials(
    config: &ServerSettings,
    api: Option<ClientApi>,
    headers: &HeaderMap,
) -> Option<ClientCredentials> {
    ClientCredentials::of(api, headers, |key| {
        let hash = blake3::hash(key);
        config.api_keys.iter().map(|known| &known.secret).chain(&config.admin_key).any(|secret| secret.is(hash))
    })
}

fn unauthorized(message: &str) -> ApiError {
    ApiError::new(StatusCode::UNAUTHORIZED, "invalid_api_key", message).with_header("www-authenticate", "Bearer")
}

/// The client's key, or `None` on a gateway that has no keys. `is_local` says that it listens on loopback.
pub fn client(config: &ServerSettings, head: &Parts, is_local: bool) -> Result<Option<Arc<ApiKey>>, ApiError> {
    if !config.needs_key {
        return refuse_foreign_pages(config, head, is_local, &config.cors_origins).map(|()| None);
    }
    let mut hashes = presented(&head.headers).peekable();
    hashes.peek().ok_or_else(|| unauthorized("Send a key, as `Authorization: Bearer KEY` or as `x-api-key`."))?;
    // Every hash is compared, each in constant time.
    let key = hashes.find_map(|hash| {
        config.api_keys.iter().fold(None, |found, key| if key.secret.is(hash) { Some(key) } else { found })
    });
    key.cloned().map(Some).ok_or_else(|| unauthorized("The key is not one of this gateway's."))
}

/// `is_local` says that every address of the gateway is on loopback.
pub fn admin(config: &ServerSettings, head: &Parts, is_local: bool) -> Result<(), ApiError> {
    match config.admin_key {
        Some(_) if has_admin_key(config, &head.headers) => Ok(()),
        Some(_) => Err(unauthorized("Send the admin key, as `Authorization: Bearer KEY`.")),
        None if is_forwarded(&head.headers) => Err(ApiError::new(
            StatusCode::FORBIDDEN,
            "admin_disabled",
            "This request came through a proxy, so it may be anyone's. Set `server.admin_key` to use /admin that way.",
        )),
        None if is_local && !config.needs_key => refuse_foreign_pages(config, head, true, &[]),
        None => Err(ApiError::new(
            StatusCode::FORBIDDEN,
            "admin_disabled",
            "Set `server.admin_key` to use /admin on this gateway.",
        )),
    }
}

pub fn has_admin_key(config: &ServerSettings, headers: &HeaderMap) -> bool {
    config.admin_key.as_ref().is_some_and(|secret| presented(headers).any(|hash| secret.is(hash)))
}

/// Behind a proxy on the same machine, every visitor comes from loopback.
fn is_forwarded(headers: &HeaderMap) -> bool {
    let is_of_proxy = |name: &str| {
        name.contains("forwarded")
            || ["via", "x-real-ip", "cf-connecting-ip", "true-client-ip", "x-client-ip"].contains(&name)
    };
    headers.keys().any(|name| is_of_proxy(name.as_str()))
}

/// With no key to ask for, any web page could reach the gateway through its visitor's browser, directly or by
/// pointing its own host name at loopback.
fn refuse_foreign_pages(
    config: &ServerSettings,
    head: &Parts,
    is_local: bool,
    origins: &[String],
) -> Result<(), ApiError> {
    let forbidden = |code, message: &str| Err(ApiError::new(StatusCode::FORBIDDEN, code, message));
    let authority = head.uri.authority().map(|authority| authority.as_str().as_bytes());
    let authority = authority.or_else(|| Some(head.headers.get(header::HOST)?.as_bytes()));
    if is_local && authority.is_some_and(|authority| !is_own_host(config, authority)) {
        return forbidden(
            "host_forbidden",
            "This gateway has no keys, and does not answer to that host name. List it in `server.allowed_hosts`.",
        );
    }
    let Some(origin) = head.headers.get(header::ORIGIN) else { return Ok(()) };
    let is_own = [&b"http://"[..], b"https://"]
        .iter()
        .any(|scheme| authority.is_some() && origin.as_bytes().strip_prefix(*scheme) == authority);
    if is_own || is_listed(origins, origin) {
        return Ok(());
    }
    forbidden(
        "origin_forbidden",
        "This gateway has no keys, and does not answer other sites' pages. List the origin in `server.cors_origins`.",
    )
}

fn is_own_host(config: &ServerSettings, authority: &[u8]) -> bool {
    if authority.strip_prefix(b"127.0.0.1:").is_some_and(|port| port.iter().all(u8::is_ascii_digit)) {
        return true;
    }
    let Ok(authority) = Authority::try_from(authority) else { return false };
    let host = authority.host().to_lowercase();
    let is_loopback = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    is_loopback || host == "localhost" || host.ends_with(".localhost") || config.allowed_hosts.contains(&host)
}

fn is_listed(origins: &[String], origin: &HeaderValue) -> bool {
    origins.iter().any(|listed| listed == "*" || origin == listed)
}

/// The headers that let a listed page read a reply, or ask ahead whether it may. `None` for anyone else.
pub fn cors_headers(config: &ServerSettings, request: &HeaderMap) -> Option<Box<HeaderMap>> {
    let origin = request.get(header::ORIGIN).filter(|origin| is_listed(&config.cors_origins, origin))?;
    let mut headers = HeaderMap::from_iter([
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone()),
        (header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(EXPOSED)),
        (header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE")),
        (header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600")),
        (header::VARY, HeaderValue::from_static("origin")),
    ]);
    headers.extend(
        request
            .get(header::ACCESS_CONTROL_REQUEST_HEADERS)
            .map(|asked| (header::ACCESS_CONTROL_ALLOW_HEADERS, asked.clone())),
    );
    Some(Box::new(headers))
}
