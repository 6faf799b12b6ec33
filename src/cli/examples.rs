//! `pointsman examples`.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::json;

use pointsman_base::error::{Fault, counted};
use pointsman_config::{Config, Location, Model, did_you_mean};
use pointsman_context::{RequestContext, accounts::Purpose, storage::Learned, telemetry::Metrics};
use pointsman_engine::learning::{self, Forecast, Listed};
use pointsman_upstream::Dispatcher;
use pointsman_wire::{Message, Request, abridged, json_within, object_schema};

use super::{
    offline,
    output::{complain, one_line, print, print_json, section},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Teach that a text belongs to a route. A running gateway follows by itself
    Add {
        text: String,
        #[arg(long)]
        route: String,
    },
    /// List them, newest first
    List {
        #[arg(long)]
        route: Option<String>,
        #[arg(long)]
        json: bool,
    },
    /// Remove some, by their ids
    Remove {
        #[arg(required = true)]
        ids: Vec<String>,
    },
    /// Print them as JSON Lines, for `utterances_file`
    Export {
        #[arg(long)]
        route: Option<String>,
    },
    /// Ask a model for utterances, and print them for review. Nothing is stored
    Suggest {
        route: String,
        /// The backend to ask [default: the route's own, else the judge's, else the first]
        #[arg(long)]
        backend: Option<String>,
        #[arg(long, default_value_t = 12, value_parser = clap::value_parser!(u8).range(1..=100))]
        count: u8,
    },
}

pub async fn run(location: &Location, command: Command) -> Result<(), Fault> {
    let config = location.load().0?;
    let store = || offline::store(&config.store);
    match command {
        Command::Add { text, route } => add(location, &config, learning::checked(&config, &text, &route)?).await,
        Command::List { route, json } => {
            let all = learning::listed(&*store().await?, &config, route.as_deref()).await?;
            if json { print_json(&json!({"examples": all})) } else { print(&table(&all)) }
        }
        Command::Remove { ids } => {
            let store = store().await?;
            for id in ids {
                if !store.examples.delete(&id).await? {
                    return Err(Fault(format!(
                        "no example has the id `{}`. `pointsman examples list` shows them",
                        one_line(&id, 40)
                    )));
                }
                print(&format!("Removed {id}."))?;
            }
            Ok(())
        }
        Command::Export { route } => {
            print(&learning::export(&learning::listed(&*store().await?, &config, route.as_deref()).await?))
        }
        Command::Suggest { route, backend, count } => suggest(&config, &route, backend.as_deref(), count).await,
    }
}

async fn add(location: &Location, config: &Config, example: Learned) -> Result<(), Fault> {
    // An example can be stored where the encoder cannot be had.
    let forecast = async {
        let gateway = offline::gateway(location.load().0?).await?;
        Ok::<_, Fault>((Forecast::of(&gateway, &example, None).await?, gateway))
    };
    let forecast = forecast.await;
    let store = offline::store(&config.store).await?;
    learning::save(&store, std::slice::from_ref(&example)).await.into_iter().collect::<Result<(), _>>()?;
    let effect = match forecast {
        Ok((forecast, gateway)) => forecast.confirmed(&gateway).await.message,
        Err(fault) => format!("Its effect could not be checked: {fault}"),
    };
    print(&format!("Added {} to `{}`.\n{effect}", example.id, example.route))
}

fn table(all: &[Listed]) -> String {
    let rows = all.iter().map(|Listed { example, in_use }| {
        let route = one_line(&example.route, 40) + if *in_use { "" } else { " (unused: no such route)" };
        vec![example.id.clone(), example.source.name().into(), route, one_line(&example.text, 80)]
    });
    if all.is_empty() {
        "No learned examples.".into()
    } else {
        section(&counted(all.len(), "learned example"), rows).trim_start().into()
    }
}

async fn suggest(config: &Config, name: &str, backend: Option<&str>, count: u8) -> Result<(), Fault> {
    let unknown = || Fault(format!("no route is named `{name}`. {}", did_you_mean(name, config.route_names())));
    let route = &config.routes[config.route_named(name).ok_or_else(unknown)?];
    if route.description.is_none() && !route.has_examples() {
        return Err(Fault(format!("the route `{name}` has nothing to go by. Give it a `description`")));
    }
    let chosen = match backend {
        Some(name) => config.backends.iter().find(|backend| &*backend.name == name),
        None => route
            .backend()
            .or(config.routing.judge.as_ref().map(|judge| judge.model.backend()))
            .or(config.backends.first()),
    };
    let names = || did_you_mean(backend.unwrap_or_default(), config.backends.iter().map(|backend| &*backend.name));
    let chosen = chosen.ok_or_else(|| Fault(format!("there is no such backend to ask. {}", names())))?;
    let instructions = format!(
        "Write {count} messages that a user might send to an assistant, and that belong to the topic described next. \
         Vary their wording, length and tone as real people do, and repeat none of the examples. Reply in JSON, as {{\"messages\": [TEXT]}}."
    );
    let examples: Vec<_> = route.examples().take(10).map(|text| abridged(text, 300)).collect();
    let topic = json!({"topic": route.name, "description": route.description, "examples": examples});
    let mut request = Request::new(vec![Message::system(&instructions), Message::user(&topic.to_string())]);
    let list = json!({"type": "array", "items": {"type": "string"}, "minItems": count, "maxItems": count});
    request.ask_for_json("utterances", &object_schema(json!({"messages": list})), false);
    let dispatcher = Dispatcher::new(Arc::default(), config);
    let model = Model::plain(vec![chosen.clone()]);
    let reply = json_within(
        &dispatcher
            .ask(&model, request, Purpose::Evaluation, &RequestContext::internal(Arc::new(Metrics::new()?)))
            .await?
            .text(),
    )
    .unwrap_or_default();
    let texts = reply["messages"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|text| Some(one_line(text.as_str()?.trim(), 1000)));
    let mut fresh: IndexMap<String, String> =
        texts.filter(|text| !text.is_empty()).map(|text| (Learned::id_of(&text), text)).collect();
    for text in route.examples() {
        fresh.shift_remove(&Learned::id_of(text));
    }
    if fresh.is_empty() {
        return Err(Fault(format!(
            "the backend `{}` suggested nothing new. Try again, or name another with `--backend`",
            chosen.name
        )));
    }
    complain(
        "These are model-written. Review them, and put the good ones in the route's `utterances` or a .txt `utterances_file`.",
    );
    print(&fresh.into_values().take(count.into()).collect::<Vec<_>>().join("\n"))
}
