//! From `routes.yaml` to a checked `Config`, with diagnostics. Never knows about the network.

mod backend;
mod cases;
mod diagnostics;
mod env;
mod file;
mod key_files;
mod knowledge;
mod presets;
#[cfg(test)]
mod properties;
mod providers;
mod records;
mod resolve;
mod resolved;
mod rule;
mod server;
mod shape;
mod slips;
mod sources;
mod tool;
mod utterances;
mod worked;
mod yaml;

use std::{net::SocketAddr, path::PathBuf};

pub use backend::*;
pub use cases::{Case, Cases, Question, read_cases};
use diagnostics::Diagnostics;
pub use diagnostics::did_you_mean;
pub use env::supply_variables;
pub use file::{Failover, Flavor, Gate, Pooling, Price, Scope, ToolCalling, ToolMode, schema};
pub use knowledge::*;
pub use presets::{PRESETS, Preset, example_lines};
pub use records::extension;
pub use resolve::values::address;
pub use resolved::*;
pub use rule::Rule;
pub use server::{ApiKey, Limits, Server, is_loopback};
pub use sources::{Sources, decode_text, read_bounded};
pub use tool::*;
pub use worked::WorkedExample;

use crate::error::Fault;

/// Where the config is, and what the command line overrides in it.
#[derive(Debug, Clone)]
pub struct Location {
    pub path: PathBuf,
    pub listen: Option<SocketAddr>,
    pub store: Option<String>,
}

impl Location {
    /// Also returns the files that were read, even on failure: mending any of them may be the fix.
    pub fn load(&self) -> (Result<Config, Fault>, Sources) {
        let mut sources = Sources::default();
        (self.read(&mut sources), sources)
    }

    fn read(&self, sources: &mut Sources) -> Result<Config, Fault> {
        let text = sources.read(&self.path).map_err(|fault| match self.path.exists() {
            true => fault,
            false => Fault(format!("{fault}. Write one with `pointsman init`, or name another with `-c FILE`")),
        })?;
        let mut diagnostics = Diagnostics::new(&self.path, &text);
        let tree = yaml::parse(&text).map_err(|error| diagnostics.syntax(&error))?;
        let checked = shape::check(&tree, &schema(), &mut diagnostics);
        let file =
            serde_json::from_value(checked).map_err(|error| Fault(format!("{}: {error}", self.path.display())))?;
        let mut config = resolve::resolve(file, self, sources, &mut diagnostics);
        config.warnings = diagnostics.finish()?;
        Ok(config)
    }
}
