//! The real binary on port 0, scripted backends, and a client.

mod backend;
mod client;
mod outcomes;
mod process;
mod teacher;
mod tls;

use std::time::{Duration, Instant};

pub use backend::*;
pub use client::*;
pub use outcomes::*;
pub use process::*;
pub use serde_json::{Value, json};
pub use teacher::*;
pub use tls::{CERTIFICATES, backends_use_tls};

/// Routes for the weather, a bank, music and opening hours, with `chat` as the default.
pub const ASSISTANT: &str = include_str!("assistant.yaml");

/// Long enough for a busy machine. No test measures time.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !holds().await {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[track_caller]
pub fn assert_has(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

#[track_caller]
pub fn assert_lacks(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(!text.contains(part), "{part:?} is in: {text}");
    }
}
