//! The Prometheus metrics. Label values come from the config or a fixed set, never from a client.

use std::{collections::BTreeMap, time::Duration};

use prometheus::{
    CounterVec, GaugeVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
    Registry, TextEncoder, core::Collector, proto::Metric,
};

use pointsman_base::error::Fault;

use super::{Recent, key_costs::KeyCosts, line_limit::LineLimit};
use crate::accounts::{Account, LedgerQueue, Purpose, Strayed, Whom};

const REQUEST_SECONDS: &[f64] = &[0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0];
const ROUTING_SECONDS: &[f64] = &[0.0001, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0];
const CONFIDENCES: &[f64] = &[0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95];

/// The label for no route, or no backend.
pub(crate) const NONE: &str = "none";

pub struct Metrics {
    registry: Registry,
    pub recent: Recent,
    pub ledger: LedgerQueue,
    pub(crate) strayed: Strayed,
    pub refusal_lines: LineLimit,
    pub learned: IntCounterVec,
    pub(crate) requests: IntCounterVec,
    pub(crate) decisions: IntCounterVec,
    pub(crate) routing_duration: HistogramVec,
    pub(crate) confidence: HistogramVec,
    pub(crate) request_duration: HistogramVec,
    pub(crate) first_token: HistogramVec,
    tokens: IntCounterVec,
    estimated_tokens: IntCounterVec,
    cached_tokens: IntCounterVec,
    pub(crate) response_cache: IntCounterVec,
    pub translations: IntCounterVec,
    pub shadowed: IntCounterVec,
    pub recorded: IntCounterVec,
    pub(crate) in_flight: IntGauge,
    pub upstream_attempts: IntCounterVec,
    pub tool_calls: IntCounterVec,
    cost: CounterVec,
    key_cost: KeyCosts,
    team_cost: CounterVec,
    baseline_cost: CounterVec,
    pub budget_used: GaugeVec,
    pub team_budget_used: GaugeVec,
    pub(crate) knowledge_answers: IntCounterVec,
    pub(crate) tokens_saved: IntCounterVec,
    pub retrieval_duration: HistogramVec,
    pub judge_calls: IntCounterVec,
    judge_duration: HistogramVec,
    judge_tokens: IntCounterVec,
    pub routing_failures: IntCounterVec,
    pub embedded: IntCounter,
    pub encoded: IntCounter,
    pub refusals: IntCounterVec,
    pub backend_up: IntGaugeVec,
    pub store_bytes: IntGaugeVec,
    pub store_evicted: IntCounterVec,
    pub store_trouble: IntGaugeVec,
    pub shared_limits_failures: IntCounter,
    reloads: IntCounterVec,
    last_reload_successful: IntGauge,
}

impl Metrics {
    pub fn new() -> Result<Self, Fault> {
        Self::register().map_err(|error| Fault(format!("cannot set up metrics: {error}")))
    }

    fn register() -> prometheus::Result<Self> {
        let registry = Registry::new();
        #[cfg(target_os = "linux")]
        registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
        let options = |name: &str, help: &str| Opts::new(name, help).namespace("pointsman");
        let counters = |name, help, labels: &[&str]| add(&registry, IntCounterVec::new(options(name, help), labels));
        let amounts = |name, help, labels: &[&str]| add(&registry, CounterVec::new(options(name, help), labels));
        let gauge = |name, help| add(&registry, IntGauge::with_opts(options(name, help)));
        let histograms = |name, help, labels: &[&str], buckets: &[f64]| {
            add(&registry, HistogramVec::new(HistogramOpts::from(options(name, help)).buckets(buckets.into()), labels))
        };
        let by_backend = &["route", "backend"];
        let by_kind = &["route", "backend", "kind"];
        let embedded = options("embedded_texts_total", "Texts embedded because the store did not hold them.");
        let metrics = Self {
            requests: counters("requests_total", "Chat requests, by how they ended.", &["route", "backend", "status"])?,
            decisions: counters(
                "routing_decisions_total",
                "Decisions, by the stage that made them.",
                &["route", "stage"],
            )?,
            routing_duration: histograms("routing_duration_seconds", "Time to decide.", &["stage"], ROUTING_SECONDS)?,
            confidence: histograms("routing_confidence", "Confidence of decisions.", &["route"], CONFIDENCES)?,
            request_duration: histograms(
                "request_duration_seconds",
                "Time to the end of the reply.",
                by_backend,
                REQUEST_SECONDS,
            )?,
            first_token: histograms(
                "time_to_first_token_seconds",
                "Time to a stream's first output.",
                by_backend,
                REQUEST_SECONDS,
            )?,
            tokens: counters("tokens_total", "Tokens, as reported or else estimated.", by_kind)?,
            estimated_tokens: counters("estimated_tokens_total", "The estimated share of tokens_total.", by_kind)?,
            cached_tokens: counters("cached_tokens_total", "Prompt tokens read from or written to a cache.", by_kind)?,
            translations: counters(
                "translations_total",
                "Calls in another protocol than the client's.",
                &["from", "to"],
            )?,
            response_cache: counters(
                "response_cache_total",
                "Requests on routes with a cache.",
                &["route", "outcome"],
            )?,
            shadowed: counters(
                "shadow_requests_total",
                "Requests that were drawn for a shadow.",
                &["route", "outcome"],
            )?,
            recorded: counters("recorded_requests_total", "Requests that were drawn for recording.", &["outcome"])?,
            in_flight: gauge("requests_in_flight", "Chat requests that have not ended.")?,
            upstream_attempts: counters("upstream_attempts_total", "Calls to backends.", &["backend", "outcome"])?,
            tool_calls: counters(
                "tool_calls_total",
                "Calls to tools, by their name in the config.",
                &["tool", "outcome"],
            )?,
            cost: amounts("cost_total", "Tokens times their backend's price.", by_backend)?,
            key_cost: KeyCosts::new(amounts("key_cost_total", "The same, by the client's key.", &["key"])?),
            team_cost: amounts("team_cost_total", "The same, by team.", &["team"])?,
            baseline_cost: amounts("baseline_cost_total", "What the baseline backend would have cost.", &["route"])?,
            budget_used: add(
                &registry,
                GaugeVec::new(options("budget_used_ratio", "The share of its budget that a key has spent."), &["key"]),
            )?,
            team_budget_used: add(
                &registry,
                GaugeVec::new(options("team_budget_used_ratio", "The same for a team."), &["team"]),
            )?,
            ledger: LedgerQueue::new(add(
                &registry,
                IntCounter::with_opts(options("ledger_dropped_total", "Rows that the store was too slow to take.")),
            )?),
            strayed: Strayed::default(),
            knowledge_answers: counters("knowledge_answers_total", "Answers from documents.", &["route", "path"])?,
            tokens_saved: counters(
                "knowledge_tokens_saved_total",
                "Estimated tokens that whole documents would have added.",
                &["route"],
            )?,
            retrieval_duration: histograms(
                "retrieval_duration_seconds",
                "Time to find passages.",
                &["route"],
                ROUTING_SECONDS,
            )?,
            judge_calls: counters("judge_calls_total", "Requests put to the judge.", &["outcome"])?,
            judge_duration: histograms("judge_duration_seconds", "Time that the judge took.", &[], REQUEST_SECONDS)?,
            judge_tokens: counters("judge_tokens_total", "The judge's share of tokens_total.", &["kind"])?,
            routing_failures: counters("routing_failures_total", "Decisions in which a part failed.", &["part"])?,
            embedded: add(&registry, IntCounter::with_opts(embedded))?,
            refusals: counters(
                "refusals_total",
                "Connections and requests that were turned away before routing.",
                &["reason"],
            )?,
            backend_up: add(
                &registry,
                IntGaugeVec::new(options("backend_replicas_up", "Replicas that are not set aside."), &["backend"]),
            )?,
            store_bytes: add(
                &registry,
                IntGaugeVec::new(options("store_bytes", "The size of a table's files."), &["table"]),
            )?,
            store_evicted: counters("store_evicted_total", "Rows removed before their time.", &["table", "cause"])?,
            store_trouble: add(
                &registry,
                IntGaugeVec::new(options("store_trouble", "1 if the store has lately refused a write."), &["cause"]),
            )?,
            shared_limits_failures: add(
                &registry,
                IntCounter::with_opts(options("shared_limits_failures_total", "Failed calls to Redis.")),
            )?,
            recent: Recent::default(),
            refusal_lines: LineLimit::default(),
            learned: counters("learned_examples_total", "Examples that were offered.", &["source", "outcome"])?,
            encoded: add(
                &registry,
                IntCounter::with_opts(options(
                    "encoded_requests_total",
                    "Texts of requests that routing sent through the encoder.",
                )),
            )?,
            reloads: counters("config_reloads_total", "Reloads of the config.", &["outcome"])?,
            last_reload_successful: gauge(
                "config_last_reload_successful",
                "1 if the config on disk is the one in use.",
            )?,
            registry,
        };
        // A series must exist at zero for `increase()` to see its first step.
        metrics.reloads.with_label_values(&["ok"]);
        metrics.reloads.with_label_values(&["error"]);
        metrics.routing_failures.with_label_values(&["encoder"]);
        metrics.routing_failures.with_label_values(&["judge"]);
        metrics.last_reload_successful.set(1);
        Ok(metrics)
    }

    pub fn reloaded(&self, successful: bool) {
        self.last_reload_successful.set(successful.into());
        self.reloads.with_label_values(&[if successful { "ok" } else { "error" }]).inc();
    }

    pub fn judged(&self, took: Duration) {
        self.judge_duration.with_label_values::<&str>(&[]).observe(took.as_secs_f64());
    }

    pub(crate) fn count_tokens(&self, route: &str, account: &Account) {
        let backend = &*account.backend.name;
        let usage = account.usage;
        if let Some(cost) = account.cost.filter(|_| usage.total() > 0 || account.units.is_some()) {
            self.cost.with_label_values(&[route, backend]).inc_by(cost);
        }
        if usage.total() == 0 {
            return;
        }
        for (kind, tokens) in [("prompt", usage.prompt), ("completion", usage.completion)] {
            self.tokens.with_label_values(&[route, backend, kind]).inc_by(tokens);
            if account.is_estimated {
                self.estimated_tokens.with_label_values(&[route, backend, kind]).inc_by(tokens);
            }
            if account.purpose == Purpose::Judge {
                self.judge_tokens.with_label_values(&[kind]).inc_by(tokens);
            }
        }
        for (kind, tokens) in [("read", usage.cache_read), ("written", usage.cache_written)] {
            if tokens > 0 {
                self.cached_tokens.with_label_values(&[route, backend, kind]).inc_by(tokens);
            }
        }
    }

    pub(crate) fn count_costs(&self, whom: &Whom, route: &str, cost: Option<f64>, baseline_cost: Option<f64>) {
        if let Some((key, cost)) = whom.key.as_ref().zip(cost) {
            self.key_cost.add(key, cost);
        }
        if let Some((team, cost)) = whom.team.as_deref().zip(cost) {
            self.team_cost.with_label_values(&[team]).inc_by(cost);
        }
        if let Some(cost) = baseline_cost {
            self.baseline_cost.with_label_values(&[route]).inc_by(cost);
        }
    }

    /// How each tool's calls have ended so far.
    pub fn tool_outcomes(&self) -> BTreeMap<String, BTreeMap<String, u64>> {
        let mut tools: BTreeMap<String, BTreeMap<String, u64>> = BTreeMap::new();
        for series in self.tool_calls.collect().iter().flat_map(|family| family.get_metric()) {
            let label = |name| {
                series
                    .get_label()
                    .iter()
                    .find(|label| label.name() == name)
                    .map_or("", |label| label.value())
                    .to_string()
            };
            tools.entry(label("tool")).or_default().insert(label("outcome"), series.get_counter().get_value() as u64);
        }
        tools
    }

    pub fn decisions_so_far(&self) -> u64 {
        let families = self.decisions.collect();
        families.iter().flat_map(|family| family.get_metric()).map(|it| it.get_counter().get_value() as u64).sum()
    }

    /// The series by key and by team say who the clients are and what each spends, so not everyone is shown them.
    pub fn render(&self, shows_keys: bool) -> String {
        let mut families = self.registry.gather();
        let is_by_key = |series: &Metric| series.get_label().iter().any(|label| matches!(label.name(), "key" | "team"));
        families.retain(|family| shows_keys || !family.get_metric().iter().any(is_by_key));
        TextEncoder::new().encode_to_string(&families).unwrap_or_default()
    }
}

fn add<T: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<T>) -> prometheus::Result<T> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}
