//! What the provider publishes: its endpoints, and the keys that it signs with now.

use std::{sync::Arc, time::Duration};

use http_body_util::{BodyExt, Limited};
use jsonwebtoken::{
    Algorithm, AlgorithmFamily, DecodingKey,
    jwk::{Jwk, PublicKeyUse},
};
use parking_lot::Mutex;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep_until},
};
use url::Url;

use pointsman_base::error::{ApiError, Fault, root_cause};
use pointsman_config::{SignIn, is_protected};
use pointsman_engine::gateway::Gateway;
use pointsman_upstream::Upstream;

/// After this long the keys are fetched again, beside the requests. So one that the provider withdraws soon ends.
const FRESH_FOR: Duration = Duration::from_secs(60);
/// Older keys are not trusted, so a provider that stays down lets nobody in.
const TRUSTED_FOR: Duration = Duration::from_secs(300);
/// Anyone can send a token with an unknown key, and must not make the gateway flood the provider by that.
const BETWEEN_FETCHES: Duration = Duration::from_secs(1);
const CALL_TIME: Duration = Duration::from_secs(5);
const MAX_REPLY_BYTES: usize = 1 << 20;
const MAX_EXCHANGES: usize = 16;

/// The provider in use. It outlives a reload that keeps the issuer.
#[derive(Default)]
pub struct Providers(Mutex<Option<Arc<Provider>>>);

impl Providers {
    pub fn of(&self, settings: &SignIn, gateway: &Gateway) -> Arc<Provider> {
        let mut current = self.0.lock();
        current.take_if(|provider| provider.discovery != settings.discovery);
        let new = || Provider {
            issuer: settings.issuer.clone(),
            discovery: settings.discovery.clone(),
            upstream: gateway.services.upstream.clone(),
            published: Mutex::default(),
            last_fetch: Arc::default(),
            exchanges: Semaphore::new(MAX_EXCHANGES),
        };
        current.get_or_insert_with(|| Arc::new(new())).clone()
    }
}

pub struct Provider {
    issuer: String,
    discovery: Url,
    upstream: Arc<Upstream>,
    published: Mutex<Option<Arc<Published>>>,
    /// It is held during a fetch, so that all who need one share it.
    last_fetch: Arc<tokio::sync::Mutex<LastFetch>>,
    /// Of codes for tokens, which anyone can ask for.
    pub(super) exchanges: Semaphore,
}

#[derive(Default)]
struct LastFetch {
    ended: Option<Instant>,
    has_failed: bool,
}

pub(super) struct Published {
    pub metadata: Metadata,
    pub keys: Vec<SigningKey>,
    fetched: Instant,
}

#[derive(Deserialize)]
pub(super) struct Metadata {
    pub issuer: String,
    jwks_uri: String,
    pub authorization_endpoint: Option<String>,
    pub token_endpoint: Option<String>,
    #[serde(default)]
    pub scopes_supported: Vec<String>,
}

pub(super) struct SigningKey {
    pub id: Option<String>,
    pub key: DecodingKey,
    /// The key says which, and never the token.
    pub algorithms: Vec<Algorithm>,
}

impl SigningKey {
    /// `None` for one that cannot check a signature. A shared secret cannot: all who read it could sign.
    fn of(published: serde_json::Value) -> Option<Self> {
        let jwk: Jwk = serde_json::from_value(published).ok()?;
        let key = DecodingKey::from_jwk(&jwk).ok().filter(|key| key.family() != AlgorithmFamily::Hmac)?;
        let named = jwk.common.key_algorithm.map(Algorithm::try_from).transpose().ok()?;
        let mut algorithms = key.family().algorithms().to_vec();
        algorithms.retain(|algorithm| named.is_none_or(|named| named == *algorithm));
        let signs = jwk.common.public_key_use.is_none_or(|usage| usage == PublicKeyUse::Signature);
        signs.then_some(Self { id: jwk.common.key_id, key, algorithms })
    }
}

impl Provider {
    pub(super) async fn published(self: &Arc<Self>) -> Result<Arc<Published>, ApiError> {
        let Some(known) = self.trusted() else { return self.fetched_anew().await };
        if known.fetched.elapsed() > FRESH_FOR
            && let Ok(mut last) = self.last_fetch.clone().try_lock_owned()
        {
            let provider = self.clone();
            tokio::spawn(async move { provider.refresh(&mut last).await });
        }
        Ok(known)
    }

    /// For a token that no known key has signed, because the provider may have a new one.
    pub(super) async fn fetched_anew(self: &Arc<Self>) -> Result<Arc<Published>, ApiError> {
        let asked = Instant::now();
        let mut last = self.last_fetch.clone().lock_owned().await;
        if last.ended.is_none_or(|ended| ended < asked) {
            // In a task, so that a client who leaves does not undo the pause for the next.
            let provider = self.clone();
            let _ = tokio::spawn(async move { provider.refresh(&mut last).await }).await;
        }
        self.trusted().ok_or_else(unreachable_provider)
    }

    fn trusted(&self) -> Option<Arc<Published>> {
        self.published.lock().clone().filter(|known| known.fetched.elapsed() < TRUSTED_FOR)
    }

    async fn refresh(&self, last: &mut LastFetch) {
        if let Some(ended) = last.ended {
            sleep_until(ended + BETWEEN_FETCHES).await;
        }
        let fetched = self.fetch().await;
        match &fetched {
            Err(fault) if !last.has_failed => tracing::warn!("the keys of `server.sign_in` cannot be fetched: {fault}"),
            Ok(_) if last.has_failed => tracing::info!("the keys of `server.sign_in` are fetched again"),
            _ => {}
        }
        *last = LastFetch { ended: Some(Instant::now()), has_failed: fetched.is_err() };
        if let Ok(published) = fetched {
            *self.published.lock() = Some(Arc::new(published));
        }
    }

    async fn fetch(&self) -> Result<Published, Fault> {
        // jsonwebtoken's own list is refused whole for one key of a kind that it does not know.
        #[derive(Deserialize)]
        struct KeySet {
            keys: Vec<serde_json::Value>,
        }
        let metadata: Metadata = self.get(self.discovery.as_str()).await?;
        if !is_same_issuer(&metadata.issuer, &self.issuer) {
            return Err(Fault(format!("the provider says that its issuer is {:.200}", metadata.issuer)));
        }
        let KeySet { keys } = self.get(&metadata.jwks_uri).await?;
        Ok(Published { metadata, keys: keys.into_iter().filter_map(SigningKey::of).collect(), fetched: Instant::now() })
    }

    async fn get<T: DeserializeOwned>(&self, url: &str) -> Result<T, Fault> {
        let request = http::Request::get(url).body(Vec::new()).map_err(|error| Fault(error.to_string()))?;
        let reply = self.call(request).await?;
        if !reply.status().is_success() {
            return Err(Fault(format!("{url:.200} answered {}", reply.status())));
        }
        serde_json::from_slice(reply.body()).map_err(|error| Fault(format!("{url:.200} is not as expected: {error}")))
    }

    /// It follows no redirect.
    pub(super) async fn call(&self, request: http::Request<Vec<u8>>) -> Result<http::Response<Vec<u8>>, Fault> {
        let failed = |error: reqwest::Error| Fault(root_cause(&error));
        let mut request = reqwest::Request::try_from(request).map_err(failed)?;
        if !is_protected(request.url()) {
            return Err(Fault::new("the provider names an endpoint without https"));
        }
        *request.timeout_mut() = Some(CALL_TIME);
        let client = self.upstream.clients.get(request.url(), CALL_TIME).map_err(failed)?;
        let (head, body) = http::Response::from(client.execute(request).await.map_err(failed)?).into_parts();
        let body = Limited::new(body, MAX_REPLY_BYTES).collect().await.map_err(|error| Fault(error.to_string()))?;
        Ok(http::Response::from_parts(head, body.to_bytes().into()))
    }
}

/// People leave out the slash that some providers end with, or add one.
pub(super) fn is_same_issuer(one: &str, other: &str) -> bool {
    one.trim_end_matches('/') == other.trim_end_matches('/')
}

pub(super) fn unreachable_provider() -> ApiError {
    ApiError::unavailable(
        "sign_in_unavailable",
        "The sign-in provider cannot be asked now. The gateway's log says why.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn keys_that_cannot_be_fetched_again_are_trusted_for_five_minutes() {
        let _ = tokio_rustls::rustls::crypto::aws_lc_rs::default_provider().install_default();
        let closed = "http://127.0.0.1:1";
        let metadata = serde_json::from_value(serde_json::json!({"issuer": closed, "jwks_uri": closed})).unwrap();
        let provider = Arc::new(Provider {
            issuer: closed.into(),
            discovery: closed.parse().unwrap(),
            upstream: Arc::new(Upstream::new(Default::default())),
            published: Mutex::new(Some(Arc::new(Published { metadata, keys: Vec::new(), fetched: Instant::now() }))),
            last_fetch: Arc::default(),
            exchanges: Semaphore::new(1),
        });
        tokio::time::sleep(Duration::from_secs(280)).await;
        assert!(provider.published().await.is_ok());
        tokio::time::sleep(Duration::from_secs(21)).await;
        assert_eq!(provider.published().await.err().unwrap().code, "sign_in_unavailable");
    }
}
