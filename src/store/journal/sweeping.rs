//! Removes a journal's old versions, and the files that writes left when they were cut short.

use std::{collections::BTreeSet, time::Duration};

use object_store::path::Path;

use super::{Holds, Journal, files::paths_of};
use crate::table_files::{TableFiles, age_of};

/// Time for readers to leave an old version. Also, a writer that has stalled could commit as a version that has come
/// and gone, and that commit would be lost.
pub const OLD_VERSIONS_LAST: Duration = Duration::from_secs(60);

impl Journal {
    /// A younger file that no version names may be another process's write in progress.
    fn stray_age(&self) -> Duration {
        Duration::from_secs(if self.holds == Holds::Texts { 600 } else { 3600 })
    }

    /// True if there are old versions left for a later sweep.
    pub(super) async fn sweep(&self) -> lancedb::Result<bool> {
        if let Some(inbox) = self.inbox.as_ref().filter(|_| !self.ground.place.is_remote()) {
            inbox.remove_strays(self.stray_age()).await?;
        }
        // Listed first, so that a file which is committed meanwhile is seen to be in use.
        let files = TableFiles::list(&self.ground.place, self.name).await?;
        let Some(latest) = self.latest().await? else { return Ok(false) };
        let manifests = files.manifests();
        let mut strays: BTreeSet<&Path> = BTreeSet::new();
        strays.extend(files.unused_by(&latest).filter(|it| age_of(it) > self.stray_age()).map(|it| &it.location));
        if let Some((oldest, _)) = manifests.last().filter(|_| self.holds == Holds::Figures && !strays.is_empty()) {
            // An old file may have been merged only just now, and still have its readers.
            let oldest = Box::pin(latest.checkout_version(*oldest)).await?;
            paths_of(&oldest, oldest.fragments()).iter().for_each(|path| _ = strays.remove(path));
        }
        self.ground.place.remove(strays.into_iter().cloned().collect()).await?;

        let old: BTreeSet<&Path> = manifests.iter().skip(1).map(|(_, path)| *path).collect();
        let ages = files.files.iter().filter(|file| old.contains(&file.location)).map(age_of);
        let expired = ages.filter(|age| *age > OLD_VERSIONS_LAST).count();
        if expired > 0 {
            let older_than = chrono::Duration::seconds(OLD_VERSIONS_LAST.as_secs() as i64);
            Box::pin(latest.cleanup_old_versions(older_than, Some(false), Some(false))).await?;
        }
        Ok(old.len() > expired)
    }

    /// For `forget`. A write that is in progress then fails, and so leaves no file.
    pub async fn remove_unfinished_notes(&self) -> lancedb::Result<()> {
        match &self.inbox {
            Some(inbox) => inbox.remove_strays(Duration::from_secs(1)).await,
            None => Ok(()),
        }
    }
}
