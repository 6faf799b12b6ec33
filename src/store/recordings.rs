//! The `recordings` table: clients' requests with private data masked, and where each went.

use std::{ops::Range, sync::Arc};

use arrow::{
    array::{BinaryArray, BooleanArray, Float64Array, Int64Array, StringArray, UInt16Array, UInt64Array},
    datatypes::{Float64Type, Int64Type, UInt16Type, UInt64Type},
};
use async_trait::async_trait;
use lancedb::expr::{DfExpr, col, lit};

use pointsman_base::{clock::unix_time_ms, error::Fault};
use pointsman_context::storage::{Extent, Pages, Recording, RecordingTable, Retention};
use pointsman_wire::{ClientApi, Usage};

use super::{
    cells::{Cells, Columns, batch_of, each_row, schema_of},
    conversation::{Said, Turn},
    failed,
    filters::{is_among, is_one_of},
    journal::{Doomed, Expiry, Ground, Holds, Journal, Scan},
};

pub(super) const TABLE: &str = "recordings";
/// What is read at once.
const PAGE_BYTES: u64 = 16 << 20;
/// What a row takes besides its texts.
const ROW_BYTES: usize = 400;
const BULKY: [&str; 4] = ["headers", "body", "answers", "vectors"];

pub struct Recordings {
    pub journal: Journal,
}

impl Recordings {
    pub(super) fn new(ground: &Arc<Ground>) -> Self {
        let journal = Journal::new(ground, TABLE, schema_of(columns(&[])), Holds::Texts);
        Self { journal: journal.with_handover(&["key", "request_id", "time_ms"]) }
    }

    /// The requests of these conversations, as far as `forget` must know them.
    pub(super) async fn turns(&self, filter: DfExpr) -> Result<Vec<Turn>, Fault> {
        let read = |cells: Cells| {
            let api = ClientApi::named(&cells.string("api")?).unwrap_or_default();
            let said = Said::in_request(api, cells.text("body")?.unwrap_or_default());
            Ok(Turn::recorded(cells.string("request_id")?, cells.number::<Int64Type>("time_ms")?, said))
        };
        self.journal.find(&["request_id", "time_ms", "api", "body"], filter, read).await.map_err(failed("read"))
    }

    pub(super) async fn find(&self, filter: DfExpr, extent: Extent) -> Result<Vec<Recording>, Fault> {
        let names = columns(&[]).into_iter().map(|(name, _)| name);
        let names: Vec<_> = names.filter(|name| extent == Extent::Whole || !BULKY.contains(name)).collect();
        let mut rows =
            self.journal.find(&names, filter, |cells| row_of(cells, extent)).await.map_err(failed("read"))?;
        rows.sort_by_key(|row| -row.time_ms);
        Ok(rows)
    }

    /// Each row's time and size, the newest first.
    async fn sizes(&self, filter: DfExpr) -> Result<Vec<(i64, u64)>, Fault> {
        let read = |cells: Cells| Ok((cells.number::<Int64Type>("time_ms")?, cells.number::<UInt64Type>("bytes")?));
        let mut sizes = self.journal.find(&["time_ms", "bytes"], filter, read).await.map_err(failed("read"))?;
        sizes.sort_unstable_by_key(|(time, _)| -time);
        Ok(sizes)
    }

    /// All the rows of a write are stored, or none.
    async fn has(&self, row: &Recording) -> Result<bool, Fault> {
        let filter = col("request_id").eq(lit(row.request_id.as_str())).and(col("time_ms").eq(lit(row.time_ms)));
        Ok(!self.sizes(filter).await?.is_empty())
    }
}

/// Each row has its own time to go too, so that it goes even with recording off.
#[async_trait]
impl Expiry for Recordings {
    async fn doomed(&self, limits: Option<Retention>) -> lancedb::Result<Option<Doomed>> {
        let Some(latest) = self.journal.latest().await? else { return Ok(None) };
        let now = unix_time_ms();
        let oldest_kept = limits.map_or(0, |limits| now - limits.keep.as_millis() as i64);
        let mut doomed = Doomed::none_of(latest.clone());
        let mut young = Vec::new();
        let columns = &["time_ms", "expires_ms", "bytes", "_rowaddr"];
        let scanning = Scan { columns, filter: None, fragments: latest.fragments() }.run(&latest, |batch| {
            for cells in each_row(batch) {
                let time = cells.number::<Int64Type>("time_ms")?;
                let address = cells.number::<UInt64Type>("_rowaddr")?;
                match time < oldest_kept || cells.number::<Int64Type>("expires_ms")? <= now {
                    true => doomed.add(address),
                    false => young.push((time, address, cells.number::<UInt64Type>("bytes")?)),
                }
            }
            Ok(())
        });
        scanning.await?;
        young.sort_unstable();
        let mut total = 0;
        for (_, address, bytes) in young.into_iter().rev() {
            total += bytes;
            if limits.is_some_and(|limits| total > limits.size as u64) {
                doomed.add(address);
                doomed.early += 1;
            }
        }
        Ok(Some(doomed))
    }
}

#[async_trait]
impl RecordingTable for Recordings {
    async fn add(&self, rows: &[&Recording], was_tried: bool) -> Result<(), Fault> {
        for part in self.journal.in_parts(rows, |row| size_of(row)) {
            if !was_tried || !self.has(part[0]).await? {
                let appending = async { self.journal.append(batch_of(columns(part))?).await };
                Box::pin(appending).await.map_err(failed("write to"))?;
            }
        }
        Ok(())
    }

    async fn hand_over(&self, rows: &[&Recording]) -> Result<(), Fault> {
        for part in self.journal.in_parts(rows, |row| size_of(row)) {
            let leaving = async { self.journal.hand_over(&batch_of(columns(part))?).await };
            leaving.await.map_err(failed("write to"))?;
        }
        Ok(())
    }

    async fn pages(&self, times: &Range<i64>, most: usize) -> Result<Pages, Fault> {
        let mut pages = Pages { times: Vec::new(), rows: 0 };
        let mut bytes = 0;
        for instant in self.sizes(is_kept().and(is_among(times))).await?.chunk_by(|a, b| a.0 == b.0) {
            let time = instant[0].0;
            match pages.times.last_mut() {
                _ if pages.rows >= most => break,
                Some(page) if bytes < PAGE_BYTES => page.start = time,
                _ => {
                    pages.times.push(time..time + 1);
                    bytes = 0;
                }
            }
            bytes += instant.iter().map(|(_, size)| size).sum::<u64>();
            pages.rows += instant.len();
        }
        Ok(pages)
    }

    async fn page(&self, times: &Range<i64>, extent: Extent) -> Result<Vec<Recording>, Fault> {
        self.find(is_kept().and(is_among(times)), extent).await
    }

    async fn with_ids(&self, ids: &[String], extent: Extent) -> Result<Vec<Recording>, Fault> {
        self.find(is_kept().and(is_one_of("request_id", ids)), extent).await
    }
}

fn size_of(row: &Recording) -> usize {
    let answers = row.answers.as_ref().map_or(0, String::len);
    ROW_BYTES + row.text.len() + row.headers.len() + row.body.len() + answers + row.vectors.len()
}

fn is_kept() -> DfExpr {
    col("expires_ms").gt(lit(unix_time_ms()))
}

fn columns(rows: &[&Recording]) -> Columns {
    let text = |cell: fn(&Recording) -> Option<&str>| Arc::new(rows.iter().copied().map(cell).collect::<StringArray>());
    let flag =
        |cell: fn(&Recording) -> bool| Arc::new(rows.iter().map(|row| Some(cell(row))).collect::<BooleanArray>());
    let count = |cell: fn(&Recording) -> u64| Arc::new(UInt64Array::from_iter_values(rows.iter().copied().map(cell)));
    let signed = |cell: fn(&Recording) -> Option<i64>| Arc::new(rows.iter().copied().map(cell).collect::<Int64Array>());
    let real = |cell: fn(&Recording) -> Option<f64>| Arc::new(rows.iter().copied().map(cell).collect::<Float64Array>());
    vec![
        ("time_ms", signed(|row| Some(row.time_ms))),
        ("expires_ms", signed(|row| Some(row.expires_ms))),
        ("request_id", text(|row| Some(&row.request_id))),
        ("key", text(|row| row.key.as_deref())),
        ("api", text(|row| Some(&row.api))),
        ("conversation", signed(|row| row.conversation)),
        ("lot", Arc::new(UInt16Array::from_iter_values(rows.iter().map(|row| row.lot)))),
        ("diverted", flag(|row| row.is_diverted)),
        ("has_history", flag(|row| row.has_history)),
        ("route", text(|row| Some(&row.route))),
        ("stage", text(|row| Some(&row.stage))),
        ("confidence", real(|row| Some(row.confidence))),
        ("reason", text(|row| Some(&row.reason))),
        ("backend", text(|row| row.backend.as_deref())),
        ("prompt_tokens", count(|row| row.usage.prompt)),
        ("completion_tokens", count(|row| row.usage.completion)),
        ("cached_tokens", count(|row| row.usage.cache_read)),
        ("cache_write_tokens", count(|row| row.usage.cache_written)),
        ("cost", real(|row| row.cost)),
        ("bytes", count(|row| size_of(row) as u64)),
        ("text", text(|row| Some(&row.text))),
        ("headers", text(|row| Some(&row.headers))),
        ("body", text(|row| Some(&row.body))),
        ("answers", text(|row| row.answers.as_deref())),
        ("vectors", Arc::new(BinaryArray::from_iter_values(rows.iter().map(|row| &row.vectors)))),
        ("team", text(|row| row.team.as_deref())),
        ("user", text(|row| row.user.as_deref())),
    ]
}

fn row_of(cells: Cells, extent: Extent) -> lancedb::Result<Recording> {
    let bulky = |name| if extent == Extent::Whole { cells.owned(name) } else { Ok(None) };
    let tokens = |name| cells.number::<UInt64Type>(name);
    Ok(Recording {
        time_ms: cells.number::<Int64Type>("time_ms")?,
        expires_ms: cells.number::<Int64Type>("expires_ms")?,
        request_id: cells.string("request_id")?,
        key: cells.owned("key")?,
        team: cells.later("team")?,
        user: cells.later("user")?,
        api: cells.string("api")?,
        conversation: cells.optional::<Int64Type>("conversation")?,
        lot: cells.number::<UInt16Type>("lot")?,
        is_diverted: cells.flag("diverted")?,
        has_history: cells.flag("has_history")?,
        route: cells.string("route")?,
        stage: cells.string("stage")?,
        confidence: cells.number::<Float64Type>("confidence")?,
        reason: cells.string("reason")?,
        backend: cells.owned("backend")?,
        usage: Usage {
            prompt: tokens("prompt_tokens")?,
            completion: tokens("completion_tokens")?,
            cache_read: tokens("cached_tokens")?,
            cache_written: tokens("cache_write_tokens")?,
            ..Usage::default()
        },
        cost: cells.optional::<Float64Type>("cost")?,
        text: cells.string("text")?,
        headers: bulky("headers")?.unwrap_or_default(),
        body: bulky("body")?.unwrap_or_default(),
        answers: bulky("answers")?,
        vectors: if extent == Extent::Whole { cells.bytes("vectors")?.unwrap_or_default() } else { Vec::new() },
    })
}
