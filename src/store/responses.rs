//! The `responses` table: what later requests of the Responses API can refer to. It is made at the first write.

use std::{collections::HashMap, sync::Arc, time::Duration};

use arrow::{
    array::{Int64Array, LargeStringArray, RecordBatch, StringArray},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use futures::TryStreamExt;
use lancedb::{
    Table,
    expr::{DfExpr, col, lit},
    query::{ExecutableQuery, QueryBase, Select},
};

use super::{Store, column, failed, filters::is_one_of, now_ms, open_if_present, open_or_create, upkeep};
use crate::error::Fault;

pub(super) const TABLE: &str = "responses";

/// A response, or one of its output items.
#[derive(Clone)]
pub struct StoredReply {
    pub id: String,
    pub response_id: String,
    /// The name of the client's key, or nothing.
    pub owner: String,
    /// JSON. An item has none.
    pub input: String,
    pub json: String,
}

impl StoredReply {
    pub fn size(&self) -> usize {
        self.input.len() + self.json.len()
    }

    /// The id of an empty row that leads from a request to its response.
    pub fn link_from(request_id: &str) -> String {
        format!("request:{request_id}")
    }
}

fn schema() -> SchemaRef {
    let names = ["id", "response_id", "owner"].map(|name| Field::new(name, DataType::Utf8, false));
    let texts = ["input", "json"].map(|name| Field::new(name, DataType::LargeUtf8, false));
    let numbers = ["created_ms", "bytes"].map(|name| Field::new(name, DataType::Int64, false));
    Arc::new(Schema::new([&names[..], &texts, &numbers].concat()))
}

/// Visits each row's owner, response and input.
async fn each_input(table: &Table, filter: DfExpr, mut visit: impl FnMut(&str, &str, &str)) -> lancedb::Result<()> {
    let query = table.query().only_if_expr(filter).select(Select::columns(&["owner", "response_id", "input"]));
    let mut batches = query.execute().await?;
    while let Some(batch) = batches.try_next().await? {
        let (owners, ids) = (column::<StringArray>(&batch, "owner")?, column::<StringArray>(&batch, "response_id")?);
        let inputs = column::<LargeStringArray>(&batch, "input")?;
        (0..batch.num_rows()).for_each(|row| visit(owners.value(row), ids.value(row), inputs.value(row)));
    }
    Ok(())
}

impl Store {
    async fn responses(&self) -> lancedb::Result<Option<Table>> {
        open_if_present(&self.database, TABLE).await
    }

    pub async fn add_replies(&self, rows: &[StoredReply]) -> Result<(), Fault> {
        let adding = async {
            let names = |cell: fn(&StoredReply) -> &str| Arc::new(StringArray::from_iter_values(rows.iter().map(cell)));
            let texts =
                |cell: fn(&StoredReply) -> &str| Arc::new(LargeStringArray::from_iter_values(rows.iter().map(cell)));
            let batch = RecordBatch::try_new(
                schema(),
                vec![
                    names(|row| &row.id),
                    names(|row| &row.response_id),
                    names(|row| &row.owner),
                    texts(|row| &row.input),
                    texts(|row| &row.json),
                    Arc::new(Int64Array::from_value(now_ms(), rows.len())),
                    Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.size() as i64))),
                ],
            );
            let table = open_or_create(&self.database, TABLE, schema()).await?;
            table.add(batch?).execute().await?;
            upkeep::tidy(&table).await.or(Ok(()))
        };
        Box::pin(adding).await.map_err(failed("write to"))
    }

    /// Those of `ids` that are the owner's and younger than `keep`. Some servers repeat ids, and the latest counts.
    pub async fn find_replies(&self, owner: &str, ids: &[&str], keep: Duration) -> Result<Vec<StoredReply>, Fault> {
        let finding = || async {
            let Some(table) = self.responses().await? else { return Ok(Vec::new()) };
            let is_wanted =
                col("id").in_list(ids.iter().copied().map(lit).collect(), false).and(col("owner").eq(lit(owner)));
            let filter = is_wanted.and(col("created_ms").gt(lit(now_ms() - keep.as_millis() as i64)));
            let (mut batches, mut found) = (table.query().only_if_expr(filter).execute().await?, HashMap::new());
            while let Some(batch) = batches.try_next().await? {
                for row in 0..batch.num_rows() {
                    let name = |name| column::<StringArray>(&batch, name).map(|cells| cells.value(row).to_string());
                    let text =
                        |name| column::<LargeStringArray>(&batch, name).map(|cells| cells.value(row).to_string());
                    let (id, response_id, input, json) =
                        (name("id")?, name("response_id")?, text("input")?, text("json")?);
                    found.insert(id.clone(), StoredReply { id, response_id, owner: owner.into(), input, json });
                }
            }
            Ok(found.into_values().collect())
        };
        match Box::pin(finding()).await {
            // Another process may have pruned the version that was being read.
            Err::<_, lancedb::Error>(_) => Box::pin(finding()).await.map_err(failed("read")),
            Ok(found) => Ok(found),
        }
    }

    pub async fn delete_response(&self, owner: &str, id: &str) -> Result<(), Fault> {
        let deleting = async {
            let Some(table) = self.responses().await? else { return Ok(()) };
            table.delete(&col("response_id").eq(lit(id)).and(col("owner").eq(lit(owner)))).await.map(drop)
        };
        Box::pin(deleting).await.map_err(failed("write to"))
    }

    /// A filter for the responses to these requests, and for the later ones that went on from them.
    pub(super) async fn responses_that_hold(&self, request_ids: &[&str]) -> lancedb::Result<DfExpr> {
        let Some(table) = self.responses().await? else { return Ok(lit(false)) };
        let links: Vec<String> = request_ids.iter().map(|id| StoredReply::link_from(id)).collect();
        let (mut filter, mut linked) = (lit(false), Vec::new());
        each_input(&table, is_one_of("id", &links), |owner, id, _| linked.push((owner.to_string(), id.to_string())))
            .await?;
        for (owner, id) in linked {
            let (is_owned, mut opening, mut ids) = (col("owner").eq(lit(owner)), None, vec![id.clone()]);
            let note = |_: &str, _: &str, input: &str| opening = input.strip_suffix(']').map(String::from);
            each_input(&table, is_owned.clone().and(col("id").eq(lit(id))), note).await?;
            // Compared here, because the text of a filter that deletes is kept in the table's history.
            if let Some(opening) = opening.filter(|opening| opening.len() > 1) {
                let note = |_: &str, id: &str, input: &str| ids.extend(input.starts_with(&opening).then(|| id.into()));
                each_input(&table, is_owned.clone(), note).await?;
            }
            filter = filter.or(is_owned.and(is_one_of("response_id", &ids)));
        }
        Ok(filter)
    }

    pub(super) async fn count_responses(&self, filter: DfExpr) -> lancedb::Result<usize> {
        let Some(table) = self.responses().await? else { return Ok(0) };
        let query = table.query().only_if_expr(filter.and(col("id").eq(col("response_id"))));
        let batches = query.select(Select::columns(&["id"])).execute().await?;
        batches.try_fold(0, async |count, batch| Ok(count + batch.num_rows())).await
    }

    /// Removes what is older than `keep`, and then the oldest until `most` bytes are left, also from the files.
    pub async fn prune_replies(&self, keep: Duration, most: usize) -> Result<(), Fault> {
        let pruning = async {
            let Some(table) = self.responses().await? else { return Ok(()) };
            let query = table.query().select(Select::columns(&["created_ms", "bytes"]));
            let (mut batches, mut rows) = (query.execute().await?, Vec::new());
            while let Some(batch) = batches.try_next().await? {
                let [times, sizes] = ["created_ms", "bytes"].map(|name| column::<Int64Array>(&batch, name));
                rows.extend(times?.values().iter().copied().zip(sizes?.values().iter().copied()));
            }
            rows.sort_unstable();
            let (oldest_kept, mut room) = (now_ms() - keep.as_millis() as i64, most as i64);
            let is_beyond = |(time, size): &&(i64, i64)| {
                room -= size;
                *time < oldest_kept || room < 0
            };
            if let Some((time, _)) = rows.iter().rev().find(is_beyond) {
                table.delete(&col("created_ms").lt_eq(lit(*time))).await?;
            }
            upkeep::erase_deleted(&table).await
        };
        Box::pin(pruning).await.map_err(failed("tidy"))
    }
}
