//! The expiry of a journal whose rows only grow old.

use async_trait::async_trait;
use lancedb::expr::{col, lit};

use pointsman_base::clock::unix_time_ms;
use pointsman_context::storage::Retention;

use super::{Doomed, Expiry, Journal, PerFile, Span};

pub struct ByAge<'a> {
    pub journal: &'a Journal,
    pub spans: &'a PerFile<Span>,
}

#[async_trait]
impl Expiry for ByAge<'_> {
    async fn doomed(&self, limits: Option<Retention>) -> lancedb::Result<Option<Doomed>> {
        let Some(limits) = limits else { return Ok(None) };
        let Some(latest) = self.journal.latest().await? else { return Ok(None) };
        let oldest_kept = unix_time_ms() - limits.keep.as_millis() as i64;
        let fragments = latest.fragments().clone();
        let spans = self.spans.of(&latest, &fragments).await?;
        let mut doomed = Doomed::none_of(latest);
        let mut straddling = Vec::new();
        for (fragment, span) in fragments.iter().zip(spans) {
            if span.newest < oldest_kept {
                doomed.fragments.insert(fragment.id);
            } else if span.oldest < oldest_kept {
                straddling.push(fragment.clone());
            }
        }
        doomed.add_where(col("time_ms").lt(lit(oldest_kept)), &straddling).await?;
        Ok(Some(doomed))
    }
}
