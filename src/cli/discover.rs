//! `pointsman discover`.

use serde_json::json;

use pointsman_base::error::{Fault, counted};
use pointsman_config::{Config, Location};
use pointsman_engine::{
    experiments::discovery::{Discovery, Group, LIKENESS, discover},
    spending::times_between,
};

use super::{
    offline,
    output::{one_line, print, print_json},
    replay::nothing_recorded,
};

#[derive(clap::Args)]
pub struct Options {
    /// An age such as 1d, or a date in UTC [default: all that is recorded]
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// How many of the largest groups to print
    #[arg(long, default_value_t = 10, value_name = "COUNT")]
    groups: usize,
    /// How alike a group's requests must be, from 0 to 1. More gives smaller and purer groups
    #[arg(long, default_value_t = LIKENESS, value_name = "COSINE", value_parser = cosine)]
    likeness: f32,
    /// Print the groups as JSON, with all their texts
    #[arg(long)]
    json: bool,
}

fn cosine(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|cosine| (0.0..=1.0).contains(cosine)).ok_or("expected a number from 0 to 1")
}

pub async fn run(location: &Location, options: Options) -> Result<(), Fault> {
    let times = times_between(options.since.as_deref(), None).map_err(Fault)?;
    let config = location.load().0?;
    let services = offline::services(&config.store).await?;
    let mut found = discover(&config, &services, &times, options.likeness).await?;
    if found.requests == 0 {
        return Err(nothing_recorded(&config.store.uri));
    }
    found.groups.truncate(options.groups);
    if options.json { print_json(&found) } else { print(&as_routes(&found, &config)?) }
}

/// All of it is YAML, to go under `routes:`.
fn as_routes(Discovery { requests, unmatched, groups }: &Discovery, config: &Config) -> Result<String, Fault> {
    let advice = match groups.is_empty() {
        true => "No three of them are alike.",
        false => {
            "Paste what you want under `routes:`, give each its backend, and try the edit with `pointsman replay`."
        }
    };
    let mut yaml = format!(
        "# Of {}, {unmatched} went to the default or were unsure.\n# {advice}\n",
        counted(*requests, "recorded request")
    );
    let answering = config.backends.iter().find(|backend| !backend.dialect.protocols.is_empty());
    let action = match config.routes[config.routing.default].backend().or(answering) {
        Some(backend) => ("backend", &*backend.name),
        None => ("reply", "Write the answer here."),
    };
    for Group { name, count, share, routes, utterances, .. } in groups {
        let went: Vec<_> = routes.iter().take(3).map(|(route, count)| format!("{route} ({count})")).collect();
        let count = counted(*count, "request");
        let went = one_line(&went.join(", "), 200);
        yaml += &format!("\n  # {count}, {:.1}% of traffic. They went to {went}.\n", 100.0 * share);
        let utterances: Vec<_> = utterances.iter().map(|text| one_line(text, usize::MAX)).collect();
        let route = serde_yaml::to_string(&json!([{"name": name, action.0: action.1, "utterances": utterances}]));
        yaml.extend(route.map_err(|error| Fault(error.to_string()))?.lines().map(|line| format!("  {line}\n")));
    }
    Ok(yaml)
}
