//! `GET /v1/usage`.

use http::{HeaderValue, Uri, header};

use pointsman_base::error::ApiError;
use pointsman_config::{Config, user_name};
use pointsman_engine::pipeline::Engine;
use pointsman_routing::Caller;

use super::{Response, respond};

/// `?user=` stands for the body's field, which this request lacks.
pub async fn usage(engine: &Engine, config: &Config, mut caller: Caller, uri: &Uri) -> Result<Response, ApiError> {
    for (name, value) in url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()) {
        if name != "user" {
            return Err(ApiError::invalid("query", "Usage can be asked for only with `user`."));
        }
        caller.user = caller.user.or_else(|| user_name(&value));
    }
    let mut response = respond::json(&engine.ledger.budgets.usage_of(&caller, config).await);
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}
