//! `pointsman audit`.

use serde_json::{Value, json};

use pointsman_base::error::Fault;
use pointsman_config::Location;
use pointsman_engine::people::Change;

use super::{
    offline,
    output::{print, print_json, section},
};

#[derive(clap::Args)]
pub struct Options {
    /// How many of the latest changes to show
    #[arg(long, default_value_t = 100, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    most: u32,
    /// Print them as `GET /admin/audit` does, with each key's terms
    #[arg(long)]
    json: bool,
}

pub async fn run(location: &Location, options: Options) -> Result<(), Fault> {
    let config = location.load().0?;
    let keyring = offline::keyring(&*offline::store(&config.store).await?).await?;
    let (changes, _) = keyring.history(None, options.most.into()).await?;
    let changes: Vec<Value> = changes.iter().take(options.most as usize).map(Change::described).collect();
    if options.json {
        return print_json(&json!({"changes": changes}));
    }
    if changes.is_empty() {
        return print(&format!("Nothing has been changed in {}.", config.store.uri));
    }
    let cells = |change: &Value| ["time", "by", "action", "subject"].map(|it| change[it].as_str().unwrap_or("").into());
    print(section("Changes, the newest first", changes.iter().map(|change| cells(change).into())).trim_start())
}
