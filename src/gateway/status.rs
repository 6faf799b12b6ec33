//! The state of the gateway and of all that it depends on, for its operator.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::Gateway;
use crate::upstream::Standing;

#[derive(Serialize)]
pub struct Reload {
    pub time: u64,
    pub error: Option<String>,
}

impl Gateway {
    pub fn status(&self) -> Value {
        let snapshot = self.snapshot();
        let backends = snapshot.config.backends.iter().map(|backend| {
            let replicas = backend.replicas.iter().map(|replica| {
                let health = self.services.upstream.health.of(replica);
                // Only the origin, because a path or a query may hold a key.
                json!({"origin": replica.url.origin().ascii_serialization(), "state": health.standing(), "in_flight": health.load()})
            });
            json!({"name": backend.name, "model": backend.model, "replicas": replicas.collect::<Vec<_>>()})
        });
        let servers = self.services.mcp.status().into_iter();
        let servers =
            servers.map(|(name, connected, tools)| json!({"name": name, "connected": connected, "tools": tools}));
        let knowledge = snapshot.answerer.bases().map(|(name, base)| (name.to_string(), json!(base.status())));
        json!({
            "version": env!("CARGO_PKG_VERSION"),
            "config_version": snapshot.version,
            "last_reload": self.last_reload.load().as_deref(),
            "log_text": snapshot.config.server.log_text,
            "backends": backends.collect::<Vec<_>>(),
            "mcp_servers": servers.collect::<Vec<_>>(),
            "knowledge": knowledge.collect::<Map<_, _>>(),
        })
    }

    /// Sets the gauges that are read off the gateway's state at each scrape.
    pub fn measure(&self) {
        let (gauge, health) = (&self.services.metrics.backend_up, &self.services.upstream.health);
        let snapshot = self.snapshot();
        gauge.reset();
        for backend in &snapshot.config.backends {
            let up = backend.replicas.iter().filter(|replica| health.of(replica).standing() != Standing::Down);
            gauge.with_label_values(&[&*backend.name]).set(up.count() as i64);
        }
    }
}
