//! Who is asking.

use std::sync::Arc;

use http::HeaderMap;
use tokio::time::Instant;

use pointsman_config::{ApiKey, LeadsTo, ModelName, RouteId, pseudonym};
use pointsman_context::{accounts::Whom, storage::OWNER_BREAK};

#[derive(Clone, Default)]
pub struct Caller {
    pub headers: HeaderMap,
    pub key: Option<Arc<ApiKey>>,
    /// The end user: the key's own, or else whom a header or the body names.
    pub user: Option<Arc<str>>,
    /// The model that one of Azure's paths names. It takes the place of the body's.
    pub deployment: Option<String>,
    pub is_admin: bool,
    /// The route that answers because a budget is spent.
    pub diverted_to: Option<RouteId>,
    /// Until when a decision may wait for the encoder. `None` where no client is waiting.
    pub decide_by: Option<Instant>,
}

impl Caller {
    pub fn allows(&self, route: RouteId) -> bool {
        self.key.as_ref().is_none_or(|key| key.allows(route))
    }

    pub fn may_ask_for(&self, entry: &ModelName) -> bool {
        match entry.leads_to {
            LeadsTo::Backends(_) => !self.is_limited(),
            LeadsTo::Route(route) => self.allows(route),
            LeadsTo::Routing => true,
        }
    }

    /// Whether its key or its team lists the routes that it may use.
    pub fn is_limited(&self) -> bool {
        self.key.as_ref().is_some_and(|key| key.routes.is_some())
    }

    pub fn key_name(&self) -> Option<&str> {
        self.key.as_ref().map(|key| &*key.name)
    }

    pub fn team_name(&self) -> Option<&str> {
        self.key.as_ref()?.team.as_ref().map(|team| &*team.name)
    }

    pub fn whom(&self) -> Whom {
        let key = self.key.as_deref();
        Whom {
            key: key.map(|key| key.name.clone()),
            team: key.and_then(|key| Some(key.team.as_ref()?.name.clone())),
            user: self.user.clone(),
        }
    }

    /// Whose its stored responses and cached answers are. Those who sign in share a key's name, and none of these.
    pub fn owner(&self) -> Option<Arc<str>> {
        let key = self.key.as_ref()?;
        Some(match key.user.as_ref().filter(|_| key.is_signed_in()) {
            Some(user) => format!("{}{OWNER_BREAK}{}", key.name, pseudonym(user)).into(),
            None => key.name.clone(),
        })
    }
}
