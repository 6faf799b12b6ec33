//! Who is asking.

use std::sync::Arc;

use http::HeaderMap;
use tokio::time::Instant;

use pointsman_config::{ApiKey, LeadsTo, ModelName, RouteId};

#[derive(Clone, Default)]
pub struct Caller {
    pub headers: HeaderMap,
    pub key: Option<Arc<ApiKey>>,
    /// The model that one of Azure's paths names. It takes the place of the body's.
    pub deployment: Option<String>,
    pub is_admin: bool,
    /// The route that answers because the key's budget is spent.
    pub diverted_to: Option<RouteId>,
    /// Until when a decision may wait for the encoder. `None` where no client is waiting.
    pub decide_by: Option<Instant>,
}

impl Caller {
    pub fn allows(&self, route: RouteId) -> bool {
        self.key.as_ref().and_then(|key| key.routes.as_ref()).is_none_or(|routes| routes.binary_search(&route).is_ok())
    }

    pub fn may_ask_for(&self, entry: &ModelName) -> bool {
        match entry.leads_to {
            LeadsTo::Backends(_) => !self.is_limited(),
            LeadsTo::Route(route) => self.allows(route),
            LeadsTo::Routing => true,
        }
    }

    /// Whether its key lists the routes that it may use.
    pub fn is_limited(&self) -> bool {
        self.key.as_ref().is_some_and(|key| key.routes.is_some())
    }

    pub fn key_name(&self) -> Option<&str> {
        self.key.as_ref().map(|key| &*key.name)
    }
}
