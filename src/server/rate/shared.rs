//! Allowances in Redis or Valkey, which replicas share.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use redis::{
    Client, Script,
    aio::{ConnectionManager, ConnectionManagerConfig},
};

use super::Costs;
use crate::telemetry::Metrics;

const CALL_TIME: Duration = Duration::from_millis(500);
/// After a failure, requests do not wait for the server for this long.
const PAUSE: Duration = Duration::from_secs(2);

pub struct Shared {
    script: Script,
    metrics: Arc<Metrics>,
    link: Mutex<Link>,
}

#[derive(Default)]
struct Link {
    url: Option<String>,
    connection: Option<ConnectionManager>,
    paused_until: Option<Instant>,
}

impl Shared {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self { script: Script::new(include_str!("shared.lua")), metrics, link: Mutex::default() }
    }

    pub fn point_at(&self, url: Option<&str>) {
        let mut link = self.link();
        if link.url.as_deref() != url {
            let settings = ConnectionManagerConfig::new().set_number_of_retries(0);
            let connection =
                url.and_then(|url| ConnectionManager::new_lazy_with_config(Client::open(url).ok()?, settings).ok());
            *link = Link { url: url.map(String::from), connection, paused_until: None };
        }
    }

    /// `None` if there is no server, or if it is down.
    pub async fn spend(&self, name: &str, costs: Costs, is_forced: bool) -> Option<Costs> {
        let mut connection = self.connection()?;
        let mut call = self.script.key(format!("pointsman:limits:{name}"));
        call.arg(&costs[..]).arg(u8::from(is_forced));
        let reply = tokio::time::timeout(CALL_TIME, call.invoke_async::<(f64, f64)>(&mut connection)).await;
        let reply = reply
            .map_err(|_| "no answer in time".to_string())
            .and_then(|reply| reply.map_err(|error| error.category().into()));
        let was_down =
            std::mem::replace(&mut self.link().paused_until, reply.is_err().then(|| Instant::now() + PAUSE)).is_some();
        match &reply {
            Ok(_) if was_down => tracing::info!("rate limits are shared again"),
            Err(cause) if !was_down => {
                tracing::warn!(cause, "`server.shared_limits` is down, so each replica counts for itself")
            }
            _ => {}
        }
        reply.inspect_err(|_| self.metrics.shared_limits_failures.inc()).ok().map(Costs::from)
    }

    /// While the server is down, one call in each pause tries it.
    fn connection(&self) -> Option<ConnectionManager> {
        let mut link = self.link();
        match &mut link.paused_until {
            Some(until) if Instant::now() < *until => return None,
            Some(until) => *until = Instant::now() + PAUSE,
            None => {}
        }
        link.connection.clone()
    }

    fn link(&self) -> MutexGuard<'_, Link> {
        self.link.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
