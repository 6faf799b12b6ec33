//! `pointsman forget`.

use std::time::Duration;

use pointsman_base::error::{Fault, counted};
use pointsman_config::{Location, user_name};
use pointsman_context::storage::{Forgotten, Whose};
use pointsman_engine::people::{Change, Deed, KeyQuery};

use super::{
    offline,
    output::{one_line, print},
};

/// What a gateway's write may take, once it is due.
const WRITE_TIME: Duration = Duration::from_secs(1);
const MAX_LISTED: usize = 20;

#[derive(clap::Args)]
#[group(required = true)]
pub struct Options {
    /// The name of a client's key. With `--request`, it only says whose request that is
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    key: Option<String>,
    /// A request's `x-request-id`. The earlier and later turns of its conversation go too
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    request: Option<String>,
    /// A user, as `report --by user` names them. Their name also leaves the ledger, where the amounts stay
    #[arg(long, value_name = "NAME", conflicts_with_all = ["key", "request"])]
    user: Option<String>,
}

pub async fn run(location: &Location, options: Options) -> Result<(), Fault> {
    let config = location.load().0?;
    let whose = match (options.request, options.user) {
        (Some(id), _) => Whose::Request { id, key: options.key },
        (_, Some(name)) => Whose::User(user_name(&name).ok_or_else(|| Fault::new("`--user` is empty"))?.to_string()),
        (None, None) => Whose::Key(options.key.unwrap_or_default()),
    };
    let store = offline::store(&config.store).await?;
    // For running gateways to write the recordings of requests that have just ended.
    tokio::time::sleep(store.upkeep.write_period() + WRITE_TIME).await;
    let Forgotten { recordings, responses, examples, ledger_rows, doubtful, damaged_copies } =
        store.upkeep.forget(&whose).await?;
    let keyring = offline::keyring(&store).await?;
    keyring.record(Change::now(&offline::operator(), Deed::Forget, &subject_of(&whose))).await?;
    let erased = [(recordings, "recorded request"), (responses, "stored response"), (examples, "learned example")];
    let [recordings, responses, examples] = erased.map(|(count, noun)| counted(count, noun));
    print(&match &whose {
        _ if erased.iter().any(|(count, _)| *count > 0) => {
            format!("Erased {recordings}, {responses} and {examples} from {}.", config.store.uri)
        }
        Whose::Key(name) if keyring.recall(name, None, &config).is_none() => {
            format!("{} holds no text of that key, and the config has no key of that name.", config.store.uri)
        }
        Whose::Key(_) => format!("{} holds no text of that key.", config.store.uri),
        Whose::User(_) => format!("{} holds no text of that user.", config.store.uri),
        Whose::Request { .. } => format!("{} holds no text of that request.", config.store.uri),
    })?;
    if let Whose::User(name) = &whose {
        print(&format!("Took their name out of {} of the ledger.", counted(ledger_rows, "row")))?;
        let query = KeyQuery { user: Some(name), most: MAX_LISTED, ..KeyQuery::default() };
        for key in keyring.list(&query, &config).0 {
            print(&format!("They still have the key {}. Revoke it if they are leaving.", key["name"]))?;
        }
    }
    if !doubtful.is_empty() {
        print(&format!(
            "The rest of its conversation is ambiguous, because others begin with the same words. {} may belong to it, \
         and nothing of theirs was erased: {}{}. Name any that do with `--request`.",
            counted(doubtful.len(), "request"),
            doubtful[..doubtful.len().min(MAX_LISTED)].join(", "),
            if doubtful.len() > MAX_LISTED { ", …" } else { "" }
        ))?;
    }
    if config.server.log_text {
        print("`server.log_text` is on, so the log has text too, and so has a gateway's memory until it restarts.")?;
    }
    match damaged_copies.is_empty() {
        true => Ok(()),
        false => {
            Err(Fault(format!("the text may still be in the store's {}. Delete that", damaged_copies.join(" and "))))
        }
    }
}

/// The record of changes must not keep the name that has just been erased.
fn subject_of(whose: &Whose) -> String {
    match whose {
        Whose::Key(name) => format!("the key {}", one_line(name, 128)),
        Whose::User(_) => "a user".into(),
        Whose::Request { .. } => "a request".into(),
    }
}
