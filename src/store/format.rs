//! The `format` table, whose highest `version` says how the rest of the store is laid out.

use std::sync::Arc;

use arrow::{
    array::{RecordBatch, UInt32Array},
    datatypes::{DataType, Field, Schema},
};
use futures::TryStreamExt;
use lancedb::{Connection, query::ExecutableQuery};

use super::{column, open_if_present, open_or_create};

pub const TABLE: &str = "format";

/// `None` for a new store. Writes nothing.
pub async fn read(database: &Connection) -> lancedb::Result<Option<u32>> {
    let Some(table) = open_if_present(database, TABLE).await? else { return Ok(None) };
    highest(&table.query().execute().await?.try_collect::<Vec<_>>().await?)
}

pub fn highest(batches: &[RecordBatch]) -> lancedb::Result<Option<u32>> {
    let mut highest = None;
    for batch in batches {
        highest = highest.max(column::<UInt32Array>(batch, "version")?.iter().flatten().max());
    }
    Ok(highest)
}

pub async fn write(database: &Connection, version: u32) -> lancedb::Result<()> {
    let schema = Arc::new(Schema::new(vec![Field::new("version", DataType::UInt32, false)]));
    let row = RecordBatch::try_new(schema.clone(), vec![Arc::new(UInt32Array::from(vec![version]))])?;
    open_or_create(database, TABLE, schema).await?.add(row).execute().await.map(drop)
}
