//! What web pages may do through their visitors' browsers, and how a request from this machine is told from others.

use std::net::IpAddr;

use http::{HeaderMap, HeaderValue, StatusCode, header, request::Parts, uri::Authority};

use pointsman_base::error::ApiError;
use pointsman_config::ServerSettings;

const EXPOSED: &str = "x-request-id, x-pointsman-route, x-pointsman-stage, x-pointsman-confidence, x-pointsman-backend, \
    x-pointsman-path, x-pointsman-on-error, x-pointsman-dropped, x-pointsman-cache, request-id, \
    retry-after, retry-after-ms, x-should-retry";

/// Behind a proxy on the same machine, every visitor comes from loopback.
pub fn is_forwarded(headers: &HeaderMap) -> bool {
    let is_of_proxy = |name: &str| {
        name.contains("forwarded")
            || ["via", "x-real-ip", "cf-connecting-ip", "true-client-ip", "x-client-ip"].contains(&name)
    };
    headers.keys().any(|name| is_of_proxy(name.as_str()))
}

/// With no key to ask for, any web page could reach the gateway through its visitor's browser, directly or by
/// pointing its own host name at loopback.
pub fn refuse_foreign_pages(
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
