//! `pointsman examples import`.

use std::{collections::BTreeMap, path::Path};

use indexmap::IndexMap;

use pointsman_base::error::{Fault, counted};
use pointsman_config::{Location, read_routed};
use pointsman_context::storage::Learned;
use pointsman_engine::{
    learning::{self, broken_tests, named_tests},
    people::Deed,
};

use crate::{
    offline,
    output::{one_line, print, section},
};

pub async fn run(location: &Location, file: &Path) -> Result<(), Fault> {
    let config = location.load().0?;
    let cases = read_routed(file, &config)?;
    let mut examples = IndexMap::<String, (usize, Learned)>::new();
    let mut left_out = 0;
    for case in &cases {
        let Some((text, route)) = case.as_example() else {
            left_out += 1;
            continue;
        };
        let at_line = |message: String| Fault(format!("{}:{}: {message}", file.display(), case.line));
        let example =
            learning::checked(&config, &text, &config.routes[route].name).map_err(|it| at_line(it.message))?;
        let (line, first) = examples.entry(example.id.clone()).or_insert((case.line, example.clone()));
        if first.route != example.route {
            return Err(at_line(format!("line {line} gives the same text the route `{}`", first.route)));
        }
    }
    let examples: Vec<Learned> = examples.into_values().map(|(_, example)| example).collect();
    // Without tests there is nothing to check, and so no need of the encoder.
    let gateway = if config.tests.is_empty() { None } else { Some(offline::gateway(location.load().0?).await?) };
    let store = offline::store(&config.store).await?;
    learning::save_all(&store, &examples).await?;
    offline::record(&store, Deed::AddExamples, &counted(examples.len(), "imported example")).await?;

    let mut counts = BTreeMap::<&str, usize>::new();
    for example in &examples {
        *counts.entry(&example.route).or_default() += 1;
    }
    let mut text = format!("Imported {}. A running gateway follows by itself.\n", counted(examples.len(), "example"));
    if left_out > 0 {
        text += &format!("Left out {} with earlier turns or several routes.\n", counted(left_out, "row"));
    }
    text += &section("By route", counts.iter().map(|(route, count)| vec![one_line(route, 60), count.to_string()]));
    print(&text)?;
    let Some(gateway) = gateway else { return Ok(()) };
    let before = gateway.snapshot();
    gateway.relearn().await?;
    match broken_tests(&gateway, &before, &gateway.snapshot()).await?.as_slice() {
        [] => Ok(()),
        broken => print(&format!("\nThey break {}. Remove some, or change the tests.", named_tests(broken))),
    }
}
