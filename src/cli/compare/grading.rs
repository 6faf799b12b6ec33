//! Has a grader score the recorded answers of splits and shadows, and exports the pairs as outcomes.

use std::{collections::BTreeMap, ops::Range, path::Path, sync::Arc};

use futures::{StreamExt, future::try_join_all, stream};
use serde_json::{Map, json};

use pointsman_base::{
    clock::unix_time_ms,
    error::{Fault, counted},
};
use pointsman_config::{Config, Model};
use pointsman_context::{
    storage::{Extent, Feedback, Growing, Recording, Store},
    telemetry::progress,
};
use pointsman_engine::experiments::recording::request_of;
use pointsman_sensitive::with_stand_ins;

use crate::{
    grade::{Examiner, MAX_FAILURES, OutcomesFile},
    output::complain,
};

const AT_ONCE: usize = 4;

fn answers_in(row: &Recording) -> BTreeMap<String, String> {
    row.answers.as_deref().and_then(|answers| serde_json::from_str(&with_stand_ins(answers)).ok()).unwrap_or_default()
}

/// The latest requests that have an answer with no score yet. Those of one page of the table are in memory at a time.
pub async fn grade(
    config: &Config,
    store: &Arc<Store>,
    times: &Range<i64>,
    grader: &str,
    most: usize,
) -> Result<(), Fault> {
    let grader = Model::plain(vec![config.backend_named(grader)?.clone()]);
    let known = store.grades.scores("backend").await?;
    let examiner = Examiner::start(config, store)?;
    let is_open = |row: &Recording| {
        answers_in(row).into_keys().any(|it| !known.contains_key(&(Some(it), row.request_id.clone())))
    };
    let bar = progress("grading", most);
    let mut graded = 0;
    let mut failures = Vec::new();
    let grading = async {
        for page in store.recordings.pages(times, usize::MAX).await?.times {
            let rows = store.recordings.page(&page, Extent::Whole).await?;
            let open = rows.iter().filter(|row| is_open(row)).take(most - graded - failures.len());
            let mut scoring = stream::iter(open).map(|row| scores(row, &grader, &examiner)).buffer_unordered(AT_ONCE);
            while let Some(outcome) = scoring.next().await {
                match outcome {
                    Ok(scores) => store.grades.add(&scores.iter().collect::<Vec<_>>()).await.map(|()| graded += 1)?,
                    Err(failure) if graded == 0 && failures.len() + 1 == MAX_FAILURES => return Err(Fault(failure)),
                    Err(failure) => failures.push(failure),
                }
                bar.inc(1);
            }
            if graded + failures.len() == most {
                break;
            }
        }
        store.upkeep.tend(Growing::Grades, None).await
    };
    let outcome = grading.await;
    bar.finish_and_clear();
    examiner.finish().await;
    outcome?;
    match (graded, failures.last()) {
        (0, Some(failure)) => return Err(Fault(failure.clone())),
        (0, None) => complain("No recorded answer lacks a score. Answers are kept only with `ledger.record`."),
        (_, None) => complain(&format!("Scored the answers to {}.", counted(graded, "request"))),
        (_, Some(failure)) => {
            complain(&format!(
                "Scored the answers to {}, and not to {}: {failure}",
                counted(graded, "request"),
                failures.len()
            ));
        }
    }
    Ok(())
}

/// All of a request's answers get a score, or none does.
async fn scores(row: &Recording, grader: &Model, examiner: &Examiner) -> Result<Vec<Feedback>, String> {
    let request = &request_of(row).map_err(|error| error.message)?;
    let each = answers_in(row).into_iter().map(async |(backend, answer)| {
        Ok(Feedback {
            score: examiner.grade(grader, request, None, &answer).await? as f32,
            time_ms: unix_time_ms(),
            request_id: row.request_id.clone(),
            key: row.key.clone(),
            route: Some(row.route.clone()),
            backend: Some(backend),
            features: None,
        })
    });
    try_join_all(each).await
}

/// A text that the file already has is not added again.
pub async fn export(config: &Config, store: &Store, times: &Range<i64>, path: &Path) -> Result<(), Fault> {
    let mut file = OutcomesFile::open(path)?;
    let grades = store.grades.scores("backend").await?;
    let known = file.outcomes(config)?;
    let mut added = 0;
    for page in store.recordings.pages(times, usize::MAX).await?.times {
        for row in store.recordings.page(&page, Extent::Gist).await? {
            let score = |name: Arc<str>| {
                Some((name.to_string(), json!(grades.get(&(Some(name.to_string()), row.request_id.clone()))?)))
            };
            let scores = config.backend_names().into_iter().filter_map(score).collect::<Map<_, _>>();
            let text = row.text.trim();
            let is_known = || {
                known.iter().any(|it| it.text.trim() == text && scores.keys().all(|name| it.score_of(name).is_some()))
            };
            if scores.len() > 1 && !text.is_empty() && !is_known() {
                file.add(&json!({"text": text}), scores)?;
                added += 1;
            }
        }
    }
    complain(&format!("Added {} to {}.", counted(added, "outcome"), path.display()));
    Ok(())
}
