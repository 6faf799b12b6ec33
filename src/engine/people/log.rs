//! Reads the log of changes into the keyring, and adds to it.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use pointsman_base::error::Fault;

use super::{Change, Keyring, StoredKey};

const READ_AT_ONCE: usize = 32;
/// A start reads about this many entries at most, besides the summary.
const SUMMARY_EVERY: u64 = 500;
/// Other gateways may keep taking the next number.
const MAX_APPENDS: usize = 100;

/// A line of a summary.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Summary {
    WasUsed(bool),
    Key(Arc<StoredKey>),
}

impl Keyring {
    /// It fails on an entry that is missing or damaged, because that one may have revoked a key.
    pub async fn load(&self) -> Result<(), Fault> {
        let mut position = self.position.lock().await;
        if let Some((number, summary)) = self.log.summary().await? {
            let mut keys = self.keys.write();
            for line in lines_in(&summary) {
                match line? {
                    Summary::WasUsed(was_used) => keys.was_used = was_used,
                    Summary::Key(key) => keys.put(Arc::unwrap_or_clone(key)),
                }
            }
            *position = number;
        }
        self.read_to_last(&mut position).await
    }

    /// Reads what other processes have added. With nothing new, it makes one request of the store.
    pub async fn catch_up(&self) -> Result<(), Fault> {
        self.read_on(&mut *self.position.lock().await).await
    }

    async fn read_on(&self, position: &mut u64) -> Result<(), Fault> {
        const ONE_BY_ONE: usize = 4;
        for _ in 0..ONE_BY_ONE {
            let Some(entry) = self.log.read(*position + 1).await? else { return Ok(()) };
            self.apply(&lines_in(&entry).collect::<Result<Vec<_>, _>>()?, position);
        }
        self.read_to_last(position).await
    }

    async fn read_to_last(&self, position: &mut u64) -> Result<(), Fault> {
        let last = self.log.last(*position).await?;
        let mut entries = stream::iter(*position + 1..=last).map(|it| self.entry(it)).buffered(READ_AT_ONCE).boxed();
        while let Some(changes) = entries.try_next().await? {
            self.apply(&changes, position);
        }
        Ok(())
    }

    async fn entry(&self, number: u64) -> Result<Vec<Change>, Fault> {
        let missing = || Fault(format!("entry {number} of the store's `changes` is missing. Restore it from a backup"));
        lines_in(&self.log.read(number).await?.ok_or_else(missing)?).collect()
    }

    fn apply(&self, changes: &[Change], position: &mut u64) {
        let mut keys = self.keys.write();
        for change in changes {
            keys.apply(change);
        }
        *position += 1;
    }

    /// `decide` sees every earlier change, and is asked again if another process gets one in first.
    pub(super) async fn write<T>(&self, decide: impl Fn() -> (Vec<Change>, T)) -> Result<T, Fault> {
        let mut position = self.position.lock().await;
        for _ in 0..MAX_APPENDS {
            self.read_on(&mut position).await?;
            let (changes, outcome) = decide();
            if changes.is_empty() {
                return Ok(outcome);
            }
            if self.log.append(*position + 1, &as_lines(&changes)).await? {
                self.apply(&changes, &mut position);
                self.summarise_if_due(*position).await;
                return Ok(outcome);
            }
        }
        Err(Fault::new("the store's `changes` keeps being added to by others. Try again"))
    }

    async fn summarise_if_due(&self, position: u64) {
        if !position.is_multiple_of(SUMMARY_EVERY) {
            return;
        }
        let was_used = self.keys.read().was_used;
        let summary =
            as_lines([Summary::WasUsed(was_used)].into_iter().chain(self.all().into_iter().map(Summary::Key)));
        if let Err(fault) = self.log.summarise(position, summary).await {
            tracing::warn!("the keys could not be summarised, so a start takes longer for now: {fault}");
        }
    }

    /// For a change to something other than a key.
    pub async fn record(&self, change: Change) -> Result<(), Fault> {
        self.write(|| (vec![change.clone()], ())).await
    }

    /// The newest first, from at most `most` entries below `before`. Also returns where the next page begins.
    pub async fn history(&self, before: Option<u64>, most: u64) -> Result<(Vec<Change>, Option<u64>), Fault> {
        self.catch_up().await?;
        let end = (*self.position.lock().await + 1).min(before.unwrap_or(u64::MAX));
        let start = end.saturating_sub(most).max(1);
        let entries = stream::iter(start..end).map(|number| self.entry(number)).buffered(READ_AT_ONCE).boxed();
        let mut changes = entries.try_concat().await?;
        changes.reverse();
        Ok((changes, Some(start).filter(|start| *start > 1)))
    }
}

fn as_lines(items: impl IntoIterator<Item = impl Serialize>) -> Vec<u8> {
    let mut lines = Vec::new();
    for item in items {
        lines.extend_from_slice(pointsman_wire::Json::of(&item).bytes());
        lines.push(b'\n');
    }
    lines
}

fn lines_in<T: DeserializeOwned>(bytes: &[u8]) -> impl Iterator<Item = Result<T, Fault>> {
    let unknown = |error| Fault(format!("the store's `changes` has a line that this Pointsman cannot read: {error}"));
    serde_json::Deserializer::from_slice(bytes).into_iter().map(move |line| line.map_err(unknown))
}
