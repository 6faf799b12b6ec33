//! Every write adds a version and a file, and LanceDB removes neither by itself.

use std::time::SystemTime;

use lancedb::{
    Table,
    table::{CompactionOptions, Duration, OptimizeAction},
};

const MAX_VERSIONS: usize = 24;
/// Another process may still be reading one of the latest.
const KEPT_VERSIONS: usize = 8;

pub async fn tidy(table: &Table) -> lancedb::Result<()> {
    let mut versions = table.list_versions().await?;
    if versions.len() <= MAX_VERSIONS {
        return Ok(());
    }
    versions.sort_by_key(|version| version.version);
    compact(table).await?;
    let oldest_kept = SystemTime::from(versions[versions.len() - KEPT_VERSIONS].timestamp);
    let older_than = Duration::from_std(oldest_kept.elapsed().unwrap_or_default()).ok();
    // Unverified files may be another process's write in progress.
    let prune =
        OptimizeAction::Prune { older_than, delete_unverified: Some(false), error_if_tagged_old_versions: Some(false) };
    table.optimize(prune).await.map(drop)
}

pub async fn compact(table: &Table) -> lancedb::Result<()> {
    table
        .optimize(OptimizeAction::Compact { options: CompactionOptions::default(), remap_options: None })
        .await
        .map(drop)
}
