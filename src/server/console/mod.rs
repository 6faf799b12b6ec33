//! The console's files. They hold no data, so they need no key.

use http::{HeaderValue, header};

use super::{Response, respond};

/// Trusted Types make the browser itself refuse any string that a script would insert as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

pub fn file(path: &str) -> Option<Response> {
    const SCRIPT: &str = "text/javascript; charset=utf-8";
    let (kind, content) = match path {
        "/ui" | "/ui/" => ("text/html; charset=utf-8", include_str!("index.html")),
        "/ui/style.css" => ("text/css; charset=utf-8", include_str!("style.css")),
        "/ui/icon.svg" => ("image/svg+xml", include_str!("icon.svg")),
        "/ui/api.js" => (SCRIPT, include_str!("api.js")),
        "/ui/compare.js" => (SCRIPT, include_str!("compare.js")),
        "/ui/corrector.js" => (SCRIPT, include_str!("corrector.js")),
        "/ui/dom.js" => (SCRIPT, include_str!("dom.js")),
        "/ui/keys.js" => (SCRIPT, include_str!("keys.js")),
        "/ui/main.js" => (SCRIPT, include_str!("main.js")),
        "/ui/replay.js" => (SCRIPT, include_str!("replay.js")),
        "/ui/review.js" => (SCRIPT, include_str!("review.js")),
        "/ui/routes.js" => (SCRIPT, include_str!("routes.js")),
        "/ui/send.js" => (SCRIPT, include_str!("send.js")),
        "/ui/sign-in.js" => (SCRIPT, include_str!("sign-in.js")),
        "/ui/spend.js" => (SCRIPT, include_str!("spend.js")),
        "/ui/traffic.js" => (SCRIPT, include_str!("traffic.js")),
        "/ui/try.js" => (SCRIPT, include_str!("try.js")),
        _ => return None,
    };
    let mut response = respond::text(kind, content);
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // The address holds a code for a moment, after a sign-in.
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    Some(response)
}
