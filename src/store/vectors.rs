//! The `vectors` table: each utterance with its vector, addressed by content.
//!
//! A row's key is a hash of the encoder and the text, so a stale row is never found, and gateways with
//! different configs can share the table. Two of them may add the same row, which is harmless.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use arrow::{
    array::{Float32Array, Float32Builder, Int64Array, ListArray, ListBuilder, RecordBatch, StringArray},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use async_trait::async_trait;
use futures::TryStreamExt;
use lancedb::{
    Connection, Table,
    expr::{col, lit},
    query::{ExecutableQuery, QueryBase, Select},
};

use pointsman_base::{clock::unix_time_ms, error::Fault};
use pointsman_context::storage::{Key, Vector, VectorTable};

use super::{column, failed, open_or_create, retry::retry_if_pruned, upkeep};

/// Up to this many rows are asked for by key. For more, reading all of the encoder's rows is quicker.
const MAX_LISTED_KEYS: usize = 64;

pub struct Vectors {
    table: Table,
}

fn schema() -> SchemaRef {
    Arc::new(Schema::new(vec![
        Field::new("key", DataType::Utf8, false),
        Field::new("encoder", DataType::Utf8, false),
        Field::new("text", DataType::Utf8, false),
        Field::new_list("vector", Field::new_list_field(DataType::Float32, true), false),
        Field::new("used_at_ms", DataType::Int64, false),
    ]))
}

impl Vectors {
    pub(super) async fn open(database: &Connection) -> lancedb::Result<Self> {
        Ok(Self { table: open_or_create(database, "vectors", schema()).await? })
    }

    async fn read(&self, encoder: &str, wanted: &HashSet<Key>) -> lancedb::Result<HashMap<Key, Vector>> {
        let filter = match wanted.len() {
            0 => return Ok(HashMap::new()),
            1..=MAX_LISTED_KEYS => col("key").in_list(wanted.iter().map(|key| lit(key.stored())).collect(), false),
            _ => col("encoder").eq(lit(encoder)),
        };
        let query = self.table.query().only_if_expr(filter).select(Select::columns(&["key", "vector"]));
        let mut batches = query.execute().await?;
        let mut found = HashMap::new();
        while let Some(batch) = batches.try_next().await? {
            for (key, vector) in
                column::<StringArray>(&batch, "key")?.iter().zip(column::<ListArray>(&batch, "vector")?.iter())
            {
                let values = vector.as_ref().and_then(|vector| vector.as_any().downcast_ref::<Float32Array>());
                if let Some((key, values)) = Key::parse(key).filter(|key| wanted.contains(key)).zip(values) {
                    found.insert(key, values.values()[..].into());
                }
            }
        }
        Ok(found)
    }

    async fn keys_marked_since(&self, time: i64) -> lancedb::Result<HashSet<Key>> {
        let query =
            self.table.query().only_if_expr(col("used_at_ms").gt_eq(lit(time))).select(Select::columns(&["key"]));
        let mut batches = query.execute().await?;
        let mut keys = HashSet::new();
        while let Some(batch) = batches.try_next().await? {
            keys.extend(column::<StringArray>(&batch, "key")?.iter().filter_map(Key::parse));
        }
        Ok(keys)
    }
}

#[async_trait]
impl VectorTable for Vectors {
    async fn find(&self, encoder: &str, wanted: &HashSet<Key>) -> Result<HashMap<Key, Vector>, Fault> {
        retry_if_pruned(|_| self.read(encoder, wanted)).await.map_err(failed("read"))
    }

    async fn add(&self, encoder: &str, inputs: &[String], vectors: &[Vector], is_private: bool) -> Result<(), Fault> {
        let mut lists = ListBuilder::new(Float32Builder::new());
        for vector in vectors {
            lists.values().append_slice(vector);
            lists.append(true);
        }
        let batch = RecordBatch::try_new(
            schema(),
            vec![
                Arc::new(StringArray::from_iter_values(inputs.iter().map(|input| Key::new(encoder, input).stored()))),
                Arc::new(StringArray::from_iter_values(inputs.iter().map(|_| encoder))),
                Arc::new(StringArray::from_iter_values(inputs.iter().map(|input| if is_private { "" } else { input }))),
                Arc::new(lists.finish()),
                Arc::new(Int64Array::from_value(unix_time_ms(), inputs.len())),
            ],
        );
        let adding = async { self.table.add(batch?).execute().await };
        adding.await.map(drop).map_err(failed("write to"))
    }

    async fn maintain(&self, in_use: &HashSet<Key>, keep_unused: Duration) -> Result<(), Fault> {
        let maintaining = async {
            let now = unix_time_ms();
            let grace = keep_unused.as_millis() as i64;
            let query = self.table.query().only_if_expr(col("used_at_ms").lt(lit(now - grace / 2)));
            let mut batches = query.execute().await?;
            let mut any_expired = false;
            let mut renewed: Vec<RecordBatch> = Vec::new();
            let fresh = self.keys_marked_since(now - grace / 2).await?;
            let mut seen = HashSet::new();
            while let Some(batch) = batches.try_next().await? {
                any_expired |=
                    column::<Int64Array>(&batch, "used_at_ms")?.values().iter().any(|used| *used < now - grace);
                let is_due = |key: Key| in_use.contains(&key) && !fresh.contains(&key) && seen.insert(key);
                renewed.extend(renew(&batch, is_due, now)?);
            }
            // Added before the old copies go, so that a row in use is never absent.
            if !renewed.is_empty() {
                self.table.add(renewed).execute().await?;
            }
            if any_expired {
                self.table.delete(&col("used_at_ms").lt(lit(now - grace))).await?;
            }
            upkeep::tidy(&self.table).await
        };
        maintaining.await.map_err(failed("tidy"))
    }
}

/// Copies of the rows that are due, marked as used now.
fn renew(batch: &RecordBatch, mut is_due: impl FnMut(Key) -> bool, now: i64) -> lancedb::Result<Option<RecordBatch>> {
    let due = column::<StringArray>(batch, "key")?.iter().map(|key| Some(Key::parse(key).is_some_and(&mut is_due)));
    let due = arrow::compute::filter_record_batch(batch, &due.collect())?;
    if due.num_rows() == 0 {
        return Ok(None);
    }
    let mut columns = due.columns().to_vec();
    columns[due.schema().index_of("used_at_ms")?] = Arc::new(Int64Array::from_value(now, due.num_rows()));
    Ok(Some(RecordBatch::try_new(due.schema(), columns)?))
}
