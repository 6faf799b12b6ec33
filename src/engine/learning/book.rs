//! The rules for learned examples, which the API and the command line share.

use std::collections::HashSet;

use http::StatusCode;
use serde::Serialize;
use serde_json::json;

use pointsman_base::error::{ApiError, Fault};
use pointsman_config::{Config, did_you_mean};
use pointsman_context::storage::{Author, Learned, Store};
use pointsman_routing::{Guise, Syllabus, shortened};

pub const MAX_EXAMPLES: usize = 20_000;
/// Of a longer text, the two ends are kept. Recordings and the log cut as much, so that one message has one id.
pub const MAX_TEXT_BYTES: usize = 2000;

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
    Ok(Learned::new(&shortened(text, MAX_TEXT_BYTES, config), route, Author::Person))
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
            remove_other_copies(store, &fitting).await?;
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

/// One write, of all or of none.
pub async fn save_all(store: &Store, examples: &[Learned]) -> Result<(), Fault> {
    let stored: HashSet<String> = store.examples.all().await?.into_iter().map(|example| example.id).collect();
    let room = MAX_EXAMPLES.saturating_sub(stored.len());
    let new = examples.iter().filter(|example| !stored.contains(&example.id)).count();
    if new > room {
        return Err(Fault(format!(
            "the store has room for {room} more examples, and these are {new}. Remove some first"
        )));
    }
    if !examples.is_empty() {
        store.examples.put(examples).await?;
    }
    remove_other_copies(store, examples).await
}

/// A person's example replaces a copy of the same message that is masked where it is not, or cut elsewhere.
async fn remove_other_copies(store: &Store, examples: &[Learned]) -> Result<(), Fault> {
    let taught: HashSet<&str> = examples.iter().map(|example| &*example.id).collect();
    let likenesses: HashSet<_> =
        examples.iter().filter(|it| it.source == Author::Person).flat_map(|it| Guise::all_of(&it.text)).collect();
    if likenesses.is_empty() {
        return Ok(());
    }
    let all = store.examples.all().await?;
    let others = all.iter().filter(|row| row.source.is_of_examples() && !taught.contains(&*row.id));
    let is_copy = |row: &&Learned| Guise::all_of(&row.text).iter().any(|it| likenesses.contains(&it.counterpart()));
    let copies: Vec<&str> = others.filter(is_copy).map(|row| &*row.id).collect();
    if !copies.is_empty() {
        store.examples.delete(&copies).await?;
    }
    Ok(())
}

/// Whether there was such an example. One that the teacher wrote leaves a note, so that it is not written again.
pub async fn remove(store: &Store, id: &str) -> Result<bool, Fault> {
    match store.examples.all().await?.into_iter().find(|row| row.id == id && row.source.is_of_examples()) {
        Some(written) if written.source == Author::Teacher => {
            let struck = Learned { id: written.id, ..Learned::new(&written.text, "", Author::Struck) };
            store.examples.put(&[struck]).await.map(|()| true)
        }
        Some(_) => Ok(store.examples.delete(&[id]).await? > 0),
        None => Ok(false),
    }
}

pub fn store_failed(fault: Fault) -> ApiError {
    ApiError::unavailable("store_unavailable", fault.0)
}

/// Newest first, and without what the teacher wrote for routes as they once were.
pub async fn listed(store: &Store, config: &Config, route: Option<&str>) -> Result<Vec<Listed>, Fault> {
    let mut all = store.examples.all().await?;
    let syllabus = Syllabus::of(config);
    all.retain(|row| row.source.is_of_examples() && !syllabus.is_outdated(row));
    all.retain(|example| route.is_none_or(|route| example.route == route));
    all.sort_by_key(|example| -example.created_ms);
    Ok(all.into_iter().map(|example| Listed { in_use: syllabus.route_of(&example).is_some(), example }).collect())
}

/// JSON Lines that `utterances_file` and `examples import` read.
pub fn export(all: &[Listed]) -> String {
    all.iter()
        .map(|Listed { example, .. }| format!("{}\n", json!({"text": example.text, "route": example.route})))
        .collect()
}
