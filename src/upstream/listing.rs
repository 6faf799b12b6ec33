//! The models that a backend says it has.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use moka::{Expiry, future::Cache};
use tokio::time::timeout;

use pointsman_config::{Backend, Credential, Flavor, MAX_MODEL_BYTES};
use pointsman_context::RequestContext;
use pointsman_wire::{Platform, Protocol, listed_models, listing_call};

use super::{
    Upstream,
    transport::{Post, Progress},
};

/// A client's menu waits for this.
const PATIENCE: Duration = Duration::from_secs(3);
const LISTS_LAST: Duration = Duration::from_secs(300);
const FAILURES_LAST: Duration = Duration::from_secs(10);
const MAX_REPLY_SIZE: usize = 16 << 20;
const MAX_MODELS: usize = 5000;
/// Of all the lists together.
const REMEMBERED_MODELS: u64 = 100_000;

/// `None` if the backend gave none.
type List = Option<Arc<[String]>>;

/// By the replica and the credentials, because each key may have other models.
pub struct Listings(Cache<blake3::Hash, List>);

struct ByOutcome;

impl Expiry<blake3::Hash, List> for ByOutcome {
    fn expire_after_create(&self, _: &blake3::Hash, list: &List, _: Instant) -> Option<Duration> {
        Some(if list.is_some() { LISTS_LAST } else { FAILURES_LAST })
    }
}

impl Default for Listings {
    fn default() -> Self {
        let weigh = |_: &blake3::Hash, list: &List| 10 + list.as_ref().map_or(0, |list| list.len() as u32);
        Self(Cache::builder().max_capacity(REMEMBERED_MODELS).weigher(weigh).expire_after(ByOutcome).build())
    }
}

impl Upstream {
    /// Empty for a backend that cannot be asked. A cloud's list is its catalogue, and not what this account may call.
    pub async fn models_of(&self, backend: &Backend, context: &RequestContext) -> Arc<[String]> {
        let protocol = backend.dialect.protocols.first().copied().unwrap_or(Protocol::Chat);
        let is_cloud = backend.dialect.platform != Platform::Direct || backend.flavor == Flavor::Azure;
        let is_up = |position: &usize| self.health.of(&backend.replicas[*position]).is_up();
        let position = (0..backend.replicas.len()).find(is_up).unwrap_or(0);
        let replica = &backend.replicas[position];
        let of_client = context.credentials.get().filter(|own| own.api.is_some_and(|api| backend.dialect.speaks(api)));
        let mut headers = match (&replica.credential, of_client) {
            _ if is_cloud => return Arc::default(),
            (Credential::None, _) => Vec::new(),
            (Credential::Key(key), _) => backend.key_headers(protocol, &key.forms()),
            (Credential::Client, Some(own)) => own.as_sent(),
            (Credential::Client | Credential::Cloud(_), _) => return Arc::default(),
        };
        let mut key = blake3::Hasher::new();
        key.update(&replica.id.to_le_bytes());
        for (_, value) in &headers {
            key.update(value.as_bytes()).update(b"\n");
        }
        headers.push(context.hops.header());
        let asking = async {
            let call = listing_call(protocol);
            let post = Post { call: &call, configured: &backend.headers, headers, needs_new_connection: true };
            let listed = timeout(PATIENCE, self.fetch_list(backend, position, post)).await;
            let listed = listed.unwrap_or_else(|_| Err("it did not answer in time".into()));
            listed
                .inspect_err(|cause| {
                    tracing::warn!(backend = &*backend.name, cause, "a backend's models cannot be listed")
                })
                .ok()
        };
        self.listings.0.get_with(key.finalize(), Box::pin(asking)).await.unwrap_or_default()
    }

    async fn fetch_list(&self, backend: &Backend, position: usize, post: Post<'_>) -> Result<Arc<[String]>, String> {
        let transport = self.transports.to(backend, position);
        let mut response = transport.post(post, &mut Progress::default()).await.map_err(|it| it.cause().to_string())?;
        if !response.status.is_success() {
            return Err(format!("it answered {}", response.status));
        }
        let mut body = Vec::new();
        while let Some(bytes) = response.body.next().await.map_err(|it| it.cause().to_string())? {
            body.extend_from_slice(&bytes);
            if body.len() > MAX_REPLY_SIZE {
                return Err(format!("its list is larger than {} MiB", MAX_REPLY_SIZE >> 20));
            }
        }
        let models = listed_models(&body.into()).ok_or("its reply is no list of models")?;
        Ok(models.filter(|model| model.len() <= MAX_MODEL_BYTES).take(MAX_MODELS).collect())
    }
}
