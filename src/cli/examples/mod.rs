//! `pointsman examples`.

mod import;
mod teacher;

use std::path::PathBuf;

use serde_json::json;

use pointsman_base::error::{Fault, counted};
use pointsman_config::{Config, Location};
use pointsman_context::storage::Learned;
use pointsman_engine::{
    learning::{self, Forecast, Listed},
    people::{Change, Deed},
};

use super::{
    offline,
    output::{one_line, print, print_json, section},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Teach that a text belongs to a route. A running gateway follows by itself
    Add {
        text: String,
        #[arg(long)]
        route: String,
    },
    /// Teach many at once
    Import {
        /// CSV or JSON Lines, with `text` and `route`
        file: PathBuf,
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
    /// Have the teacher write and store the examples that routes lack, as `serve` does by itself
    Write,
    /// Ask a model for utterances, and print them for review. Nothing is stored
    Suggest {
        route: String,
        /// The backend to ask [default: the teacher, else the route's own, else the judge's, else the first]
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
            let keyring = offline::keyring(&store).await?;
            for id in ids {
                if !learning::remove(&store, &id).await? {
                    return Err(Fault(format!(
                        "no example has the id `{}`. `pointsman examples list` shows them",
                        one_line(&id, 40)
                    )));
                }
                keyring.record(Change::now(&offline::operator(), Deed::RemoveExamples, "1 example")).await?;
                print(&format!("Removed {id}."))?;
            }
            Ok(())
        }
        Command::Export { route } => {
            print(&learning::export(&learning::listed(&*store().await?, &config, route.as_deref()).await?))
        }
        Command::Suggest { route, backend, count } => {
            teacher::suggest(&config, &route, backend.as_deref(), count.into()).await
        }
        Command::Import { file } => import::run(location, &file).await,
        Command::Write => teacher::write(config).await,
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
    learning::save_all(&store, std::slice::from_ref(&example)).await?;
    offline::record(&store, Deed::AddExamples, &format!("1 example for {}", example.route)).await?;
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
