//! The rules for learned examples, which the API and the command line share.

use std::collections::HashSet;

use http::StatusCode;
use serde::Serialize;
use serde_json::json;

use pointsman_base::error::{ApiError, Fault};
use pointsman_config::{Config, did_you_mean};
use pointsman_context::storage::{Learned, Store, Teacher};
use pointsman_routing::shortened;

pub const MAX_EXAMPLES: usize = 20_000;
/// Of a longer text, the two ends are kept.
const MAX_TEXT_BYTES: usize = 4000;

#[derive(Serialize)]
pub struct Listed {
    #[serde(flatten)]
    pub example: Learned,
    /// False while the config has no such route.
    pub in_use: bool,
}

pub fn checked(config: &Config, text: &str, route: &str) -> Result<Learned, ApiError> {
    if text.trim().is_empty() {
        return Err(ApiError::invalid("text", "An example's text cannot be empty."));
    }
    if config.route_named(route).is_none() {
        return Err(ApiError::invalid(
            "route",
            format!("No route has that name. {}", did_you_mean(route, config.route_names())),
        ));
    }
    Ok(Learned::new(&shortened(text, MAX_TEXT_BYTES, config), route, Teacher::Person))
}

/// One write, with an outcome for each example. At the cap, only those that replace another are stored.
pub async fn save(store: &Store, examples: &[Learned]) -> Vec<Result<(), ApiError>> {
    let saving = async {
        let mut fits = vec![true; examples.len()];
        if store.examples.count().await? + examples.len() > MAX_EXAMPLES {
            let mut ids: HashSet<String> = store.examples.all().await?.into_iter().map(|example| example.id).collect();
            fits = examples
                .iter()
                .map(|example| {
                    ids.contains(&example.id) || (ids.len() < MAX_EXAMPLES && ids.insert(example.id.clone()))
                })
                .collect();
        }
        let fitting: Vec<Learned> =
            examples.iter().zip(&fits).filter(|(_, fits)| **fits).map(|(example, _)| example.clone()).collect();
        if !fitting.is_empty() {
            store.examples.put(&fitting).await?;
        }
        Ok(fits)
    };
    let full = || {
        ApiError::new(
            StatusCode::CONFLICT,
            "too_many_examples",
            format!("The store holds the limit of {MAX_EXAMPLES} learned examples. Remove some first."),
        )
    };
    match saving.await {
        Ok(fits) => fits.into_iter().map(|fits| fits.then_some(()).ok_or_else(full)).collect(),
        Err(fault) => vec![Err(store_failed(fault)); examples.len()],
    }
}

pub fn store_failed(fault: Fault) -> ApiError {
    ApiError::unavailable("store_unavailable", fault.0)
}

/// Newest first.
pub async fn listed(store: &Store, config: &Config, route: Option<&str>) -> Result<Vec<Listed>, Fault> {
    let mut all = store.examples.all().await?;
    let names = config.route_names().collect::<HashSet<_>>();
    all.retain(|example| route.is_none_or(|route| example.route == route));
    all.sort_by_key(|example| -example.created_ms);
    Ok(all.into_iter().map(|example| Listed { in_use: names.contains(&*example.route), example }).collect())
}

/// JSON Lines that `utterances_file` reads.
pub fn export(all: &[Listed]) -> String {
    all.iter()
        .map(|Listed { example, .. }| format!("{}\n", json!({"text": example.text, "route": example.route})))
        .collect()
}
