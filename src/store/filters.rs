//! Filters that several tables use.

use std::ops::Range;

use lancedb::expr::{DfExpr, col, lit};

pub fn is_among(times: &Range<i64>) -> DfExpr {
    col("time_ms").gt_eq(lit(times.start)).and(col("time_ms").lt(lit(times.end)))
}

pub fn is_one_of(column: &str, values: &[impl AsRef<str>]) -> DfExpr {
    match values {
        [] => lit(false),
        _ => col(column).in_list(values.iter().map(|value| lit(value.as_ref())).collect(), false),
    }
}
