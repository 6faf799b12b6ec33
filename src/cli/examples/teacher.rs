//! `pointsman examples write` and `pointsman examples suggest`, which both ask a model for examples.

use std::collections::HashMap;

use pointsman_base::error::{Fault, counted};
use pointsman_config::{Config, Model};
use pointsman_engine::learning::teacher::{Standing, Teacher, Writer};

use crate::{
    offline,
    output::{complain, one_line, print},
};

pub async fn write(config: Config) -> Result<(), Fault> {
    let gateway = offline::gateway(config).await?;
    let snapshot = gateway.snapshot();
    let config = &snapshot.config;
    let teacher = Teacher::of(config, &gateway.services)?;
    let Standing { mut waiting, refused, .. } = Standing::of(config, &snapshot.learned);
    waiting.extend(refused.iter().map(|(route, _)| route));
    if waiting.is_empty() {
        return print("No route is waiting for examples.");
    }
    complain(&format!("Asking `{}` for the examples of {}.", teacher.name(), counted(waiting.len(), "route")));
    let mut writer = Writer { gateway: &gateway, drafts: &mut HashMap::new() };
    offline::on_the_ledger(&gateway.services, config, writer.write(&snapshot, &waiting)).await?;
    let Standing { refused, .. } = Standing::of(config, &gateway.services.store.examples.all().await?);
    if refused.len() < waiting.len() {
        let routes = counted(waiting.len() - refused.len(), "route");
        print(&format!("Stored model-written examples for {routes}. `pointsman examples list` shows them."))?;
    }
    refused.first().map_or(Ok(()), |(_, reason)| {
        let routes = counted(refused.len(), "route");
        Err(Fault(format!("nothing of the teacher `{}` is used for {routes}: {reason}", teacher.name())))
    })
}

pub async fn suggest(config: &Config, name: &str, backend: Option<&str>, count: usize) -> Result<(), Fault> {
    let route = &config.routes[config.known_route(name)?];
    if route.description.is_none() && !route.has_examples() {
        return Err(Fault(format!("the route `{name}` has nothing to go by. Give it a `description`")));
    }
    let routing = &config.routing;
    // What a guard watches for goes to its own backend before any other.
    let teacher = routing.teacher.as_ref().map(Model::backend).filter(|_| !route.guard);
    let judge = routing.judge.as_ref().map(|judge| judge.model.backend());
    let chosen = match backend {
        Some(name) => Some(config.backend_named(name)?),
        None => teacher.or(route.backend()).or(judge).or(config.backends.first()),
    };
    let chosen = chosen.ok_or_else(|| Fault::new("the config has no backend to ask"))?;
    let services = offline::services(&config.store).await?;
    let teacher = Teacher::new(Model::plain(vec![chosen.clone()]), config, &services);
    let draft = offline::on_the_ledger(&services, config, teacher.write(config, route, count)).await?;
    if draft.messages.is_empty() {
        return Err(Fault(format!(
            "the backend `{}` suggested nothing new. Try again, or name another with `--backend`",
            chosen.name
        )));
    }
    complain(
        "These are model-written. Review them, and put the good ones in the route's `utterances` or a .txt `utterances_file`.",
    );
    print(&draft.messages.iter().map(|text| one_line(text, usize::MAX)).collect::<Vec<_>>().join("\n"))
}
