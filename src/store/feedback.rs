//! The `feedback` and `grades` tables: clients' and graders' scores for answers. The latest for an answer counts.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{BinaryArray, Float32Array, Int64Array, StringArray},
    datatypes::{Float32Type, Int64Type},
};
use async_trait::async_trait;
use lance::Dataset;
use lancedb::expr::col;

use pointsman_base::error::Fault;
use pointsman_context::storage::{Feedback, RequestName, ScoreTable, short_hash};

use super::{
    cells::{Cells, Columns, batch_of, each_row, schema_of},
    failed,
    journal::{ByAge, Ground, Holds, Journal, Note, PerFile, Scan, Span},
    retry::retry_if_pruned,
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

pub struct FeedbackTable {
    pub journal: Journal,
    spans: PerFile<Span>,
}

impl FeedbackTable {
    pub(super) fn of_clients(ground: &Arc<Ground>) -> Self {
        let Self { journal, spans } = Self::new(ground, TABLE);
        Self { journal: journal.with_inbox(), spans }
    }

    pub(super) fn new(ground: &Arc<Ground>, table: &'static str) -> Self {
        Self {
            journal: Journal::new(ground, table, schema_of(columns(&[])), Holds::Figures),
            spans: PerFile::default(),
        }
    }

    pub(super) fn expiry(&self) -> ByAge<'_> {
        ByAge { journal: &self.journal, spans: &self.spans }
    }

    async fn all(&self) -> lancedb::Result<Scores> {
        let notes = self.journal.notes().await?;
        Ok(Scores { notes, version: self.journal.latest().await? })
    }
}

/// The table and its inbox at one moment.
struct Scores {
    notes: Vec<Arc<Note>>,
    version: Option<Dataset>,
}

impl Scores {
    /// It changes when a score is added, and is zero while there are none.
    fn mark(&self) -> u64 {
        let notes = self.notes.iter().map(|note| short_hash(&[note.path.as_ref()]));
        notes.fold(self.version.as_ref().map_or(0, |version| version.manifest.version), u64::wrapping_add)
    }

    /// Visits the rows in which the column `filled` is set. They have at least these columns.
    async fn visit(
        &self,
        columns: &[&str],
        filled: &str,
        mut visit: impl FnMut(Cells) -> lancedb::Result<()>,
    ) -> lancedb::Result<()> {
        if let Some(version) = &self.version {
            let scan = Scan { columns, filter: Some(col(filled).is_not_null()), fragments: version.fragments() };
            scan.run(version, |batch| each_row(batch).try_for_each(&mut visit)).await?;
        }
        for rows in self.notes.iter().filter_map(|note| note.rows.as_ref()) {
            let is_filled = |row: &usize| rows.column_by_name(filled).is_some_and(|cells| cells.is_valid(*row));
            (0..rows.num_rows()).filter(is_filled).try_for_each(|row| visit(Cells::at(rows, row)))?;
        }
        Ok(())
    }
}

#[async_trait]
impl ScoreTable for FeedbackTable {
    async fn add(&self, rows: &[&Feedback]) -> Result<(), Fault> {
        Box::pin(async { self.journal.append(batch_of(columns(rows))?).await }).await.map_err(failed("write to"))
    }

    async fn lessons_after(&self, known: u64, most: usize) -> Result<Option<(u64, Vec<Feedback>)>, Fault> {
        let reading = |_| async {
            let scores = self.all().await?;
            if [0, known].contains(&scores.mark()) {
                return Ok(None);
            }
            let mut groups = HashMap::<_, Vec<Feedback>>::new();
            let columns = [&OF_REQUEST[..], &["score"]].concat();
            let visiting = scores.visit(&columns, "features", |cells| {
                let row = row_of(cells, cells.number::<Float32Type>("score")?)?;
                let rows = groups.entry((row.route.clone(), row.backend.clone())).or_default();
                rows.push(row);
                if rows.len() > 2 * most {
                    keep_latest(rows, most);
                }
                Ok(())
            });
            visiting.await?;
            for rows in groups.values_mut() {
                keep_latest(rows, most);
            }
            Ok(Some((scores.mark(), groups.into_values().flatten().collect())))
        };
        retry_if_pruned(reading).await.map_err(failed("read"))
    }

    async fn scores(&self, whose: &str) -> Result<HashMap<RequestName, f32>, Fault> {
        let reading = |_| async {
            let mut rows = Vec::new();
            let scores = self.all().await?;
            let columns = ["time_ms", whose, "request_id", "score"];
            let visiting = scores.visit(&columns, "score", |cells| {
                let name = (cells.owned(whose)?, cells.string("request_id")?);
                rows.push((cells.number::<Int64Type>("time_ms")?, name, cells.number::<Float32Type>("score")?));
                Ok(())
            });
            visiting.await.map(|()| rows)
        };
        let mut rows = retry_if_pruned(reading).await.map_err(failed("read"))?;
        rows.sort_by_key(|(time, ..)| *time);
        Ok(rows.into_iter().map(|(_, name, score)| (name, score)).collect())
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
