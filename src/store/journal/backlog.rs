//! What this process has appended since it last tended a journal. It calls for the next round, and holds writers back
//! while tending is far behind. That is what keeps the disk within twice the cap.

use std::time::Duration;

use tokio::{sync::watch, time::timeout};

/// A round is due after this many writes, or after a file's worth of bytes. Writers wait at four times either.
const WRITES_IN_A_ROUND: u64 = 64;
const MOST_ROUNDS_BEHIND: u64 = 4;
const PATIENCE: Duration = Duration::from_secs(10);
const SMALLEST_FILE: u64 = 64 << 10;
const LARGEST_FILE: u64 = 4 << 20;

#[derive(Default)]
pub struct Backlog(watch::Sender<Pending>);

#[derive(Clone, Copy, Default)]
pub struct Pending {
    pub writes: u64,
    pub bytes: u64,
    /// The most bytes that the journal may hold, if that is limited.
    cap: Option<u64>,
}

impl Pending {
    /// Files are small beside the cap, because they are rewritten whole.
    fn file_size(&self) -> u64 {
        self.cap.map_or(LARGEST_FILE, |cap| (cap / 16).clamp(SMALLEST_FILE, LARGEST_FILE))
    }

    fn rounds(&self) -> u64 {
        (self.writes / WRITES_IN_A_ROUND).max(self.bytes / self.file_size())
    }
}

impl Backlog {
    pub fn pending(&self) -> Pending {
        *self.0.borrow()
    }

    pub fn file_size(&self) -> u64 {
        self.pending().file_size()
    }

    /// The most that is rewritten before the files that it replaces are removed.
    pub fn step_size(&self) -> u64 {
        self.pending().cap.map_or(u64::MAX, |cap| cap / 8)
    }

    pub fn set_cap(&self, cap: Option<u64>) {
        self.0.send_modify(|pending| pending.cap = cap);
    }

    pub fn add(&self, bytes: u64) {
        self.0.send_modify(|pending| {
            pending.writes += 1;
            pending.bytes += bytes;
        });
    }

    pub fn settle(&self, tended: Pending) {
        self.0.send_modify(|pending| {
            pending.writes -= tended.writes;
            pending.bytes -= tended.bytes;
        });
    }

    pub async fn until_due(&self) {
        let _ = self.0.subscribe().wait_for(|pending| pending.rounds() > 0).await;
    }

    pub async fn wait_for_room(&self) -> lancedb::Result<()> {
        let mut changes = self.0.subscribe();
        let has_room = timeout(PATIENCE, changes.wait_for(|it| it.rounds() < MOST_ROUNDS_BEHIND)).await.is_ok();
        has_room.then_some(()).ok_or_else(|| lancedb::Error::Runtime { message: "it is not keeping up".into() })
    }
}
