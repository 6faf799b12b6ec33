//! `pointsman test`.

use super::{
    eval::{Outcome, decide_all},
    output::{one_line, print},
};
use crate::{
    config::Location,
    error::{Fault, counted},
    gateway::Gateway,
};

pub async fn run(location: &Location) -> Result<(), Fault> {
    let gateway = Gateway::offline(location).await?;
    let snapshot = gateway.snapshot();
    let config = &snapshot.config;
    if config.tests.is_empty() {
        let example = "tests: [{text: \"why does my loop never end?\", route: code}]";
        return Err(Fault(format!("{} has no tests. Add some, such as: {example}", location.path.display())));
    }
    let outcomes = decide_all(&gateway, &config.tests).await?;
    let failures: Vec<&Outcome> = outcomes.iter().filter(|outcome| !outcome.is_right()).collect();
    for failure in &failures {
        let (text, expected, decision) =
            (failure.case.request.latest_user_text(), &failure.case.routes, &failure.decision);
        let (expected, got) = (config.names_of(expected), decision.label(config));
        print(&format!(
            "FAIL \"{}\"\n     expected {expected}, got {got}: {}",
            one_line(&text, 100),
            one_line(&decision.reason, 200)
        ))?;
    }
    match failures.len() {
        0 => print(&format!("{} passed.", counted(outcomes.len(), "test"))),
        failed => Err(Fault(format!("{failed} of {} failed", counted(outcomes.len(), "test")))),
    }
}
