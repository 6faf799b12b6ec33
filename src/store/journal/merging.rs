//! Merges small files of like size, so that a row is rewritten only a few times however large the journal grows.

use std::collections::BTreeMap;

use lance_table::format::Fragment;

use super::{
    Doomed, Holds, Journal,
    files::{bytes_in, in_parts, rows_in},
};

const MERGED_AT_ONCE: usize = 16;
/// A file of figures is large enough with this many rows.
const ENOUGH_ROWS: u64 = 1 << 18;

impl Journal {
    pub(super) async fn merge(&self) -> lancedb::Result<()> {
        let Some(latest) = self.latest().await? else { return Ok(()) };
        self.holding.lock().bytes = latest.fragments().iter().map(bytes_in).sum();
        let nothing = Doomed::none_of(latest);
        for group in groups(nothing.version.fragments(), self.holds, self.backlog.file_size()) {
            // Of two gateways that merge the same files, one loses.
            if self.replace(&[group.clone()], &nothing).await? {
                self.release(&nothing.version, &group).await?;
            }
        }
        Ok(())
    }
}

/// Each group becomes one file.
fn groups(fragments: &[Fragment], holds: Holds, file_size: u64) -> Vec<Vec<Fragment>> {
    let (size, enough, most): (fn(&Fragment) -> u64, _, _) = match holds {
        Holds::Figures => (|fragment| rows_in(fragment) as u64, ENOUGH_ROWS, u64::MAX),
        Holds::Texts => (bytes_in, file_size * 3 / 4, 2 * file_size),
    };
    let mut groups = Vec::new();
    let mut tiers = BTreeMap::<u32, Vec<Fragment>>::new();
    for fragment in fragments {
        if holds == Holds::Texts && fragment.deletion_file.is_some() {
            groups.push(vec![fragment.clone()]);
        } else if size(fragment) < enough {
            tiers.entry(size(fragment).max(1).ilog(MERGED_AT_ONCE as u64)).or_default().push(fragment.clone());
        }
    }
    for tier in tiers.values() {
        let parts = in_parts(tier, most, size);
        // Only the last part can still grow.
        let growing = parts.last().is_some_and(|last| last.len() < MERGED_AT_ONCE);
        groups.extend(parts[..parts.len() - usize::from(growing)].iter().map(|part| part.to_vec()));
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
            if let Some(group) = groups(&files, Holds::Figures, 0).pop() {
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
