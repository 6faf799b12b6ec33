//! Reads a batch row by row, and builds one column by column.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, PrimitiveArray, RecordBatch, StringArray},
    datatypes::{Field, Schema, SchemaRef},
};

use super::column;

pub type Columns = Vec<(&'static str, ArrayRef)>;

pub fn schema_of(columns: Columns) -> SchemaRef {
    let fields = columns.into_iter().map(|(name, column)| Field::new(name, column.data_type().clone(), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

pub fn batch_of(columns: Columns) -> lancedb::Result<RecordBatch> {
    Ok(RecordBatch::try_new(schema_of(columns.clone()), columns.into_iter().map(|(_, column)| column).collect())?)
}

/// One row.
#[derive(Clone, Copy)]
pub struct Cells<'a>(&'a RecordBatch, usize);

pub fn each_row(batch: &RecordBatch) -> impl Iterator<Item = Cells<'_>> {
    (0..batch.num_rows()).map(move |row| Cells(batch, row))
}

impl<'a> Cells<'a> {
    pub fn at(batch: &'a RecordBatch, row: usize) -> Self {
        Self(batch, row)
    }

    pub fn text(self, name: &str) -> lancedb::Result<Option<&'a str>> {
        column::<StringArray>(self.0, name).map(|cells| cells.is_valid(self.1).then(|| cells.value(self.1)))
    }

    pub fn owned(self, name: &str) -> lancedb::Result<Option<String>> {
        Ok(self.text(name)?.map(String::from))
    }

    /// For a column that a store of an earlier format lacks.
    pub fn later(self, name: &str) -> lancedb::Result<Option<String>> {
        if self.0.column_by_name(name).is_some() { self.owned(name) } else { Ok(None) }
    }

    pub fn string(self, name: &str) -> lancedb::Result<String> {
        Ok(self.text(name)?.unwrap_or_default().into())
    }

    pub fn optional<T: ArrowPrimitiveType>(self, name: &str) -> lancedb::Result<Option<T::Native>> {
        column::<PrimitiveArray<T>>(self.0, name).map(|cells| cells.is_valid(self.1).then(|| cells.value(self.1)))
    }

    pub fn number<T: ArrowPrimitiveType>(self, name: &str) -> lancedb::Result<T::Native> {
        Ok(self.optional::<T>(name)?.unwrap_or_default())
    }

    pub fn bytes(self, name: &str) -> lancedb::Result<Option<Vec<u8>>> {
        column::<BinaryArray>(self.0, name).map(|cells| cells.is_valid(self.1).then(|| cells.value(self.1).into()))
    }

    pub fn flag(self, name: &str) -> lancedb::Result<bool> {
        column::<BooleanArray>(self.0, name).map(|cells| cells.value(self.1))
    }
}
