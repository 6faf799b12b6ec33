//! The `responses` table: what later requests of the Responses API can refer to. It is made at the first write.

use std::{collections::HashMap, sync::Arc, time::Duration};

use arrow::{
    array::{Int64Array, LargeStringArray, RecordBatch, StringArray},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use async_trait::async_trait;
use futures::TryStreamExt;
use indexmap::IndexMap;
use lancedb::{
    Table,
    expr::{DfExpr, col, lit},
    query::{ExecutableQuery, QueryBase, Select},
};

use pointsman_base::{clock::unix_time_ms, error::Fault};
use pointsman_context::storage::{ResponseTable, Retention, StoredReply};
use pointsman_wire::{ClientApi, StoredExchange};

use super::{
    LanceStore, column,
    conversation::{Said, Turn},
    failed, open_if_present, open_or_create,
    retry::retry_if_pruned,
    table_files::expire_set_aside,
    upkeep,
};

pub(super) const TABLE: &str = "responses";

pub(super) fn is_owned_by(owner: &str) -> DfExpr {
    col("owner").eq(lit(owner))
}

fn schema() -> SchemaRef {
    let names = ["id", "response_id", "owner"].map(|name| Field::new(name, DataType::Utf8, false));
    let texts = ["input", "json"].map(|name| Field::new(name, DataType::LargeUtf8, false));
    let numbers = ["created_ms", "bytes"].map(|name| Field::new(name, DataType::Int64, false));
    Arc::new(Schema::new([&names[..], &texts, &numbers].concat()))
}

/// Each row of one owner adds to the turn of its response.
#[derive(Default)]
struct Turns {
    by_response: HashMap<String, Turn>,
    /// Under the sealed form of an id, the responses that have it or an item with it.
    holders: HashMap<String, Vec<String>>,
    /// For each response, the sealed form of the id that it went on from.
    pasts: HashMap<String, String>,
}

impl Turns {
    fn add(&mut self, row: StoredReply, time_ms: i64) {
        let turn = self.by_response.entry(row.response_id.clone()).or_default();
        turn.time_ms = time_ms;
        if let Some(request_id) = row.linked_request() {
            turn.request_id = Some(request_id.into());
            return;
        }
        if let Some(past) = row.linked_past() {
            self.pasts.insert(row.response_id.clone(), past.into());
            return;
        }
        if let Some(exchange) = StoredExchange::of(&row.input, &row.json) {
            turn.said = Said::in_request(ClientApi::Responses, exchange.request(false).as_str());
            turn.answered = Said::in_request(ClientApi::Responses, exchange.request(true).as_str());
            if let Some(item) = exchange.last_named_input() {
                self.pasts.entry(row.response_id.clone()).or_insert_with(|| StoredReply::sealed_id(&item));
            }
        }
        let id = if row.is_sealed() { row.id } else { StoredReply::sealed_id(&row.id) };
        self.holders.entry(id).or_default().push(row.response_id);
    }

    fn into_vec(self) -> Vec<Turn> {
        let each = self.by_response.into_iter().map(|(id, turn)| {
            let holders = self.pasts.get(&id).and_then(|past| self.holders.get(past)).into_iter().flatten();
            let follows = holders.filter(|holder| **holder != id).cloned().collect();
            Turn { response_id: Some(id), follows, ..turn }
        });
        each.collect()
    }
}

fn row_at(batch: &RecordBatch, row: usize) -> lancedb::Result<StoredReply> {
    let name = |name| column::<StringArray>(batch, name).map(|cells| cells.value(row).to_string());
    let text = |name| column::<LargeStringArray>(batch, name).map(|cells| cells.value(row).to_string());
    Ok(StoredReply {
        id: name("id")?,
        response_id: name("response_id")?,
        owner: name("owner")?,
        input: text("input")?,
        json: text("json")?,
    })
}

impl LanceStore {
    async fn responses(&self) -> lancedb::Result<Option<Table>> {
        open_if_present(&self.database, TABLE).await
    }

    pub(super) async fn owners_of_responses_to(&self, request_id: &str) -> lancedb::Result<Vec<String>> {
        let Some(table) = self.responses().await? else { return Ok(Vec::new()) };
        let query = table.query().only_if_expr(col("id").eq(lit(StoredReply::link_from(request_id))));
        let mut batches = query.select(Select::columns(&["owner"])).execute().await?;
        let mut owners = Vec::new();
        while let Some(batch) = batches.try_next().await? {
            owners.extend(column::<StringArray>(&batch, "owner")?.iter().flatten().map(String::from));
        }
        Ok(owners)
    }

    /// All of the owner's responses, as far as `forget` must know them.
    pub(super) async fn response_turns(&self, owner: &str) -> lancedb::Result<Vec<Turn>> {
        let Some(table) = self.responses().await? else { return Ok(Vec::new()) };
        let mut batches = table.query().only_if_expr(is_owned_by(owner)).execute().await?;
        let mut turns = Turns::default();
        while let Some(batch) = batches.try_next().await? {
            for (row, time_ms) in column::<Int64Array>(&batch, "created_ms")?.values().iter().enumerate() {
                turns.add(row_at(&batch, row)?, *time_ms);
            }
        }
        Ok(turns.into_vec())
    }

    pub(super) async fn count_responses(&self, filter: DfExpr) -> lancedb::Result<usize> {
        let Some(table) = self.responses().await? else { return Ok(0) };
        let query = table.query().only_if_expr(filter.and(col("id").eq(col("response_id"))));
        let batches = query.select(Select::columns(&["id"])).execute().await?;
        batches.try_fold(0, async |count, batch| Ok(count + batch.num_rows())).await
    }
}

#[async_trait]
impl ResponseTable for LanceStore {
    async fn add(&self, rows: &[&StoredReply]) -> Result<(), Fault> {
        let adding = async {
            let names = |cell: fn(&StoredReply) -> &str| {
                Arc::new(StringArray::from_iter_values(rows.iter().copied().map(cell)))
            };
            let texts = |cell: fn(&StoredReply) -> &str| {
                Arc::new(LargeStringArray::from_iter_values(rows.iter().copied().map(cell)))
            };
            let batch = RecordBatch::try_new(
                schema(),
                vec![
                    names(|row| &row.id),
                    names(|row| &row.response_id),
                    names(|row| &row.owner),
                    texts(|row| &row.input),
                    texts(|row| &row.json),
                    Arc::new(Int64Array::from_value(unix_time_ms(), rows.len())),
                    Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.size() as i64))),
                ],
            );
            let table = open_or_create(&self.database, TABLE, schema()).await?;
            table.add(batch?).execute().await?;
            upkeep::tidy(&table).await.or(Ok(()))
        };
        adding.await.map_err(failed("write to"))
    }

    async fn find(&self, owner: &str, ids: &[&str], keep: Duration) -> Result<Vec<StoredReply>, Fault> {
        let finding = || async {
            let Some(table) = self.responses().await? else { return Ok(Vec::new()) };
            let is_wanted =
                col("id").in_list(ids.iter().copied().map(lit).collect(), false).and(col("owner").eq(lit(owner)));
            let filter = is_wanted.and(col("created_ms").gt(lit(unix_time_ms() - keep.as_millis() as i64)));
            let mut batches = table.query().only_if_expr(filter).execute().await?;
            let mut found = IndexMap::new();
            while let Some(batch) = batches.try_next().await? {
                for row in 0..batch.num_rows() {
                    let row = row_at(&batch, row)?;
                    found.shift_remove(&row.id);
                    found.insert(row.id.clone(), row);
                }
            }
            Ok(found.into_values().collect())
        };
        retry_if_pruned(|_| finding()).await.map_err(failed("read"))
    }

    async fn delete(&self, owner: &str, id: &str) -> Result<(), Fault> {
        let deleting = async {
            let Some(table) = self.responses().await? else { return Ok(()) };
            table.delete(&col("response_id").eq(lit(id)).and(col("owner").eq(lit(owner)))).await.map(drop)
        };
        deleting.await.map_err(failed("write to"))
    }

    async fn prune(&self, own: Retention) -> Result<(), Fault> {
        let Retention { keep, size: most } = self.claim(TABLE, own).await?;
        let pruning = async {
            expire_set_aside(&self.healer.settings, TABLE, keep).await?;
            let Some(table) = self.responses().await? else { return Ok(()) };
            let query = table.query().select(Select::columns(&["created_ms", "bytes"]));
            let mut batches = query.execute().await?;
            let mut rows = Vec::new();
            while let Some(batch) = batches.try_next().await? {
                let [times, sizes] = ["created_ms", "bytes"].map(|name| column::<Int64Array>(&batch, name));
                rows.extend(times?.values().iter().copied().zip(sizes?.values().iter().copied()));
            }
            rows.sort_unstable();
            let oldest_kept = unix_time_ms() - keep.as_millis() as i64;
            let mut room = most as i64;
            let is_beyond = |(time, size): &&(i64, i64)| {
                room -= size;
                *time < oldest_kept || room < 0
            };
            if let Some((time, _)) = rows.iter().rev().find(is_beyond) {
                table.delete(&col("created_ms").lt_eq(lit(*time))).await?;
            }
            upkeep::erase_deleted(&table).await
        };
        pruning.await.map_err(failed("tidy"))
    }
}
