//! Frees a full disk. A commit needs room too, so here the files go first and the table follows.

use std::time::Duration;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use lance_table::format::Fragment;
use tokio::time::timeout;

use pointsman_context::storage::Retention;

use super::{
    Expiry, Holds, Journal,
    files::{bytes_in, paths_of},
    removal::update,
};
use crate::health::is_disk_full;

/// How long a write waits for the room.
const PATIENCE: Duration = Duration::from_secs(5);

/// Fragments whose files are gone, and which the table still names.
#[derive(Default)]
pub struct Vacated {
    fragments: Vec<Fragment>,
    /// Those of their rows that are to stay.
    survivors: Vec<RecordBatch>,
}

impl Journal {
    /// Whether a write found the disk full, and may now be tried again.
    pub(super) async fn has_made_room_after(&self, outcome: &lancedb::Result<()>) -> bool {
        if self.holds == Holds::Figures || !outcome.as_ref().is_err_and(|error| is_disk_full(error)) {
            return false;
        }
        let full_at = *self.ground.health.full_at.borrow();
        let mut sheddings = self.shed_at.subscribe();
        timeout(PATIENCE, sheddings.wait_for(|shed_at| *shed_at >= full_at)).await.is_ok()
    }

    /// Gives up what has expired. A journal of texts then gives up what a cap of three quarters of it would take.
    pub(super) async fn shed(&self, keep: Duration, expiry: &dyn Expiry, vacated: &mut Vacated) -> lancedb::Result<()> {
        self.sweep().await?;
        if let Some(inbox) = &self.inbox {
            inbox.remove_if_all_older_than(keep).await?;
        }
        let Some((_, sizes)) = self.latest_with_sizes().await? else { return Ok(()) };
        let limits = Retention { keep, size: sizes.iter().sum::<u64>() as usize / 4 * 3 };
        let Some(mut doomed) = expiry.doomed(Some(limits)).await? else { return Ok(()) };
        let mut touched = doomed.touched();
        touched.sort_by_key(|fragment| doomed.survivors_in(fragment));
        let whole = touched.iter().take_while(|fragment| doomed.survivors_in(fragment) == 0).count();
        // If no file can go whole, the rest of one waits in memory. A file of figures is too large for that.
        let first = &touched[..whole.max(usize::from(self.holds == Holds::Texts)).min(touched.len())];
        if first.is_empty() {
            return Ok(());
        }
        if whole == 0 {
            vacated.survivors = self.survivors(first, &doomed).await?.try_collect().await?;
        }
        vacated.fragments = first.into();
        self.ground.place.remove(paths_of(&doomed.version, first)).await?;
        self.holding.lock().shed += doomed.early;
        tracing::warn!(
            rows_before_their_time = doomed.early,
            bytes_held = doomed.version.fragments().iter().map(bytes_in).sum::<u64>(),
            "the store's disk is full, so the oldest part of its table `{}` is removed. Give it more room, or lower \
             the table's size",
            self.name
        );
        self.catch_up_with(vacated).await?;
        doomed.spare(first);
        self.remove(&doomed, Some(expiry)).await.map(drop)
    }

    /// Brings the table in line with its files. After a failure it is called again.
    pub(super) async fn catch_up_with(&self, vacated: &mut Vacated) -> lancedb::Result<()> {
        if !vacated.fragments.is_empty() {
            let latest = self.latest_or_new().await?;
            let ids = vacated.fragments.iter().map(|fragment| fragment.id);
            self.commit(latest, update(ids, Vec::new(), Vec::new()), None)
                .await?
                .ok_or_else(|| self.failure("is busy"))?;
            vacated.fragments.clear();
        }
        if !vacated.survivors.is_empty() {
            self.append_to_table(vacated.survivors.clone()).await?;
            vacated.survivors.clear();
        }
        Ok(())
    }
}
