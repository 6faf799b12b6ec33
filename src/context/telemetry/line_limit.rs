//! Bounds the rate of log lines that a stranger can cause.

use parking_lot::Mutex;

use pointsman_base::clock::unix_time;

const LINES_A_SECOND: u32 = 10;

#[derive(Default)]
pub struct LineLimit(Mutex<Second>);

#[derive(Default)]
struct Second {
    time: u64,
    lines: u32,
    unlogged: u64,
}

impl LineLimit {
    /// If a line may be written, how many were left out since the last one.
    pub fn admit(&self) -> Option<u64> {
        let mut second = self.0.lock();
        let now = unix_time();
        if second.time != now {
            second.time = now;
            second.lines = 0;
        }
        if second.lines == LINES_A_SECOND {
            second.unlogged += 1;
            return None;
        }
        second.lines += 1;
        Some(std::mem::take(&mut second.unlogged))
    }
}
