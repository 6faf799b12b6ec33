//! The `recordings` table: clients' requests with private data masked, and where each went.

use std::{ops::Range, sync::Arc};

use arrow::{
    array::{BinaryArray, BooleanArray, Float64Array, Int64Array, StringArray, UInt16Array, UInt64Array},
    datatypes::{Float64Type, Int64Type, UInt16Type, UInt64Type},
};
use async_trait::async_trait;
use lancedb::{
    Connection,
    expr::{DfExpr, col, lit},
};

use pointsman_base::{clock::unix_time_ms, error::Fault};
use pointsman_context::storage::{Extent, Pages, Recording, RecordingTable, Retention};
use pointsman_wire::{ClientApi, Usage};

use super::{
    LanceStore,
    cells::{Cells, Columns, batch_of, schema_of},
    conversation::{Said, Turn},
    failed,
    filters::{is_among, is_one_of},
    journal::Journal,
    table_files::expire_set_aside,
};

pub(super) const TABLE: &str = "recordings";
/// What is read at once.
const PAGE_BYTES: u64 = 16 << 20;
/// What a row takes besides its texts.
const ROW_BYTES: usize = 400;
const BULKY: [&str; 4] = ["headers", "body", "answers", "vectors"];

pub struct Recordings(Journal);

impl Recordings {
    pub(super) fn new(database: &Connection) -> Self {
        Self(Journal::new(database, TABLE, schema_of(columns(&[]))).of_texts())
    }

    /// The requests of these conversations, as far as `forget` must know them.
    pub(super) async fn turns(&self, filter: DfExpr) -> Result<Vec<Turn>, Fault> {
        let read = |cells: Cells| {
            let api = ClientApi::named(&cells.string("api")?).unwrap_or_default();
            let said = Said::in_request(api, cells.text("body")?.unwrap_or_default());
            Ok(Turn::recorded(cells.string("request_id")?, cells.number::<Int64Type>("time_ms")?, said))
        };
        self.0.find(&["request_id", "time_ms", "api", "body"], filter, read).await.map_err(failed("read"))
    }

    pub(super) async fn find(&self, filter: DfExpr, extent: Extent) -> Result<Vec<Recording>, Fault> {
        let names = columns(&[]).into_iter().map(|(name, _)| name);
        let names: Vec<_> = names.filter(|name| extent == Extent::Whole || !BULKY.contains(name)).collect();
        let mut rows = self.0.find(&names, filter, |cells| row_of(cells, extent)).await.map_err(failed("read"))?;
        rows.sort_by_key(|row| -row.time_ms);
        Ok(rows)
    }

    /// Each row's time and size, the newest first.
    async fn sizes(&self, filter: DfExpr) -> Result<Vec<(i64, u64)>, Fault> {
        let read = |cells: Cells| Ok((cells.number::<Int64Type>("time_ms")?, cells.number::<UInt64Type>("bytes")?));
        let mut sizes = self.0.find(&["time_ms", "bytes"], filter, read).await.map_err(failed("read"))?;
        sizes.sort_unstable_by_key(|(time, _)| -time);
        Ok(sizes)
    }

    async fn prune(&self, retention: Option<Retention>) -> Result<(), Fault> {
        let mut oldest_kept = 0;
        if let Some(Retention { keep, size }) = retention {
            let mut total = 0;
            let is_beyond = |(_, bytes): &(i64, u64)| {
                total += bytes;
                total > size as u64
            };
            let beyond = self.sizes(is_kept()).await?.into_iter().find(is_beyond).map_or(0, |(time, _)| time + 1);
            oldest_kept = beyond.max(unix_time_ms() - keep.as_millis() as i64);
        }
        let expired = format!("time_ms < {oldest_kept} OR expires_ms <= {}", unix_time_ms());
        Box::pin(self.0.delete_where(expired)).await.map_err(failed("tidy"))
    }
}

#[async_trait]
impl RecordingTable for Recordings {
    async fn add(&self, rows: &[&Recording]) -> Result<(), Fault> {
        Box::pin(async { self.0.append(batch_of(columns(rows))?).await }).await.map_err(failed("write to"))
    }

    async fn has(&self, row: &Recording) -> Result<bool, Fault> {
        let filter = col("request_id").eq(lit(row.request_id.as_str())).and(col("time_ms").eq(lit(row.time_ms)));
        Ok(!self.sizes(filter).await?.is_empty())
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

    async fn tidy(&self) -> Result<(), Fault> {
        self.0.tidy().await.map_err(failed("tidy"))
    }
}

impl LanceStore {
    pub(super) async fn expire_recordings(&self, own: Option<Retention>) -> Result<(), Fault> {
        let agreed = match own {
            Some(own) => Some(self.claim(TABLE, own).await?),
            None => None,
        };
        self.recordings.prune(agreed).await?;
        let keep = agreed.map_or(pointsman_config::Recording::USUAL_KEEP, |agreed| agreed.keep);
        Box::pin(expire_set_aside(&self.healer.settings, TABLE, keep)).await.map_err(failed("tidy"))
    }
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
    let size = |row: &Recording| {
        let answers = row.answers.as_ref().map_or(0, String::len);
        (ROW_BYTES + row.text.len() + row.headers.len() + row.body.len() + answers + row.vectors.len()) as u64
    };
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
        ("bytes", count(size)),
        ("text", text(|row| Some(&row.text))),
        ("headers", text(|row| Some(&row.headers))),
        ("body", text(|row| Some(&row.body))),
        ("answers", text(|row| row.answers.as_deref())),
        ("vectors", Arc::new(BinaryArray::from_iter_values(rows.iter().map(|row| &row.vectors)))),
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
