//! `pointsman test`.

use pointsman_base::error::{Fault, counted};
use pointsman_config::Location;
use pointsman_engine::gateway::FailedTest;
use pointsman_routing::Mode;

use super::{
    offline,
    output::{one_line, print},
};

pub async fn run(location: &Location) -> Result<(), Fault> {
    let gateway = offline::deciding_gateway(location.load().0?).await?;
    let snapshot = gateway.snapshot();
    let config = &snapshot.config;
    if config.tests.is_empty() {
        let example = "tests: [{text: \"why does my loop never end?\", route: code}]";
        return Err(Fault(format!("{} has no tests. Add some, such as: {example}", location.path.display())));
    }
    let failures = snapshot.failing_tests(Mode::Full, &gateway.services.metrics).await?;
    failures.iter().try_for_each(|failure| print(&described(failure)))?;
    let tests = counted(config.tests.len(), "test");
    match failures.len() {
        0 => print(&format!("{tests} passed.")),
        failed => Err(Fault(format!("{failed} of {tests} failed"))),
    }
}

pub fn described(FailedTest { text, expected, got, reason, .. }: &FailedTest) -> String {
    format!("FAIL \"{}\"\n     expected {expected}, got {got}: {}", one_line(text, 100), one_line(reason, 200))
}
