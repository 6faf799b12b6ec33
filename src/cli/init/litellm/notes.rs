//! What did not carry over, by line. No note quotes a value, which might be a secret.

use std::collections::BTreeMap;

use super::source::{Item, Spot};

const NO_SUCH_SETTING: &str = "Pointsman has no such setting";

/// Keys, and why they are left out.
const REASONS: &[(&[&str], &str)] = &[
    (
        &["guardrails", "prompt_injection_params"],
        "REQUESTS ARE NOT CHECKED BY THIS. Write it as a guard, in docs/private-data.md",
    ),
    (
        &["database_url", "store_model_in_db"],
        "Keys and models in LiteLLM's database are not read. Add them to `server.api_keys` and `models`",
    ),
    (
        &[
            "max_budget",
            "budget_duration",
            "provider_budget_config",
            "max_end_user_budget",
            "max_user_budget",
            "max_internal_user_budget",
        ],
        "THIS LIMIT DOES NOT APPLY. A budget belongs to a key, for a day or a month",
    ),
    (
        &["rpm", "tpm", "max_parallel_requests"],
        "Limits belong to keys. A backend that answers 429 is set aside for a while",
    ),
    (&["cache", "cache_params"], "Give a route a `cache`"),
    (&["callbacks", "success_callback", "failure_callback"], "Metrics are at /metrics, and traces go by OpenTelemetry"),
    (&["drop_params", "modify_params", "additional_drop_params"], "Not needed: the gateway mends what a model refuses"),
    (
        &["set_verbose", "json_logs", "telemetry", "debug", "turn_off_message_logging"],
        "Not needed: POINTSMAN_LOG sets the log, which holds no text",
    ),
    (&["routing_strategy"], "A group is shared by its weights"),
    (
        &["allowed_fails", "cooldown_time", "retry_after", "retry_policy"],
        "The gateway sets a failing backend aside by its own rules",
    ),
    (
        &["fallbacks"],
        "Only those under `router_settings` or `litellm_settings` carry over. Give the backend a `fallback`",
    ),
    (&["context_window_fallbacks"], "Give the backend a `context_window`, and the larger model as a `fallback`"),
    (&["content_policy_fallbacks"], "A request that is refused for its content goes to no fallback"),
    (
        &["aws_access_key_id", "aws_secret_access_key", "aws_session_token", "aws_profile_name", "aws_role_name"],
        "Bedrock is signed in to by AWS's own variables and files, once for the gateway",
    ),
    (&["vertex_credentials"], "Vertex is signed in to by GOOGLE_APPLICATION_CREDENTIALS"),
    (&["id", "description"], "A label, which changes no request"),
];

#[derive(Default)]
pub struct Notes(Vec<(Spot, String)>);

impl Notes {
    pub fn add(&mut self, spot: &Spot, note: impl Into<String>) {
        self.0.push((spot.clone(), note.into()));
    }

    pub fn unused(&mut self, item: &Item) {
        let known = REASONS.iter().find(|(keys, _)| keys.contains(&&*item.spot.key));
        self.add(&item.spot, known.map_or(NO_SUCH_SETTING, |(_, reason)| reason));
    }

    /// For each key that nothing has taken.
    pub fn rest_of(&mut self, section: Item) {
        if !section.is_map() {
            return self.add(&section.spot, "Expected keys with values");
        }
        for item in section.into_entries().values().filter(|item| !item.json().is_null()) {
            self.unused(item);
        }
    }

    /// In the order of the file. Those that say the same of the same key are one line.
    pub fn lines(mut self) -> Vec<String> {
        self.0.sort();
        self.0.dedup();
        let mut alike = BTreeMap::<_, Vec<usize>>::new();
        for (spot, note) in &self.0 {
            alike.entry((&spot.file, &spot.key, note)).or_default().push(spot.line);
        }
        let mut alike = Vec::from_iter(alike);
        alike.sort_by_key(|((file, ..), lines)| (*file, lines[0]));
        let written = alike.into_iter().map(|((file, key, note), lines)| {
            let lines: Vec<String> = lines.iter().map(usize::to_string).collect();
            format!("{file}:{}: {key}: {note}.", lines.join(",")).replace(char::is_control, " ")
        });
        written.collect()
    }
}
