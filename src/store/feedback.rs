//! The `feedback` and `grades` tables: clients' and graders' scores for answers. The latest for an answer counts.

use std::{collections::HashMap, sync::Arc, time::Duration};

use arrow::{
    array::{BinaryArray, Float32Array, Int64Array, StringArray},
    datatypes::{Float32Type, Int64Type},
};
use async_trait::async_trait;
use lancedb::{Connection, expr::col};

use pointsman_base::error::Fault;
use pointsman_context::storage::{Feedback, RequestName, ScoreTable};

use super::{
    cells::{Cells, Columns, batch_of, each_row, schema_of},
    failed,
    journal::{Journal, Scan},
};

pub(super) const TABLE: &str = "feedback";
pub(super) const GRADES: &str = "grades";
/// What the ledger's row of the request gives.
pub(super) const OF_REQUEST: [&str; 6] = ["time_ms", "request_id", "key", "route", "backend", "features"];

/// The cells are those of `OF_REQUEST`.
pub(super) fn row_of(cells: Cells, score: f32) -> lancedb::Result<Feedback> {
    Ok(Feedback {
        time_ms: cells.number::<Int64Type>("time_ms")?,
        request_id: cells.string("request_id")?,
        key: cells.owned("key")?,
        route: cells.owned("route")?,
        backend: cells.owned("backend")?,
        features: cells.bytes("features")?,
        score,
    })
}

fn columns(rows: &[&Feedback]) -> Columns {
    let text =
        |cell: fn(&Feedback) -> Option<&str>| Arc::new(rows.iter().map(|row| cell(row)).collect::<StringArray>());
    vec![
        ("time_ms", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.time_ms)))),
        ("request_id", text(|row| Some(&row.request_id))),
        ("key", text(|row| row.key.as_deref())),
        ("route", text(|row| row.route.as_deref())),
        ("backend", text(|row| row.backend.as_deref())),
        ("features", Arc::new(rows.iter().map(|row| row.features.as_deref()).collect::<BinaryArray>())),
        ("score", Arc::new(Float32Array::from_iter_values(rows.iter().map(|row| row.score)))),
    ]
}

pub struct FeedbackTable(Journal);

impl FeedbackTable {
    pub(super) fn new(database: &Connection, table: &'static str) -> Self {
        Self(Journal::new(database, table, schema_of(columns(&[]))))
    }
}

#[async_trait]
impl ScoreTable for FeedbackTable {
    async fn add(&self, rows: &[&Feedback]) -> Result<(), Fault> {
        Box::pin(async { self.0.append(batch_of(columns(rows))?).await }).await.map_err(failed("write to"))
    }

    async fn lessons_after(&self, known: u64, most: usize) -> Result<Option<(u64, Vec<Feedback>)>, Fault> {
        let reading = async {
            let Some(latest) = self.0.latest().await?.filter(|it| it.manifest.version != known) else {
                return Ok(None);
            };
            let columns = [&OF_REQUEST[..], &["score"]].concat();
            let mut groups = HashMap::<_, Vec<Feedback>>::new();
            let scan =
                Scan { columns: &columns, filter: Some(col("features").is_not_null()), fragments: latest.fragments() };
            let scanning = scan.run(&latest, |batch| {
                for cells in each_row(batch) {
                    let row = row_of(cells, cells.number::<Float32Type>("score")?)?;
                    groups.entry((row.route.clone(), row.backend.clone())).or_default().push(row);
                }
                for rows in groups.values_mut().filter(|rows| rows.len() > 2 * most) {
                    keep_latest(rows, most);
                }
                Ok(())
            });
            scanning.await?;
            for rows in groups.values_mut() {
                keep_latest(rows, most);
            }
            Ok(Some((latest.manifest.version, groups.into_values().flatten().collect())))
        };
        reading.await.map_err(failed("read"))
    }

    async fn scores(&self, whose: &str) -> Result<HashMap<RequestName, f32>, Fault> {
        let read = |cells: Cells| {
            let name = (cells.owned(whose)?, cells.string("request_id")?);
            Ok((cells.number::<Int64Type>("time_ms")?, name, cells.number::<Float32Type>("score")?))
        };
        let columns = ["time_ms", whose, "request_id", "score"];
        let mut rows = self.0.find(&columns, col("score").is_not_null(), read).await.map_err(failed("read"))?;
        rows.sort_by_key(|(time, ..)| *time);
        Ok(rows.into_iter().map(|(_, name, score)| (name, score)).collect())
    }

    async fn tidy(&self) -> Result<(), Fault> {
        self.0.tidy().await.map_err(failed("tidy"))
    }

    async fn prune(&self, keep: Duration) -> Result<(), Fault> {
        self.0.prune(keep).await.map_err(failed("tidy"))
    }
}

/// The keys share the room evenly, so that none can push out the others' scores.
fn keep_latest(rows: &mut Vec<Feedback>, most: usize) {
    rows.sort_by_key(|row| row.time_ms);
    let mut seen = std::collections::HashSet::new();
    let latest = rows.drain(..).rev().filter(|row| seen.insert((row.key.clone(), row.request_id.clone())));
    let mut counts = HashMap::<Option<String>, usize>::new();
    let ranked = latest.map(|row| (*counts.entry(row.key.clone()).and_modify(|count| *count += 1).or_default(), row));
    let mut ranked: Vec<(usize, Feedback)> = ranked.collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    *rows = ranked.into_iter().take(most).map(|(_, row)| row).rev().collect();
}
