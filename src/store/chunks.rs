//! One table for each knowledge base and encoder: documents' chunks, searched by vector and by full text.
//!
//! A row's key is a hash of what was embedded. Readers use only the keys of their own documents, so stale and
//! doubled rows are harmless, and gateways with different documents can share the table.

use std::{collections::HashSet, sync::Arc, time::Duration};

use arrow::{
    array::{FixedSizeListArray, Float32Array, RecordBatch, StringArray},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use async_trait::async_trait;
use futures::TryStreamExt;
use lancedb::{
    Connection, Table,
    expr::{col, lit},
    index::{
        Index,
        scalar::{FtsIndexBuilder, FullTextSearchQuery},
        vector::IvfSqIndexBuilder,
    },
    query::{ExecutableQuery, QueryBase, Select},
    table::{OptimizeAction, OptimizeOptions},
};

use pointsman_base::error::Fault;
use pointsman_context::storage::{ChunkRow, ChunkTable, ChunkTables, Key};

use super::{
    LanceStore, column,
    expiry::{expire_tables, expired},
    failed, open_if_present, open_or_create,
    retry::retry_if_pruned,
    upkeep,
};

/// Below this, comparing with every vector is as quick as an index.
const MIN_INDEXED_ROWS: usize = 4000;
const PARTITION_ROWS: usize = 1024;
const PROBED_PARTITIONS: usize = 10;
const INDEX_ATTEMPTS: u64 = 16;

pub struct Chunks {
    table: Table,
    /// For the table of marks on unused rows.
    marks: Connection,
}

fn schema(dimensions: usize) -> SchemaRef {
    let mut fields: Vec<Field> =
        ["key", "source", "heading", "text"].map(|name| Field::new(name, DataType::Utf8, false)).into();
    fields.push(Field::new_fixed_size_list(
        "vector",
        Field::new_list_field(DataType::Float32, true),
        dimensions as i32,
        false,
    ));
    Arc::new(Schema::new(fields))
}

impl Chunks {
    /// Searches each of the table's indexes once, if there is such a table.
    pub(super) async fn try_out(database: &Connection, name: &str) -> Result<(), Fault> {
        let Some(table) = open_if_present(database, name).await.map_err(failed("read"))? else { return Ok(()) };
        let chunks = Self { table, marks: database.clone() };
        let schema = chunks.table.schema().await.map_err(failed("read"))?;
        for index in chunks.table.list_indices().await.map_err(failed("read"))? {
            match schema.field_with_name(&index.columns.concat()).map(|field| field.data_type()) {
                Ok(DataType::FixedSizeList(_, length)) => chunks.near(&vec![1.0; *length as usize], 1).await?,
                _ => chunks.matching(&chunks.first_text().await.map_err(failed("read"))?, 1).await?,
            };
        }
        Ok(())
    }

    async fn first_text(&self) -> lancedb::Result<String> {
        let first = self.table.query().select(Select::columns(&["text"])).limit(1).execute().await?.try_next().await?;
        let text = first.as_ref().map(|batch| column::<StringArray>(batch, "text")).transpose()?;
        Ok(text.and_then(|texts| texts.iter().next()?).unwrap_or("text").into())
    }

    async fn delete(&self, keys: &[String]) -> lancedb::Result<()> {
        for keys in keys.chunks(2000) {
            self.table.delete(&col("key").in_list(keys.iter().map(lit).collect(), false)).await?;
        }
        Ok(())
    }

    async fn index_once(&self) -> lancedb::Result<()> {
        let rows = self.table.count_rows(None).await?;
        let existing = self.table.list_indices().await?;
        if existing.is_empty() {
            // An ingestion leaves many small files, and a search would open one for each row that it finds.
            upkeep::compact(&self.table).await?;
        }
        let partitions = IvfSqIndexBuilder::default().num_partitions(rows.div_ceil(PARTITION_ROWS) as u32);
        let vectors = Index::IvfSq(partitions.sample_rate(64).max_iterations(15));
        let words = Index::FTS(FtsIndexBuilder::default().num_workers(1));
        let mut is_behind = false;
        for (name, index, least) in [("text", words, 1), ("vector", vectors, MIN_INDEXED_ROWS)] {
            let unindexed = match existing.iter().find(|index| index.columns == [name]) {
                Some(index) => {
                    self.table.index_stats(&index.name).await?.map_or(rows, |stats| stats.num_unindexed_rows)
                }
                None if rows < least => 0,
                None => rows,
            };
            match unindexed {
                0 => {}
                // Partitions that were drawn for far fewer rows would be large and slow.
                _ if unindexed * 3 > rows => self.table.create_index(&[name], index).replace(true).execute().await?,
                _ => is_behind = true,
            }
        }
        if is_behind {
            self.table.optimize(OptimizeAction::Index(OptimizeOptions::merge(1))).await?;
        }
        Ok(())
    }

    /// This handle does not look for newer versions by itself.
    async fn search<F>(&self, search: impl Fn() -> F) -> Result<Vec<(Key, f32)>, Fault>
    where
        F: Future<Output = lancedb::Result<Vec<(Key, f32)>>>,
    {
        retry_if_pruned(|is_retry| {
            let searching = search();
            async move {
                if is_retry {
                    self.table.checkout_latest().await?;
                }
                searching.await
            }
        })
        .await
        .map_err(failed("search"))
    }
}

#[async_trait]
impl ChunkTable for Chunks {
    async fn keys(&self) -> Result<HashSet<Key>, Fault> {
        let reading = async {
            self.table.checkout_latest().await?;
            let mut batches = self.table.query().select(Select::columns(&["key"])).execute().await?;
            let mut keys = HashSet::new();
            while let Some(batch) = batches.try_next().await? {
                keys.extend(column::<StringArray>(&batch, "key")?.iter().filter_map(Key::parse));
            }
            Ok(keys)
        };
        reading.await.map_err(failed("read"))
    }

    async fn add(&self, rows: &[ChunkRow<'_>]) -> Result<(), Fault> {
        let adding = async {
            let dimensions = rows.first().map_or(1, |row| row.vector.len());
            let values = Float32Array::from_iter_values(rows.iter().flat_map(|row| row.vector.iter().copied()));
            let item = Arc::new(Field::new_list_field(DataType::Float32, true));
            let batch = RecordBatch::try_new(
                schema(dimensions),
                vec![
                    Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.key.stored()))),
                    Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.source))),
                    Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.heading))),
                    Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.text))),
                    Arc::new(FixedSizeListArray::try_new(item, dimensions as i32, Arc::new(values), None)?),
                ],
            );
            self.table.add(batch?).execute().await
        };
        adding.await.map(drop).map_err(failed("write to"))
    }

    async fn index(&self) -> Result<(), Fault> {
        let indexing = async {
            for attempt in 1..INDEX_ATTEMPTS {
                let version = self.table.version().await?;
                let Err(error) = self.index_once().await else { return Ok(()) };
                // Of gateways that index together only one can commit. The rest wait, to find their work done.
                tokio::time::sleep(Duration::from_millis(fastrand::u64(..attempt * 100))).await;
                if self.table.checkout_latest().await.is_err() || self.table.version().await? == version {
                    return Err(error);
                }
            }
            self.index_once().await
        };
        indexing.await.map_err(failed("index"))
    }

    async fn tidy(&self) -> Result<(), Fault> {
        upkeep::tidy(&self.table).await.map_err(failed("tidy"))
    }

    async fn near(&self, vector: &[f32], limit: usize) -> Result<Vec<(Key, f32)>, Fault> {
        let search = || async {
            let query = self.table.query().nearest_to(vector)?.column("vector").nprobes(PROBED_PARTITIONS)?;
            let batches = query.limit(limit).select(Select::columns(&["key", "_distance"])).execute().await?;
            // The squared distance of unit vectors.
            ranked(batches.try_collect().await?, "_distance", |distance| 1.0 - distance / 2.0)
        };
        self.search(search).await
    }

    async fn matching(&self, words: &str, limit: usize) -> Result<Vec<(Key, f32)>, Fault> {
        // Quotes would make it a search for one exact phrase.
        let words = words.replace('"', " ");
        let search = || async {
            let query = self.table.query().full_text_search(FullTextSearchQuery::new(words.clone()));
            let batches = query.limit(limit).select(Select::columns(&["key", "_score"])).execute().await?;
            ranked(batches.try_collect().await?, "_score", |score| score)
        };
        self.search(search).await
    }

    async fn expire(&self, unused: &[Key], grace: Duration) -> Result<(), Fault> {
        let unused = unused.iter().map(Key::stored).collect();
        let expiring = async { self.delete(&expired(&self.marks, self.table.name(), unused, grace).await?).await };
        expiring.await.map_err(failed("tidy"))
    }
}

#[async_trait]
impl ChunkTables for LanceStore {
    async fn check(&self, table: &str) -> Result<(), Fault> {
        self.healer.check_chunks(table).await.map_err(failed("read"))
    }

    async fn open(&self, table: &str) -> Result<Option<Arc<dyn ChunkTable>>, Fault> {
        let table = open_if_present(&self.searching, table).await.map_err(failed("read"))?;
        Ok(table.map(|table| Arc::new(Chunks { table, marks: self.database.clone() }) as _))
    }

    async fn create(&self, table: &str, dimensions: usize) -> Result<Arc<dyn ChunkTable>, Fault> {
        let table = open_or_create(&self.searching, table, schema(dimensions)).await.map_err(failed("write to"))?;
        Ok(Arc::new(Chunks { table, marks: self.database.clone() }))
    }

    async fn expire_others(&self, in_use: &[String], grace: Duration) -> Result<(), Fault> {
        expire_tables(&self.database, in_use, grace).await.map_err(failed("tidy"))
    }
}

fn ranked(batches: Vec<RecordBatch>, measure: &str, score: fn(f32) -> f32) -> lancedb::Result<Vec<(Key, f32)>> {
    let mut found = Vec::new();
    for batch in &batches {
        let rows = column::<StringArray>(batch, "key")?.iter().zip(column::<Float32Array>(batch, measure)?.values());
        found.extend(rows.filter_map(|(key, measured)| Some((Key::parse(key)?, score(*measured)))));
    }
    found.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    Ok(found)
}
