//! Which responses stay. A turn stays for as long as a later turn needs it, so a conversation goes as a whole.
//!
//! Past the cap, each key keeps its latest conversations, up to an equal share. What one key does not use of its
//! share is divided among the others.

use std::collections::{HashMap, HashSet};

use pointsman_base::clock::unix_time_ms;
use pointsman_context::storage::Retention;

use super::index::{Entry, View};

/// What is left after an eviction. The rest is room to grow into, so that files are not rewritten at each round.
pub fn usable(cap: usize) -> u64 {
    cap as u64 / 8 * 7
}

/// The largest share with which all of `sizes`, and `others` more keys that take their whole share, fit into `room`.
pub fn share(mut sizes: Vec<u64>, others: usize, mut room: u64) -> u64 {
    sizes.sort_unstable();
    for (position, size) in sizes.iter().enumerate() {
        let equal = room / (sizes.len() - position + others) as u64;
        if *size > equal {
            return equal;
        }
        room -= size;
    }
    room.checked_div(others as u64).unwrap_or(u64::MAX)
}

pub struct Verdict {
    pub staying: HashSet<u64>,
    /// The bytes that each owner keeps.
    pub sizes: HashMap<u64, u64>,
    /// How many responses go although they are neither old nor deleted.
    pub early: u64,
}

pub fn judge(view: &View, limits: Retention) -> Verdict {
    let oldest_kept = unix_time_ms() - limits.keep.as_millis() as i64;
    let deleted: HashSet<u64> = view.segments.iter().flat_map(|it| &it.deletions).map(|(serial, _)| *serial).collect();
    let mut wanted: Vec<&Entry> = view.segments.iter().flat_map(|segment| &segment.entries).collect();
    wanted.retain(|entry| entry.head.time_ms > oldest_kept && !deleted.contains(&entry.head.serial));
    wanted.sort_unstable_by_key(|entry| (-entry.head.time_ms, entry.head.serial));
    wanted.dedup_by_key(|entry| entry.head.serial);
    let all = keep_latest(view, &wanted, u64::MAX);
    if all.sizes.values().sum::<u64>() <= limits.size as u64 {
        return all;
    }
    let share = share(all.sizes.into_values().collect(), 0, usable(limits.size));
    drop(all.staying);
    keep_latest(view, &wanted, share)
}

/// `wanted` has the newest first.
fn keep_latest(view: &View, wanted: &[&Entry], share: u64) -> Verdict {
    let mut verdict = Verdict { staying: HashSet::new(), sizes: HashMap::new(), early: 0 };
    let mut full = HashSet::new();
    let mut search = view.search();
    let mut needed = Vec::new();
    for entry in wanted {
        if full.contains(&entry.owner) {
            continue;
        }
        let mut next = Some(entry.head);
        while let Some(head) = next.filter(|head| !verdict.staying.contains(&head.serial)) {
            needed.push(head);
            next = head.parent.and_then(|parent| search.find(parent.serial)).map(|(_, parent)| parent.head);
        }
        let bytes: u64 = needed.iter().map(|head| u64::from(head.bytes)).sum();
        let size = verdict.sizes.entry(entry.owner).or_default();
        if *size + bytes > share {
            full.insert(entry.owner);
        } else {
            *size += bytes;
            verdict.staying.extend(needed.iter().map(|head| head.serial));
        }
        needed.clear();
    }
    verdict.early = wanted.iter().filter(|entry| !verdict.staying.contains(&entry.head.serial)).count() as u64;
    verdict
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_small_keys_leave_is_divided_among_the_large() {
        assert_eq!(share(vec![500, 10, 900, 30], 0, 240), 100);
        assert_eq!(share(vec![10, 30], 0, 240), u64::MAX);
        assert_eq!(share(vec![10, 30], 1, 240), 200);
        assert_eq!(share(vec![10, 900], 1, 240), 115);
    }
}
