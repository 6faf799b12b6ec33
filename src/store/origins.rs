//! The `origins` table: which request each learned example was taken from, so that it can be forgotten with it.

use std::sync::Arc;

use arrow::array::{Int64Array, StringArray};
use lancedb::expr::DfExpr;

use pointsman_base::{clock::unix_time_ms, error::Fault};
use pointsman_context::storage::{Learned, Source};

use super::{
    cells::{Cells, Columns, batch_of, schema_of},
    failed,
    journal::{Ground, Holds, Journal},
};

pub(super) const TABLE: &str = "origins";

pub struct Origins(pub Journal);

fn columns(rows: &[(&str, &Source)]) -> Columns {
    let text =
        |cell: fn(&Source) -> Option<&str>| Arc::new(rows.iter().map(|row| cell(row.1)).collect::<StringArray>());
    vec![
        ("time_ms", Arc::new(Int64Array::from_value(unix_time_ms(), rows.len()))),
        ("example", Arc::new(StringArray::from_iter_values(rows.iter().map(|(example, _)| example)))),
        ("key", text(|source| source.key.as_deref())),
        ("request_id", text(|source| Some(&source.request_id))),
        ("user", text(|source| source.user.as_deref())),
    ]
}

impl Origins {
    pub(super) fn new(ground: &Arc<Ground>) -> Self {
        Self(Journal::new(ground, TABLE, schema_of(columns(&[])), Holds::Figures))
    }

    pub async fn add(&self, examples: &[Learned]) -> Result<(), Fault> {
        let rows: Vec<_> = examples.iter().filter_map(|it| Some((it.id.as_str(), it.origin.as_ref()?))).collect();
        if rows.is_empty() {
            return Ok(());
        }
        let adding = async {
            self.0.append(batch_of(columns(&rows))?).await?;
            self.0.tidy().await.or(Ok(()))
        };
        adding.await.map_err(failed("write to"))
    }

    /// The examples whose `key`, `user` and `request_id` pass the filter, each as its key and its id.
    pub(super) async fn examples(&self, filter: DfExpr) -> Result<Vec<(Option<String>, String)>, Fault> {
        let read = |cells: Cells| Ok((cells.owned("key")?, cells.string("example")?));
        self.0.find(&["key", "example"], filter, read).await.map_err(failed("read"))
    }
}
