//! Finds requests in the ledger by their ids, and reads only the files that may have one.

use std::collections::{HashMap, HashSet};

use arrow::array::{RecordBatch, StringArray};
use lance_core::utils::bloomfilter::sbbf::Sbbf;
use lance_table::format::Fragment;
use lancedb::expr::col;

use pointsman_context::storage::{Feedback, RequestName};

use super::Ledger;
use crate::{
    cells::each_row,
    column, feedback,
    filters::is_one_of,
    journal::{Scan, Summary, rows_in},
};

/// Most requests that are asked for are among this many of the latest rows.
const RECENT_ROWS: usize = 100_000;
/// How often a file is read for an id that it lacks. This takes about two bytes of memory for a row.
const FALSE_ALARMS: f64 = 0.005;

/// A Bloom filter of a file's request ids.
pub struct Ids(Sbbf);

impl Summary for Ids {
    const COLUMNS: &[&str] = &["request_id"];

    fn begin(fragment: &Fragment) -> lancedb::Result<Self> {
        let filter = Sbbf::with_ndv_fpp(rows_in(fragment) as u64, FALSE_ALARMS);
        filter.map(Self).map_err(|error| lancedb::Error::Runtime { message: error.to_string() })
    }

    fn add(&mut self, rows: &RecordBatch) -> lancedb::Result<()> {
        column::<StringArray>(rows, "request_id")?.iter().flatten().for_each(|id| self.0.insert(id));
        Ok(())
    }
}

impl Ledger {
    pub(super) async fn read_requests(
        &self,
        wanted: &HashSet<RequestName>,
    ) -> lancedb::Result<HashMap<RequestName, Feedback>> {
        let mut found = HashMap::<RequestName, Feedback>::new();
        let Some(latest) = self.journal.latest().await? else { return Ok(found) };
        let mut rows = 0;
        let is_beyond = |fragment| {
            rows += rows_in(fragment);
            rows > RECENT_ROWS
        };
        let (older, recent) = latest.fragments().split_at(latest.fragments().iter().rposition(is_beyond).unwrap_or(0));
        for fragments in [recent, older] {
            let ids: Vec<_> = wanted.iter().filter(|it| !found.contains_key(*it)).map(|(_, id)| id.as_str()).collect();
            if ids.is_empty() {
                break;
            }
            let filtered = fragments.iter().zip(self.ids.of(&latest, fragments).await?);
            let likely = filtered.filter(|(_, filter)| ids.iter().any(|id| filter.0.check(*id)));
            let fragments: Vec<Fragment> = likely.map(|(fragment, _)| fragment.clone()).collect();
            let filter = Some(is_one_of("request_id", &ids).and(col("status").is_not_null()));
            let scanning =
                Scan { columns: &feedback::OF_REQUEST, filter, fragments: &fragments }.run(&latest, |batch| {
                    for cells in each_row(batch) {
                        let row = feedback::row_of(cells, 0.0)?;
                        let name = (row.key.clone(), row.request_id.clone());
                        if wanted.contains(&name) && found.get(&name).is_none_or(|known| known.time_ms <= row.time_ms) {
                            found.insert(name, row);
                        }
                    }
                    Ok(())
                });
            scanning.await?;
        }
        Ok(found)
    }
}
