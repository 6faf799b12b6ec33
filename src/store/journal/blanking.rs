//! Takes one value out of a column, and leaves the rest of its rows.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use lancedb::expr::{col, lit};

use super::{Doomed, Journal, inbox::Moved};
use crate::column;

#[derive(Clone)]
pub struct Blanked {
    column: &'static str,
    value: Arc<str>,
}

impl Blanked {
    pub(super) fn taken_from(&self, rows: &RecordBatch) -> lancedb::Result<RecordBatch> {
        let cells = column::<StringArray>(rows, self.column)?.iter();
        let others: StringArray = cells.map(|cell| cell.filter(|cell| *cell != &*self.value)).collect();
        let mut columns = rows.columns().to_vec();
        columns[rows.schema_ref().index_of(self.column)?] = Arc::new(others);
        Ok(RecordBatch::try_new(rows.schema(), columns)?)
    }
}

impl Journal {
    /// Returns how many rows had it. The files that had it stay until the table's history is dropped.
    pub async fn blank(&self, column: &'static str, value: &str) -> lancedb::Result<usize> {
        let has_value = col(column).eq(lit(value));
        self.empty_whole_inbox().await?;
        let count = self.find(&["time_ms"], has_value.clone(), |_| Ok(())).await?.len();
        let is_blanked = || async {
            let is_inbox_empty = self.empty_inbox(Moved::All).await?;
            let Some(latest) = self.latest().await? else { return Ok(is_inbox_empty) };
            let mut having = Doomed::none_of(latest.clone());
            having.add_where(has_value.clone(), latest.fragments()).await?;
            let mut files = having.touched();
            // A row that has expired is only marked, so its file may have the value too.
            let marked = latest.fragments().iter().filter(|it| it.deletion_file.is_some() && !files.contains(it));
            files.extend(marked.cloned().collect::<Vec<_>>());
            let mut rewriting = Doomed::none_of(latest);
            rewriting.blanked = Some(Blanked { column, value: value.into() });
            let mut is_whole = is_inbox_empty;
            for file in files {
                is_whole &= self.replace(&[vec![file]], &rewriting).await?;
            }
            Ok(is_whole)
        };
        self.until_done(is_blanked).await.map(|()| count)
    }
}
