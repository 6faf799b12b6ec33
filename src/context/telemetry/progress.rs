//! Progress of long work, as a bar on a terminal.

use indicatif::{ProgressBar, ProgressStyle};

/// Less work than this is over before a bar could be read.
const MIN_STEPS: usize = 200;

pub fn progress(activity: &'static str, steps: usize) -> ProgressBar {
    if steps < MIN_STEPS {
        return ProgressBar::hidden();
    }
    tracing::info!(count = steps, "{activity}");
    let style =
        ProgressStyle::with_template("{msg} {bar:40} {pos}/{len}, {eta} left").unwrap_or(ProgressStyle::default_bar());
    ProgressBar::new(steps as u64).with_style(style).with_message(activity)
}
