//! `pointsman report`.

use std::path::PathBuf;

use pointsman_base::error::{Fault, counted};
use pointsman_config::{Config, Location};
use pointsman_context::storage::Sums;
use pointsman_engine::{
    experiments::comparison::{self, comparisons},
    spending::{Report, Selection, without_noise},
};

use super::{
    compare, offline,
    output::{amount, print, print_json, section},
};

#[derive(clap::Args)]
pub struct Options {
    /// An age such as 7d, or a date in UTC [default: all of the ledger]
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// The same, for the end. A date is not included
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// One or more of day, key, team, user, model, route, backend, stage and purpose, with commas [default: route]
    #[arg(long, value_name = "GROUPS")]
    by: Vec<String>,
    /// Print it as `GET /admin/spend` does
    #[arg(long, conflicts_with = "csv")]
    json: bool,
    /// Print the groups as CSV
    #[arg(long)]
    csv: bool,
    /// Show only how the sides of splits and shadows compare
    #[arg(long, conflicts_with = "by")]
    compare: bool,
    /// First have this backend score the recorded answers of those sides
    #[arg(long, value_name = "BACKEND")]
    grader: Option<String>,
    /// The most requests that it scores in one run
    #[arg(long, default_value_t = 100, value_name = "COUNT", requires = "grader")]
    most: usize,
    /// Add the requests on which two backends were scored to this file, for `choose`
    #[arg(long, value_name = "FILE.jsonl")]
    outcomes: Option<PathBuf>,
}

pub async fn run(location: &Location, options: Options) -> Result<(), Fault> {
    let by = (!options.by.is_empty()).then(|| options.by.join(","));
    let selection =
        Selection::parse(by.as_deref(), options.since.as_deref(), options.until.as_deref()).map_err(Fault)?;
    let config = location.load().0?;
    let store = offline::store(&config.store).await?;
    let times = selection.times.clone();
    if let Some(grader) = &options.grader {
        compare::grade(&config, &store, &times, grader, options.most).await?;
    }
    if let Some(path) = &options.outcomes {
        compare::export(&config, &store, &times, path).await?;
    }
    if options.compare || options.grader.is_some() || options.outcomes.is_some() {
        let all = comparisons(&store, &times).await?;
        return match (options.json, options.csv) {
            (true, _) => print_json(&serde_json::json!({"comparisons": all})),
            (_, true) => print(&comparison::to_csv(&all)),
            _ if all.is_empty() => print("No request of that time was split or shadowed."),
            _ => print(compare::describe(&all).trim_start()),
        };
    }
    let report = Report::of(&store, &config, selection).await?;
    let has_trials = config.routes.iter().any(|route| route.split.is_some() || route.shadow.is_some());
    match (options.json, options.csv) {
        (true, _) => print_json(&report.to_json()),
        (_, true) => print(&report.to_csv()),
        _ if has_trials => {
            print(&(describe(&report, &config) + &compare::describe(&comparisons(&store, &times).await?)))
        }
        _ => print(&describe(&report, &config)),
    }
}

fn describe(report: &Report, config: &Config) -> String {
    const BAR: f64 = 20.0;
    if report.groups.is_empty() {
        let why =
            if config.ledger.is_on { "A gateway adds to it as it serves" } else { "The config says `ledger: off`" };
        return format!("The ledger in {} has no rows for that time. {why}.", config.store.uri);
    }
    let dearest = report.groups.iter().map(|group| group.sums.cost).fold(f64::MIN_POSITIVE, f64::max);
    let figures = ["requests", "calls", "tokens in", "cached", "tokens out", "cost", "baseline", "saving", ""];
    let header = report.by.iter().map(|it| it.name()).chain(figures).map(String::from).collect();
    let rows = report.groups.iter().map(|group| {
        let Sums { requests, calls, usage, cost, baseline_cost, .. } = group.sums;
        let labels = group.labels.iter().map(|label| label.clone().unwrap_or_else(|| "-".into()));
        let counts = [requests, calls, usage.prompt, usage.cache_read, usage.completion].map(|count| count.to_string());
        let amounts = match group.sums.is_priced() {
            true => [cost, baseline_cost, baseline_cost - cost].map(amount),
            false => ["unpriced", "-", "-"].map(String::from),
        };
        labels.chain(counts).chain(amounts).chain(["█".repeat((cost / dearest * BAR).round() as usize)]).collect()
    });
    summary(report) + &section("Spending", [header].into_iter().chain(rows))
}

fn summary(report: &Report) -> String {
    let Sums { requests, calls, estimated_calls, unpriced_calls, cost, baseline_cost, .. } = report.total;
    let made = format!("{} made {}", counted(requests as usize, "request"), counted(calls as usize, "call"));
    let mut lines = vec![match report.total.is_priced() {
        true => format!("{made}, at a cost of {}.", amount(cost)),
        false => format!("{made}, at a cost that is not known."),
    }];
    let saving = baseline_cost - cost;
    if baseline_cost > 0.0 && (report.baseline.is_some() || without_noise(saving) != 0.0) {
        let models = match &report.baseline {
            Some(usual) => format!("`{usual}`, or to the priced model that it named,"),
            None => "the priced model that it named".into(),
        };
        let outcome = if cost > baseline_cost * (1.0 + 1e-9) { "lost" } else { "saved" };
        lines.push(format!(
            "Sending everything to {models} would have cost {}, so routing {outcome} {} ({:.1}%).",
            amount(baseline_cost),
            amount(saving.abs()),
            100.0 * saving.abs() / baseline_cost
        ));
    }
    if unpriced_calls > 0 {
        let calls = counted(unpriced_calls as usize, "unpriced call");
        lines.push(format!("These figures leave out {calls}. `pointsman prices` finds prices for later ones."));
    }
    if estimated_calls > 0 {
        lines.push(format!("The tokens of {} are estimated.", counted(estimated_calls as usize, "call")));
    }
    lines.join("\n") + "\n"
}
