//! The columns of the `exchanges` table.

use std::{num::NonZeroU32, sync::Arc};

use arrow::{
    array::{BinaryArray, BooleanArray, Int64Array, RecordBatch, StringArray, UInt32Array, UInt64Array},
    datatypes::{Field, Int64Type, Schema, SchemaRef, UInt32Type, UInt64Type},
};
use bytes::Bytes;

use pointsman_context::storage::{Head, Name, Parent, Reading, StoredResponse, Texts, short_hash};

use crate::cells::{Cells, Columns};

/// What a row takes besides its texts.
const ROW_BYTES: usize = 256;
const TEXTS: [&str; 5] = ["input", "output", "envelope", "parent_id", "items"];
pub const OF_HEAD: [&str; 12] = [
    "serial",
    "time_ms",
    "owner",
    "names",
    "parent",
    "inherited_items",
    "deletes",
    "digest",
    "sealed",
    "input_bytes",
    "output_bytes",
    "bytes",
];

pub fn size_of(row: &StoredResponse) -> usize {
    ROW_BYTES + row.texts.size() + row.names.len() * size_of_val(&0_u64)
}

pub fn schema() -> SchemaRef {
    let field = |(name, column): (&str, arrow::array::ArrayRef)| {
        // A turn is read far more often than it is written, and the cap counts it as it is.
        let settings = TEXTS.contains(&name).then(|| ("lance-encoding:compression".into(), "none".into()));
        Field::new(name, column.data_type().clone(), true).with_metadata(settings.into_iter().collect())
    };
    Arc::new(Schema::new(columns(&[], &[]).into_iter().map(field).collect::<Vec<_>>()))
}

pub fn batch_of(rows: &[&StoredResponse]) -> lancedb::Result<RecordBatch> {
    batch_with(rows, &vec![None; rows.len()])
}

/// Rows with no text, each of which says that a response is deleted.
pub fn deletions_of(serials: &[u64], time_ms: i64) -> lancedb::Result<RecordBatch> {
    let empty = |_| StoredResponse { serial: fastrand::u64(..), time_ms, ..StoredResponse::default() };
    let rows: Vec<StoredResponse> = serials.iter().map(empty).collect();
    batch_with(&Vec::from_iter(&rows), &Vec::from_iter(serials.iter().copied().map(Some)))
}

fn batch_with(rows: &[&StoredResponse], deletes: &[Option<u64>]) -> lancedb::Result<RecordBatch> {
    Ok(RecordBatch::try_new(schema(), columns(rows, deletes).into_iter().map(|(_, column)| column).collect())?)
}

fn columns(rows: &[&StoredResponse], deletes: &[Option<u64>]) -> Columns {
    let each = || rows.iter().copied();
    let number = |cell: fn(&StoredResponse) -> Option<u64>| Arc::new(each().map(cell).collect::<UInt64Array>());
    let count = |cell: fn(&StoredResponse) -> usize| {
        Arc::new(UInt32Array::from_iter_values(each().map(|row| u32::try_from(cell(row)).unwrap_or(u32::MAX))))
    };
    let text = |cell: fn(&Texts) -> &Bytes| Arc::new(BinaryArray::from_iter_values(each().map(|row| cell(&row.texts))));
    let names = each().map(|row| Vec::from_iter(row.names.iter().flat_map(|name| name.0.to_le_bytes())));
    vec![
        ("serial", number(|row| Some(row.serial))),
        ("time_ms", Arc::new(Int64Array::from_iter_values(each().map(|row| row.time_ms)))),
        ("owner", Arc::new(StringArray::from_iter_values(each().map(|row| &row.owner)))),
        ("request_id", Arc::new(each().map(|row| row.request_id.as_deref()).collect::<StringArray>())),
        ("names", Arc::new(BinaryArray::from_iter_values(names))),
        ("follows", number(|row| Some(row.follows?.0))),
        ("parent", number(|row| Some(row.parent?.serial))),
        ("inherited_items", count(|row| row.parent.map_or(0, |parent| parent.items.get() as usize))),
        ("deletes", Arc::new(UInt64Array::from(deletes.to_vec()))),
        ("digest", number(|row| Some(row.digest))),
        ("sealed", Arc::new(each().map(|row| Some(row.is_sealed)).collect::<BooleanArray>())),
        ("input_bytes", count(|row| row.texts.input.len())),
        ("output_bytes", count(|row| row.texts.output.len())),
        ("bytes", number(|row| Some(size_of(row) as u64))),
        ("input", text(|texts| &texts.input)),
        ("output", text(|texts| &texts.output)),
        ("envelope", text(|texts| &texts.envelope)),
        ("parent_id", text(|texts| &texts.parent_id)),
        ("items", text(|texts| &texts.items)),
        ("user", Arc::new(each().map(|row| row.user.as_deref()).collect::<StringArray>())),
    ]
}

pub fn head_in(cells: Cells) -> lancedb::Result<Head> {
    let items = NonZeroU32::new(cells.number::<UInt32Type>("inherited_items")?);
    Ok(Head {
        serial: cells.number::<UInt64Type>("serial")?,
        time_ms: cells.number::<Int64Type>("time_ms")?,
        parent: cells.optional::<UInt64Type>("parent")?.zip(items).map(|(serial, items)| Parent { serial, items }),
        digest: cells.number::<UInt64Type>("digest")?,
        is_sealed: cells.flag("sealed")?,
        input_bytes: cells.number::<UInt32Type>("input_bytes")?,
        output_bytes: cells.number::<UInt32Type>("output_bytes")?,
        bytes: u32::try_from(cells.number::<UInt64Type>("bytes")?).unwrap_or(u32::MAX),
    })
}

pub fn names_in(cells: Cells) -> lancedb::Result<Vec<Name>> {
    let bytes = cells.bytes("names")?.unwrap_or_default();
    Ok(bytes.as_chunks().0.iter().map(|name| Name(u64::from_le_bytes(*name))).collect())
}

/// Stands for a key's name in memory.
pub fn owner_mark(owner: &str) -> u64 {
    short_hash(&[owner])
}

pub fn columns_for(reading: Reading) -> &'static [&'static str] {
    match reading {
        Reading::History => &["input", "output", "parent_id"],
        Reading::Items => &["output", "items"],
        Reading::Response => &["output", "envelope"],
    }
}

pub fn texts_in(cells: Cells, reading: Reading) -> lancedb::Result<Texts> {
    let text = |name| -> lancedb::Result<Bytes> {
        let bytes = if columns_for(reading).contains(&name) { cells.bytes(name)? } else { None };
        Ok(bytes.unwrap_or_default().into())
    };
    Ok(Texts {
        input: text("input")?,
        output: text("output")?,
        envelope: text("envelope")?,
        parent_id: text("parent_id")?,
        items: text("items")?,
    })
}
