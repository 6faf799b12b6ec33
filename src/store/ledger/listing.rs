//! Lists requests a page at a time, the newest first, and reads no more files than the page needs.

use std::collections::BTreeSet;

use arrow::datatypes::{Float32Type, Float64Type, Int64Type, UInt16Type, UInt64Type};
use lance::dataset::ProjectionRequest;
use lancedb::expr::{DfExpr, col, lit};

use pointsman_context::storage::{Listing, Position, RequestRow};

use super::Ledger;
use crate::{
    cells::{Cells, each_row},
    journal::{Scan, rows_in},
};

/// Small files are searched together.
const ROWS_AT_ONCE: usize = 4096;
/// A page whose filter matches little ends after this many rows, unless it is a search for an id.
const MAX_SEARCHED_ROWS: usize = 1 << 20;
const COLUMNS: [&str; 21] = [
    "time_ms",
    "request_id",
    "key",
    "team",
    "user",
    "model",
    "route",
    "stage",
    "status",
    "api",
    "confidence",
    "reason",
    "request_ms",
    "details",
    "backend",
    "duration_ms",
    "prompt_tokens",
    "completion_tokens",
    "cost",
    "purpose",
    "outcome",
];

impl Ledger {
    pub(super) async fn read_page(&self, listing: &Listing) -> lancedb::Result<(Vec<RequestRow>, Option<Position>)> {
        let Some(latest) = self.journal.latest().await? else { return Ok(Default::default()) };
        let until = listing.before.as_ref().map_or(i64::MAX, |(time, _)| *time);
        let spans = self.spans.of(&latest, latest.fragments()).await?;
        let spans = spans.iter().map(|span| (span.oldest, span.newest));
        let mut files: Vec<_> = spans.zip(latest.fragments().iter().cloned()).collect();
        files.retain(|((oldest, _), _)| *oldest <= until);
        files.sort_by_key(|((_, newest), _)| *newest);
        let is_bounded = listing.equal.iter().all(|(column, _)| *column != "request_id");
        // One more than is wanted, which tells whether there is a next page.
        let mut found = BTreeSet::<(Position, u64)>::new();
        let mut searched = 0;
        let mut next = None;
        while let Some(&((_, newest), _)) = files.last() {
            let last = found.first().filter(|_| found.len() > listing.most).map(|((time, _), _)| *time);
            if last.is_some_and(|time| time > newest) {
                break;
            }
            if is_bounded && searched > MAX_SEARCHED_ROWS && newest < until - 1 {
                found.retain(|((time, _), _)| *time > newest);
                next = Some((newest + 1, String::new()));
                break;
            }
            let mut fragments = Vec::new();
            let goal = searched + ROWS_AT_ONCE;
            while let Some((_, fragment)) = files.pop_if(|_| searched < goal) {
                searched += rows_in(&fragment);
                fragments.push(fragment);
            }
            let filter = Some(filter_of(listing).and(col("time_ms").between(lit(last.unwrap_or(0)), lit(until))));
            let scan = Scan { columns: &["time_ms", "request_id", "_rowaddr"], filter, fragments: &fragments };
            let scanning = scan.run(&latest, |batch| {
                for cells in each_row(batch) {
                    let position = (cells.number::<Int64Type>("time_ms")?, cells.string("request_id")?);
                    if listing.before.as_ref().is_none_or(|before| position < *before) {
                        found.insert((position, cells.number::<UInt64Type>("_rowaddr")?));
                    }
                    if found.len() > listing.most + 1 {
                        found.pop_first();
                    }
                }
                Ok(())
            });
            scanning.await?;
        }
        if found.len() > listing.most {
            found.pop_first();
            next = found.first().map(|(position, _)| position.clone());
        }
        let addresses: Vec<u64> = found.iter().rev().map(|(_, address)| *address).collect();
        if addresses.is_empty() {
            return Ok((Vec::new(), next));
        }
        let rows =
            Box::pin(latest.take_rows(&addresses, ProjectionRequest::from_columns(COLUMNS, latest.schema()))).await?;
        Ok((each_row(&rows).map(row_of).collect::<Result<_, _>>()?, next))
    }
}

fn filter_of(listing: &Listing) -> DfExpr {
    let status = listing.status.map_or(col("status").is_not_null(), |status| col("status").eq(lit(status)));
    let equal = listing.equal.iter().map(|(column, value)| col(*column).eq(lit(value.as_str())));
    equal.chain(listing.confidence_below.map(|most| col("confidence").lt(lit(most)))).fold(status, DfExpr::and)
}

fn row_of(cells: Cells) -> lancedb::Result<RequestRow> {
    Ok(RequestRow {
        time_ms: cells.number::<Int64Type>("time_ms")?,
        id: cells.string("request_id")?,
        key: cells.owned("key")?,
        team: cells.owned("team")?,
        user: cells.owned("user")?,
        model: cells.owned("model")?,
        route: cells.string("route")?,
        stage: cells.string("stage")?,
        status: cells.number::<UInt16Type>("status")?,
        api: cells.string("api")?,
        confidence: cells.number::<Float32Type>("confidence")?,
        reason: cells.string("reason")?,
        duration_ms: cells.number::<Float32Type>("request_ms")?,
        details: cells.owned("details")?,
        backend: cells.owned("backend")?,
        purpose: cells.string("purpose")?,
        outcome: cells.string("outcome")?,
        call_ms: cells.number::<Float32Type>("duration_ms")?,
        tokens: cells.number::<UInt64Type>("prompt_tokens")? + cells.number::<UInt64Type>("completion_tokens")?,
        cost: cells.optional::<Float64Type>("cost")?,
    })
}
