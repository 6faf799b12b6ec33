//! The state of the gateway and of all that it depends on, for its operator.

use serde::Serialize;
use serde_json::{Map, Value, json};

use pointsman_context::storage::{Growing, Trouble};
use pointsman_upstream::Availability;

use super::{Gateway, Snapshot};
use crate::learning::teacher::Standing;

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
                let last_call = health.last_call().or_else(|| self.services.shadows.upstream.health.of(replica).last_call());
                // Only the origin, because a path or a query may hold a key.
                let mut state = json!({"origin": replica.url.origin().ascii_serialization(), "state": health.availability(), "in_flight": health.load(), "last_call": last_call});
                if let Some(key) = replica.pooled {
                    state["api_key"] = key.position.into();
                }
                state
            });
            json!({"name": backend.name, "model": backend.model(), "replicas": replicas.collect::<Vec<_>>()})
        });
        let knowledge = snapshot.answerer.bases().map(|(name, base)| (name.to_string(), json!(base.status())));
        json!({
            "version": env!("CARGO_PKG_VERSION"),
            "config_version": snapshot.version,
            "revision": snapshot.revision.to_string(),
            "last_reload": self.last_reload.load().as_deref(),
            "log_text": snapshot.config.server.log_text,
            "ledger": snapshot.config.ledger.is_on,
            "recording": snapshot.config.ledger.record.is_some(),
            "routes": snapshot.config.route_names().collect::<Vec<_>>(),
            "learned_examples": snapshot.learned.iter().filter(|row| row.source.is_of_examples()).count(),
            "teacher": teacher_in(&snapshot),
            "encoder_warning": snapshot.embedder.as_ref().and_then(|embedder| embedder.encoder.scripts().warning()),
            "store_trouble": self.services.store.upkeep.trouble().map(Trouble::in_words),
            "store_repairs": self.services.store.upkeep.repairs(),
            "backends": backends.collect::<Vec<_>>(),
            "mcp_servers": self.services.mcp.status(),
            "tool_calls": self.services.metrics.tool_outcomes(),
            "knowledge": knowledge.collect::<Map<_, _>>(),
        })
    }

    /// Each route with its action and its first utterances, and the map of them all.
    pub async fn atlas(&self) -> Value {
        const LISTED: usize = 100;
        let snapshot = self.snapshot();
        let drawing = tokio::task::spawn_blocking(move || {
            let config = &snapshot.config;
            let routes = config.routes.iter().enumerate().map(|(id, route)| {
                json!({
                    "name": route.name, "description": route.description, "action": route.summary(),
                    "default": id == config.routing.default, "guard": route.guard, "rules": route.rules.len(),
                    "tools": route.tools().iter().map(|tool| &tool.name).collect::<Vec<_>>(),
                    "utterance_count": route.examples().count(), "utterances": route.examples().take(LISTED).collect::<Vec<_>>(),
                })
            });
            let points = snapshot.scorer.iter().flat_map(|scorer| {
                let route = |example: usize| &config.routes[scorer.examples[example].route].name;
                scorer.map().iter().map(move |point| {
                    json!({"text": scorer.examples[point.example].text, "route": route(point.example), "place": point.place, "rival": point.rival.map(route)})
                })
            });
            json!({"routes": routes.collect::<Vec<_>>(), "map": points.collect::<Vec<_>>()})
        });
        drawing.await.unwrap_or_default()
    }

    /// Sets the gauges that are read off the gateway's state at each scrape.
    pub fn measure(&self) {
        let gauge = &self.services.metrics.backend_up;
        let health = &self.services.upstream.health;
        let snapshot = self.snapshot();
        gauge.reset();
        for backend in &snapshot.config.backends {
            let up = backend.replicas.iter().filter(|replica| health.of(replica).availability() != Availability::Down);
            gauge.with_label_values(&[&*backend.name]).set(up.count() as i64);
        }
        self.measure_store();
    }

    fn measure_store(&self) {
        // Two scrapes at once would each add the same difference.
        static ONE_AT_A_TIME: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
        let _alone = ONE_AT_A_TIME.lock();
        let metrics = &self.services.metrics;
        let upkeep = &self.services.store.upkeep;
        for trouble in Trouble::ALL {
            metrics.store_trouble.with_label_values(&[trouble.name()]).set((upkeep.trouble() == Some(trouble)).into());
        }
        for table in Growing::ALL {
            let holding = upkeep.holding(table);
            metrics.store_bytes.with_label_values(&[table.name()]).set(holding.bytes as i64);
            let causes = [("size", holding.evicted), ("disk_full", holding.shed)];
            for (cause, rows) in
                causes.into_iter().filter(|_| matches!(table, Growing::Recordings | Growing::Responses))
            {
                let counter = metrics.store_evicted.with_label_values(&[table.name(), cause]);
                counter.inc_by(rows - counter.get());
            }
        }
    }
}

fn teacher_in(snapshot: &Snapshot) -> Option<Value> {
    let config = &snapshot.config;
    let teacher = config.routing.teacher.as_ref()?;
    let Standing { written, waiting, refused } = Standing::of(config, &snapshot.learned);
    let names = |routes: Vec<usize>| routes.into_iter().map(|id| &config.routes[id].name).collect::<Vec<_>>();
    let refused = refused.iter().map(|(id, reason)| json!({"route": config.routes[*id].name, "reason": reason}));
    let refused: Vec<Value> = refused.collect();
    Some(
        json!({"backend": teacher.backend().name, "written": names(written), "waiting": names(waiting), "refused": refused}),
    )
}
