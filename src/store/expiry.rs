//! The `unused` table: chunks, and whole tables of chunks, that some gateway has found no use for.
//!
//! A gateway marks what it does not use, and clears the marks on what it does. What stays marked for the grace
//! period is removed, so that gateways with different configs never take each other's rows.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use arrow::{
    array::{Int64Array, RecordBatch, StringArray},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use futures::TryStreamExt;
use lancedb::{
    Connection,
    expr::{col, lit},
    query::{ExecutableQuery, QueryBase},
};

use pointsman_base::clock::unix_time_ms;
use pointsman_context::storage::CHUNK_TABLE_PREFIX;

use super::{column, open_or_create, upkeep};

/// The scope of the marks on whole tables.
const TABLES: &str = "tables";

fn schema() -> SchemaRef {
    let text = |name| Field::new(name, DataType::Utf8, false);
    Arc::new(Schema::new(vec![text("scope"), text("name"), Field::new("since_ms", DataType::Int64, false)]))
}

pub async fn expire_tables(database: &Connection, in_use: &[String], grace: Duration) -> lancedb::Result<()> {
    let mut names = database.table_names().execute().await?;
    names.retain(|name| name.starts_with(CHUNK_TABLE_PREFIX));
    if names.is_empty() {
        return Ok(());
    }
    names.retain(|name| !in_use.contains(name));
    for name in expired(database, TABLES, names.into_iter().collect(), grace).await? {
        database.drop_table(&name, &[]).await?;
        expired(database, &name, HashSet::new(), grace).await?;
    }
    Ok(())
}

/// Makes `unused` the scope's marks, and returns those that have stood for `grace`.
pub async fn expired(
    database: &Connection,
    scope: &str,
    unused: HashSet<String>,
    grace: Duration,
) -> lancedb::Result<Vec<String>> {
    let table = open_or_create(database, "unused", schema()).await?;
    let now = unix_time_ms();
    let own = col("scope").eq(lit(scope));
    let mut batches = table.query().only_if_expr(own.clone()).execute().await?;
    let mut marks = HashMap::new();
    while let Some(batch) = batches.try_next().await? {
        let rows = column::<StringArray>(&batch, "name")?
            .iter()
            .flatten()
            .zip(column::<Int64Array>(&batch, "since_ms")?.values());
        marks.extend(rows.map(|(name, since)| (name.to_string(), *since)));
    }
    let since = |name: &String| marks.get(name).copied().unwrap_or(now);
    let (expired, waiting): (Vec<String>, Vec<String>) =
        unused.into_iter().partition(|name| since(name) < now - grace.as_millis() as i64);
    if waiting.len() != marks.len() || waiting.iter().any(|name| !marks.contains_key(name)) {
        // A mark that is lost between these two writes only makes its row last longer.
        table.delete(&own).await?;
        let scopes = StringArray::from_iter_values(waiting.iter().map(|_| scope));
        let names = StringArray::from_iter_values(&waiting);
        let times = Int64Array::from_iter_values(waiting.iter().map(since));
        table
            .add(RecordBatch::try_new(schema(), vec![Arc::new(scopes), Arc::new(names), Arc::new(times)])?)
            .execute()
            .await?;
        upkeep::tidy(&table).await?;
    }
    Ok(expired)
}
