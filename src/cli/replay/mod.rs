//! `pointsman replay`.

mod text;

use std::path::PathBuf;

use pointsman_base::error::{Fault, counted};
use pointsman_config::Location;
use pointsman_context::telemetry::progress;
use pointsman_engine::{
    experiments::replay::{Rehearsal, Replay},
    gateway::Snapshot,
    spending::times_between,
};

use super::output::{print, print_json};
use crate::offline;

#[derive(clap::Args)]
pub struct Options {
    /// The edited config. The recordings come from the store of `-c`, or with no routes.yaml here from its own
    #[arg(value_name = "NEW.yaml")]
    new: PathBuf,
    /// An age such as 1d, or a date in UTC [default: all that is recorded]
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Compare with this config's decisions, in place of those that were recorded
    #[arg(long, value_name = "OLD.yaml")]
    base: Option<PathBuf>,
    /// Fail if more than this changes, such as 5% or 20 requests, or if a test breaks
    #[arg(long, value_name = "LIMIT", value_parser = limit)]
    max_changed: Option<Limit>,
    /// How many requests' texts to show for each move. With `--markdown` the default is none
    #[arg(long, default_value_t = 3, default_value_if("markdown", "true", "0"), value_name = "COUNT")]
    samples: u8,
    /// Print the result as JSON
    #[arg(long, conflicts_with = "markdown")]
    json: bool,
    /// Print it as a comment for a pull request
    #[arg(long)]
    markdown: bool,
}

#[derive(Clone, Copy)]
enum Limit {
    Percent(f64),
    Requests(usize),
}

fn limit(text: &str) -> Result<Limit, &'static str> {
    let limit = match text.trim().strip_suffix('%') {
        Some(percent) => percent.trim().parse().ok().filter(|it| (0.0..=100.0).contains(it)).map(Limit::Percent),
        None => text.trim().parse().ok().map(Limit::Requests),
    };
    limit.ok_or("expected a share such as 5%, or a whole number of requests")
}

pub fn nothing_recorded(store: &str) -> Fault {
    Fault(format!(
        "{store} has no recorded requests for that time. Set `ledger: {{record: {{keep: 7d}}}}` in the gateway's \
         config, or name its store with `--store`"
    ))
}

pub async fn run(location: &Location, options: Options) -> Result<(), Fault> {
    const AT_ONCE: usize = 16;
    let times = times_between(options.since.as_deref(), None).map_err(Fault)?;
    let load = |path: &PathBuf| Location { path: path.clone(), ..location.clone() }.load().0;
    let new = load(&options.new)?;
    let base = options.base.as_ref().map(load).transpose()?;
    let store = store_of(location, &new)?;
    let services = offline::services(&store).await?;
    if services.store.recordings.pages(&times, 1).await?.rows == 0 {
        return Err(nothing_recorded(&store.uri));
    }
    let new = Snapshot::for_rehearsal(new, &services, None).await?;
    let base = match base {
        Some(base) => Some(Snapshot::for_rehearsal(base, &services, Some(&new)).await?),
        None => None,
    };
    let samples = options.samples.into();
    let rehearsal = Rehearsal { new: &new, base: base.as_ref(), times, most: usize::MAX, samples, at_once: AT_ONCE };
    let replay = rehearsal.run(&services, |requests| progress("replaying", requests)).await?;
    match (options.json, options.markdown) {
        (true, _) => print_json(&replay),
        (_, true) => print(&text::markdown(&replay)),
        _ => print(&text::plain(&replay)),
    }?;
    options.max_changed.map_or(Ok(()), |limit| gate(&replay, limit))
}

/// That of the config in use, if there is one: an edited copy may lie in another folder.
fn store_of(location: &Location, new: &pointsman_config::Config) -> Result<pointsman_config::Store, Fault> {
    let is_absent = location.path == std::path::Path::new(super::DEFAULT_CONFIG) && !location.path.exists();
    Ok(if is_absent || location.store.is_some() { new.store.clone() } else { location.load().0?.store })
}

fn gate(replay: &Replay, limit: Limit) -> Result<(), Fault> {
    let (is_over, allowed) = match limit {
        Limit::Percent(most) => (replay.changed as f64 * 100.0 > most * replay.requests as f64, format!("{most}%")),
        Limit::Requests(most) => (replay.changed > most, most.to_string()),
    };
    match (is_over, replay.broken_tests.len()) {
        (false, 0) => Ok(()),
        (false, broken) => Err(Fault(format!("{} failed", counted(broken, "test")))),
        (true, _) => Err(Fault(format!(
            "{} of {} requests change, and `--max-changed` allows {allowed}",
            replay.changed, replay.requests
        ))),
    }
}
