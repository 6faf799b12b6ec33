//! `pointsman keys`.

use std::time::Duration;

use serde_json::{Value, json};

use pointsman_base::error::{Fault, counted};
use pointsman_config::{Config, Location};
use pointsman_engine::people::{Edit, Edited, KeyQuery, Keyring, Patch, USUAL_GRACE, time_text};

use super::{
    offline,
    output::{complain, print, print_json, section},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a key, and print it. It cannot be shown again
    Add {
        name: String,
        #[command(flatten)]
        terms: Terms,
    },
    /// List the keys of the store and of the config
    List {
        #[arg(long)]
        json: bool,
    },
    /// Change a key's terms. The value `none` takes one away
    Change {
        name: String,
        #[command(flatten)]
        terms: Terms,
    },
    /// Give a key a new secret, and print that
    Rotate {
        name: String,
        /// How long the old secret goes on working. Use 0s for one that has leaked [default: 24h]
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        grace: Option<Duration>,
    },
    /// End a key at once
    Revoke { name: String },
}

#[derive(clap::Args)]
pub struct Terms {
    /// One of `server.teams`, whose budget, limits and routes apply as well
    #[arg(long)]
    team: Option<String>,
    /// The one person who holds it, as their sign-in names them
    #[arg(long)]
    user: Option<String>,
    /// The most that it may spend in a day, a week or a month, such as 20/month
    #[arg(long, value_name = "AMOUNT/PERIOD", allow_hyphen_values = true)]
    budget: Option<String>,
    /// A time from now such as 90d, or a date
    #[arg(long, value_name = "TIME")]
    expires: Option<String>,
    /// The only routes that it may use, with commas
    #[arg(long)]
    routes: Option<String>,
    #[arg(long, value_name = "COUNT")]
    requests_per_minute: Option<String>,
    #[arg(long, value_name = "COUNT")]
    tokens_per_minute: Option<String>,
    /// With `false`, its text is not recorded, logged or learned
    #[arg(long, value_name = "true|false")]
    record: Option<String>,
}

impl From<Terms> for Patch {
    fn from(terms: Terms) -> Self {
        let text: fn(&str) -> Value = |text| text.into();
        let list: fn(&str) -> Value = |names| names.split(',').map(str::trim).collect();
        let literal: fn(&str) -> Value = |text| serde_json::from_str(text).unwrap_or_else(|_| text.into());
        let fields = [
            ("team", terms.team, text),
            ("user", terms.user, text),
            ("budget", terms.budget, text),
            ("expires", terms.expires, text),
            ("routes", terms.routes, list),
            ("requests_per_minute", terms.requests_per_minute, literal),
            ("tokens_per_minute", terms.tokens_per_minute, literal),
            ("record", terms.record, literal),
        ];
        let given = fields.into_iter().filter_map(|(field, written, read)| {
            Some((field.to_string(), if written.as_ref()? == "none" { Value::Null } else { read(&written?) }))
        });
        Self(given.collect())
    }
}

pub async fn run(location: &Location, command: Command) -> Result<(), Fault> {
    let config = location.load().0?;
    let keyring = offline::keyring(&*offline::store(&config.store).await?).await?;
    let (name, edit) = match command {
        Command::List { json } => return list(&keyring, &config, json),
        Command::Add { name, terms } => (name, Edit::Add(terms.into())),
        Command::Change { name, terms } => (name, Edit::Change(terms.into())),
        Command::Rotate { name, grace } => (name, Edit::Rotate { grace: grace.unwrap_or(USUAL_GRACE) }),
        Command::Revoke { name } => (name, Edit::Revoke),
    };
    let was_open = !config.server.needs_key && !keyring.closes(&config);
    let Edited { key, secret } = keyring.edit(offline::operator(), &name, edit.clone(), &config).await?;
    let Some(secret) = secret else {
        let done = if key.is_some() { "Changed" } else { "Revoked" };
        return print(&format!("{done} `{name}`. A running gateway follows by itself."));
    };
    print(&secret)?;
    let news = match (edit, key.as_ref().and_then(|key| key.earlier.as_ref())) {
        (Edit::Add(_), _) => format!("Added `{name}` to {}.", config.store.uri),
        (_, Some(earlier)) => format!("The old key works until {}.", time_text(earlier.until_ms)),
        (_, None) => "The old key has ended.".into(),
    };
    complain(&format!("{news} Only the new key's hash is kept, so it cannot be shown again."));
    if was_open {
        let console = if config.server.admin_key.is_none() { ", and the console needs `server.admin_key`" } else { "" };
        complain(&format!("This is the first key. From now on every client needs one{console}."));
    }
    Ok(())
}

fn list(keyring: &Keyring, config: &Config, is_json: bool) -> Result<(), Fault> {
    let (keys, _) = keyring.list(&KeyQuery { most: usize::MAX, ..KeyQuery::default() }, config);
    if is_json {
        return print_json(&json!({"keys": keys}));
    }
    if keys.is_empty() {
        return print("There are no keys. `pointsman keys add NAME` makes one.");
    }
    let header = ["name", "team", "user", "budget", "expires", "kept in"].map(String::from).into();
    let rows = keys.iter().map(|key| {
        let text = |value: &Value| value.as_str().unwrap_or("-").to_string();
        let budget = key["budget"]["amount"].as_f64().map(|amount| format!("{amount}/{}", text(&key["budget"]["per"])));
        let expires = text(&key["expires"]) + if key["expired"] == true { " (expired)" } else { "" };
        let budget = budget.unwrap_or_else(|| "-".into());
        vec![text(&key["name"]), text(&key["team"]), text(&key["user"]), budget, expires, text(&key["source"])]
    });
    print(section(&counted(keys.len(), "key"), [header].into_iter().chain(rows)).trim_start())
}
