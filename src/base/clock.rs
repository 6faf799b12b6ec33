//! The time of day.

pub const DAY_MS: i64 = 24 * 3600 * 1000;

pub fn unix_time() -> u64 {
    unix_time_ms() as u64 / 1000
}

pub fn unix_time_ms() -> i64 {
    std::time::SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64)
}
