//! Merges small files of like size, so that a row is rewritten only a few times however large the journal grows.

use std::collections::BTreeMap;

use arrow::array::{RecordBatch, UInt64Array};
use lance::Dataset;
use lance_table::format::Fragment;

use super::{
    Doomed, Holds, Journal, Summary,
    files::{bytes_in, in_parts, rows_in},
};
use crate::{column, retry::retry_if_pruned};

const MERGED_AT_ONCE: usize = 16;
/// A file of figures is large enough with this many rows.
const ENOUGH_ROWS: u64 = 1 << 18;

/// What a file of texts counts against the cap. Its own size is no guide, as it may be a hundredth of that.
pub struct Weight(u64);

impl Summary for Weight {
    const COLUMNS: &[&str] = &["bytes"];

    fn begin(_: &Fragment) -> lancedb::Result<Self> {
        Ok(Self(0))
    }

    fn add(&mut self, rows: &RecordBatch) -> lancedb::Result<()> {
        self.0 += column::<UInt64Array>(rows, "bytes")?.values().iter().sum::<u64>();
        Ok(())
    }
}

impl Journal {
    /// Returns the size of all the fragments together.
    pub(super) async fn merge(&self) -> lancedb::Result<u64> {
        let Some((latest, sizes)) = retry_if_pruned(|_| self.latest_with_sizes()).await? else { return Ok(0) };
        self.holding.lock().bytes = latest.fragments().iter().map(bytes_in).sum();
        let nothing = Doomed::none_of(latest);
        let files: Vec<(&Fragment, u64)> = nothing.version.fragments().iter().zip(sizes).collect();
        for group in groups(&files, self.holds, self.backlog.file_size()) {
            // Of two gateways that merge the same files, one loses.
            if self.replace(std::slice::from_ref(&group), &nothing).await? {
                self.release(&nothing.version, &group).await?;
            }
        }
        Ok(files.iter().map(|(_, size)| size).sum())
    }

    /// The size of each fragment: its weight if it holds texts, and else its rows.
    pub(super) async fn latest_with_sizes(&self) -> lancedb::Result<Option<(Dataset, Vec<u64>)>> {
        let Some(latest) = self.latest().await? else { return Ok(None) };
        let sizes = match self.holds {
            Holds::Figures => latest.fragments().iter().map(|fragment| rows_in(fragment) as u64).collect(),
            Holds::Texts => self.weights.of(&latest, latest.fragments()).await?.iter().map(|it| it.0).collect(),
        };
        Ok(Some((latest, sizes)))
    }
}

/// Each group becomes one file.
fn groups(files: &[(&Fragment, u64)], holds: Holds, file_size: u64) -> Vec<Vec<Fragment>> {
    let (enough, most) = match holds {
        Holds::Figures => (ENOUGH_ROWS, u64::MAX),
        Holds::Texts => (file_size * 3 / 4, 2 * file_size),
    };
    let mut groups = Vec::new();
    let mut tiers = BTreeMap::<u32, Vec<(&Fragment, u64)>>::new();
    for (fragment, size) in files.iter().copied() {
        if holds == Holds::Texts && fragment.deletion_file.is_some() {
            groups.push(vec![fragment.clone()]);
        } else if size < enough {
            tiers.entry(size.max(1).ilog(MERGED_AT_ONCE as u64)).or_default().push((fragment, size));
        }
    }
    for tier in tiers.values() {
        let mut parts = in_parts(tier, most, |(_, size)| *size);
        // Only the last part can still grow.
        parts.pop_if(|last| last.len() < MERGED_AT_ONCE);
        groups.extend(parts.iter().map(|part| part.iter().map(|(fragment, _)| Fragment::clone(fragment)).collect()));
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_rewritten_a_few_times_and_few_files_are_left() {
        let file = |rows| Fragment::new(0).with_physical_rows(rows);
        let mut files: Vec<Fragment> = Vec::new();
        let mut rewritten = 0;
        let appended = 20_000;
        for id in 0..appended {
            files.push(Fragment { id: 2 * id, ..file(100) });
            let sized: Vec<_> = files.iter().map(|file| (file, rows_in(file) as u64)).collect();
            if let Some(group) = groups(&sized, Holds::Figures, 0).pop() {
                let rows = group.iter().map(rows_in).sum();
                files.retain(|file| !group.contains(file));
                files.push(Fragment { id: 2 * id + 1, ..file(rows) });
                rewritten += rows as u64;
            }
        }
        assert!(rewritten <= 3 * 100 * appended, "{rewritten}");
        assert!(files.len() < 4 * MERGED_AT_ONCE, "{}", files.len());
    }
}
