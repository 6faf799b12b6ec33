//! `pointsman check`.

use pointsman_base::error::{Fault, counted};
use pointsman_config::{Config, Location};

use super::output::{complain, print};

pub fn run(location: &Location) -> Result<Config, Fault> {
    let config = location.load().0?;
    for warning in &config.warnings {
        complain(&format!("warning: {warning}"));
    }
    config.refuse_own_address(config.server.listen)?;
    if config.names_missing_key {
        return Err(Fault::new(
            "the config names a key that it does not have. Correct that name, or remove it. For keys in the store, use `team`",
        ));
    }
    let utterances = config.routes.iter().map(|route| route.examples().count()).sum();
    let counts = [
        counted(config.routes.len(), "route"),
        counted(utterances, "utterance"),
        counted(config.backends.len(), "backend"),
    ];
    print(&format!("{} is valid: {}.", location.path.display(), counts.join(", "))).map(|()| config)
}
