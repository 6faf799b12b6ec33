//! Allowances in Redis or Valkey, which replicas share.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use redis::{
    Client, Script,
    aio::{ConnectionManager, ConnectionManagerConfig},
};

use pointsman_base::breaker::{Breaker, Policy};
use pointsman_config::pseudonym;
use pointsman_context::{accounts::Payer, telemetry::Metrics};

use super::Costs;

const CALL_TIME: Duration = Duration::from_millis(500);
/// After a failure, requests do not wait for the server for this long.
const PAUSE: Duration = Duration::from_secs(2);
const POLICY: Policy = Policy { failures: 1, first_pause: PAUSE, longest_pause: PAUSE };

pub struct Shared {
    script: Script,
    metrics: Arc<Metrics>,
    server: Mutex<RedisServer>,
}

struct RedisServer {
    url: Option<String>,
    connection: Option<ConnectionManager>,
    breaker: Breaker,
}

impl RedisServer {
    fn at(url: Option<&str>) -> Self {
        Self { url: url.map(String::from), connection: None, breaker: Breaker::new(POLICY) }
    }

    /// While the server is down, one call in each pause tries it.
    fn connection(&mut self) -> Option<ConnectionManager> {
        let url = self.url.as_deref().filter(|_| self.breaker.admits())?;
        if self.connection.is_none() {
            let settings = ConnectionManagerConfig::new().set_number_of_retries(0);
            self.connection = ConnectionManager::new_lazy_with_config(Client::open(url).ok()?, settings).ok();
        }
        self.connection.clone()
    }
}

impl Shared {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self { script: Script::new(include_str!("shared.lua")), metrics, server: Mutex::new(RedisServer::at(None)) }
    }

    pub fn is_set(&self) -> bool {
        self.server.lock().url.is_some()
    }

    pub fn point_at(&self, url: Option<&str>) {
        let mut server = self.server.lock();
        if server.url.as_deref() != url {
            *server = RedisServer::at(url);
        }
    }

    /// `None` if there is no server, or if it is down.
    pub async fn spend(&self, payer: Payer<'_>, costs: Costs, is_forced: bool) -> Option<Costs> {
        let mut connection = self.server.lock().connection()?;
        let mut call = self.script.key(redis_key(payer));
        call.arg(&costs[..]).arg(u8::from(is_forced));
        let reply = tokio::time::timeout(CALL_TIME, call.invoke_async::<(f64, f64)>(&mut connection)).await;
        let mut server = self.server.lock();
        let cause = match reply {
            Ok(Ok(waits)) => {
                if server.breaker.succeeded() {
                    tracing::info!("rate limits are shared again");
                }
                return Some(waits.into());
            }
            Ok(Err(error)) => error.category().to_string(),
            Err(_) => "no answer in time".into(),
        };
        // After a failover the old connection stays open and leads to a replica, or to nothing.
        server.connection = None;
        self.metrics.shared_limits_failures.inc();
        if server.breaker.failed() {
            tracing::warn!(cause, "`server.shared_limits` is down, so each replica counts for itself");
        }
        None
    }
}

/// Redis is not given users' names.
fn redis_key(payer: Payer) -> String {
    match payer {
        Payer::Key(name) => format!("pointsman:limits:{name}"),
        Payer::Team(name) => format!("pointsman:team-limits:{name}"),
        Payer::User { team, name } => format!("pointsman:user-limits:{team}:{}", pseudonym(name.unwrap_or_default())),
    }
}
