//! The ledger's columns. `docs/spending.md` describes them for those who read the table themselves.

use std::{sync::Arc, time::Duration};

use arrow::{
    array::{
        ArrayRef, BinaryArray, BooleanArray, Float32Array, Float64Array, Int64Array, RecordBatch, StringArray,
        UInt16Array, UInt64Array,
    },
    datatypes::{Field, Schema, SchemaRef},
};

use pointsman_context::accounts::{LedgerCall, LedgerRow, milliseconds};
use pointsman_wire::Usage;

pub fn to_record_batch(rows: &[LedgerRow], writer: u64, number: u64) -> lancedb::Result<RecordBatch> {
    let columns = columns(rows, writer, number).into_iter().map(|(_, column)| column).collect();
    Ok(RecordBatch::try_new(schema(), columns)?)
}

pub fn schema() -> SchemaRef {
    let field = |(name, column): (&str, ArrayRef)| {
        // Ids are random, so compressing them would take more time than all the rest, and save little.
        let settings = (name == "request_id").then(|| ("lance-encoding:compression".into(), "none".into()));
        Field::new(name, column.data_type().clone(), true).with_metadata(settings.into_iter().collect())
    };
    Arc::new(Schema::new(columns(&[], 0, 0).into_iter().map(field).collect::<Vec<_>>()))
}

fn columns(rows: &[LedgerRow], writer: u64, batch: u64) -> Vec<(&'static str, ArrayRef)> {
    let calls = || rows.iter().map(|row| row.call.as_ref());
    let served = || rows.iter().map(|row| row.summary.served.as_ref());
    let text = |cell: fn(&LedgerRow) -> Option<&str>| Arc::new(rows.iter().map(cell).collect::<StringArray>());
    let tokens = |count: fn(Usage) -> u64| {
        Arc::new(UInt64Array::from_iter_values(calls().map(|call| call.map_or(0, |call| count(call.usage)))))
    };
    let time = |cell: fn(&LedgerCall) -> Option<Duration>| {
        Arc::new(calls().map(|call| Some(milliseconds(cell(call?)?) as f32)).collect::<Float32Array>())
    };
    let is_estimated = calls().map(|call| Some(call.is_some_and(|call| call.is_estimated)));
    vec![
        ("time_ms", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.time_ms)))),
        ("request_id", text(|row| row.request_id.to_str().ok())),
        ("key", text(|row| row.whom.key.as_deref())),
        ("route", text(|row| row.route.as_deref())),
        ("stage", text(|row| row.stage)),
        ("status", Arc::new(served().map(|it| Some(it?.status)).collect::<UInt16Array>())),
        ("backend", text(|row| Some(&row.call.as_ref()?.backend))),
        ("purpose", text(|row| Some(row.call.as_ref()?.purpose))),
        ("outcome", text(|row| Some(row.call.as_ref()?.outcome))),
        ("prompt_tokens", tokens(|usage| usage.prompt)),
        ("completion_tokens", tokens(|usage| usage.completion)),
        ("cached_tokens", tokens(|usage| usage.cache_read)),
        ("cache_write_tokens", tokens(|usage| usage.cache_written)),
        ("reasoning_tokens", tokens(|usage| usage.reasoning)),
        ("estimated", Arc::new(is_estimated.collect::<BooleanArray>())),
        ("cost", Arc::new(calls().map(|call| call?.cost).collect::<Float64Array>())),
        ("baseline_cost", Arc::new(rows.iter().map(|row| row.baseline_cost).collect::<Float64Array>())),
        ("first_byte_ms", time(|call| call.first_byte)),
        ("duration_ms", time(|call| Some(call.took))),
        ("features", Arc::new(rows.iter().map(|row| row.features.as_deref()).collect::<BinaryArray>())),
        ("api", text(|row| Some(row.summary.served.as_ref()?.api))),
        ("confidence", Arc::new(served().map(|it| Some(it?.confidence as f32)).collect::<Float32Array>())),
        ("reason", text(|row| Some(&row.summary.served.as_ref()?.reason))),
        ("request_ms", Arc::new(served().map(|it| Some(milliseconds(it?.took) as f32)).collect::<Float32Array>())),
        ("details", text(|row| row.summary.served.as_ref()?.details.as_deref())),
        ("trial", text(|row| row.summary.trial.as_deref())),
        ("writer", Arc::new(UInt64Array::from_value(writer, rows.len()))),
        ("batch", Arc::new(UInt64Array::from_value(batch, rows.len()))),
        ("model", text(|row| row.model.as_deref())),
        ("units", Arc::new(calls().map(|call| call?.units).collect::<Float64Array>())),
        ("team", text(|row| row.whom.team.as_deref())),
        ("user", text(|row| row.whom.user.as_deref())),
    ]
}
