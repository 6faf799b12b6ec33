//! Reads the rows of requests that were split or shadowed.

use std::ops::Range;

use lancedb::expr::col;

use pointsman_base::error::Fault;
use pointsman_context::storage::TrialVisitor;

use super::Ledger;
use crate::{cells::each_row, failed, filters::is_among, journal::Scan};

impl Ledger {
    pub(super) async fn read_trials(&self, times: &Range<i64>, visit: TrialVisitor<'_>) -> Result<(), Fault> {
        let reading = async {
            let Some(latest) = self.journal.latest().await? else { return Ok(()) };
            let filter = Some(col("trial").is_not_null().and(is_among(times)));
            let scan =
                Scan { columns: &["route", "key", "request_id", "trial"], filter, fragments: latest.fragments() };
            let scanning = scan.run(&latest, |batch| {
                for cells in each_row(batch) {
                    let trial = serde_json::from_str(cells.text("trial")?.unwrap_or_default());
                    let trial = trial.map_err(|error| lancedb::Error::Schema { message: error.to_string() })?;
                    visit(
                        cells.text("route")?.unwrap_or_default(),
                        (cells.owned("key")?, cells.string("request_id")?),
                        trial,
                    );
                }
                Ok(())
            });
            scanning.await
        };
        reading.await.map_err(failed("read"))
    }
}
