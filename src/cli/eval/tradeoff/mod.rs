//! `pointsman eval` on outcomes: what `choose` would deliver, and at what cost.

mod curve;
mod plot;
mod text;

use pointsman_base::error::Fault;
use pointsman_config::{Candidates, Choose, Config, Location, Outcome, RouteId};

use super::Options;
use crate::{
    offline,
    output::{print, print_json},
};
use curve::{Table, Tradeoff};

pub async fn run(
    location: &Location,
    mut config: Config,
    outcomes: Vec<Outcome>,
    options: &Options,
) -> Result<(), Fault> {
    let route = match route_in(&config, &outcomes, options)? {
        Some(route) => route,
        None => try_out_on(&mut config, location, options, &outcomes)?,
    };
    let gateway = offline::gateway(config).await?;
    let snapshot = gateway.snapshot();
    let (Some(choosers), Some(choose)) = (&snapshot.answerer.choosers, &snapshot.config.routes[route].choose) else {
        return Err(Fault::new("the route has no `choose`"));
    };
    let scored = outcomes.iter().filter_map(|outcome| Some((outcome, choose.candidates.scores_in(outcome)?)));
    let (cases, scores): (Vec<&Outcome>, Vec<_>) = scored.unzip();
    if cases.is_empty() {
        return Err(Fault(format!(
            "no prompt of {} has a score for each of the route's backends",
            options.cases.display()
        )));
    }
    let forecast = choosers.forecast(route, &cases).await?;
    let tradeoff = Tradeoff::of(&Table::new(&choose.candidates, &cases, scores), &forecast, choose.quality);
    if let Some(path) = &options.plot {
        let written = plot::svg(&tradeoff).and_then(|svg| std::fs::write(path, svg).map_err(|error| error.to_string()));
        written.map_err(|cause| Fault(format!("cannot write {}: {cause}", path.display())))?;
    }
    if options.json { print_json(&tradeoff) } else { print(&text::render(&tradeoff)) }
}

/// `None` if no route has `choose`.
fn route_in(config: &Config, outcomes: &[Outcome], options: &Options) -> Result<Option<RouteId>, Fault> {
    if let Some(name) = &options.route {
        return config.known_route(name).map(Some);
    }
    let choosing = || config.routes.iter().enumerate().filter_map(|(id, route)| Some((id, route.choose.as_ref()?)));
    let is_scored = |(_, choose): &(_, &Choose)| outcomes.iter().any(|it| choose.candidates.scores_in(it).is_some());
    match choosing().filter(is_scored).map(|(id, _)| id).collect::<Vec<_>>()[..] {
        [] => Ok(choosing().next().map(|(id, _)| id)),
        [only] => Ok(Some(only)),
        ref several => {
            Err(Fault(format!("the file suits the routes {}. Name one with `--route`", config.names_of(several))))
        }
    }
}

/// Gives the default route a `choose` among the file's backends, fitted to the file. No request is answered with it.
fn try_out_on(
    config: &mut Config,
    location: &Location,
    options: &Options,
    outcomes: &[Outcome],
) -> Result<RouteId, Fault> {
    let scored =
        config.backends.iter().filter(|it| outcomes.iter().any(|outcome| outcome.score_of(&it.name).is_some()));
    let candidates = Candidates::new(scored.cloned().collect());
    if candidates.backends.len() < 2 {
        let cases = options.cases.display();
        let config = location.path.display();
        return Err(Fault(format!("{cases} must have scores for at least two backends of {config}")));
    }
    let choose =
        Choose { candidates, actions: Vec::new(), outcomes: outcomes.into(), quality: Choose::DEFAULT_QUALITY };
    config.routes[config.routing.default].choose = Some(choose);
    Ok(config.routing.default)
}
