//! Finds requests in the ledger by their ids.

use std::collections::{HashMap, HashSet};

use lancedb::expr::col;

use pointsman_base::error::Fault;
use pointsman_context::storage::{Feedback, RequestName};

use super::Ledger;
use crate::{
    cells::each_row,
    failed, feedback,
    filters::is_one_of,
    journal::{Scan, rows_in},
};

/// Most requests that are asked for are among this many of the latest rows.
const RECENT_ROWS: usize = 100_000;

impl Ledger {
    pub(super) async fn read_requests(
        &self,
        wanted: &HashSet<RequestName>,
    ) -> Result<HashMap<RequestName, Feedback>, Fault> {
        let finding = async {
            let mut found = HashMap::<RequestName, Feedback>::new();
            let Some(latest) = self.journal.latest().await? else { return Ok(found) };
            let mut rows = 0;
            let is_beyond = |fragment| {
                rows += rows_in(fragment);
                rows > RECENT_ROWS
            };
            let (older, recent) =
                latest.fragments().split_at(latest.fragments().iter().rposition(is_beyond).unwrap_or(0));
            for fragments in [recent, older] {
                let ids: Vec<_> = wanted.iter().filter(|it| !found.contains_key(*it)).map(|(_, id)| id).collect();
                if ids.is_empty() {
                    break;
                }
                let filter = Some(is_one_of("request_id", &ids).and(col("status").is_not_null()));
                let scanning = Scan { columns: &feedback::OF_REQUEST, filter, fragments }.run(&latest, |batch| {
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
        };
        Box::pin(finding).await.map_err(failed("read"))
    }
}
