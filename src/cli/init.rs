//! `pointsman init`.

use std::{
    fs::File,
    io::{ErrorKind, Write},
    path::Path,
};

use super::output::print;
use crate::error::Fault;

const GENERAL: &str = include_str!("starters/general.yaml");
const FOR_AGENTS: &str = include_str!("starters/agent.yaml");

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Agent {
    Codex,
    ClaudeCode,
    Opencode,
}

impl Agent {
    /// The routes for what it asks beside the conversation, and its own settings.
    fn starter(self) -> (&'static str, &'static str) {
        match self {
            Self::Codex => (include_str!("starters/codex.yaml"), include_str!("starters/codex.txt")),
            Self::ClaudeCode => (include_str!("starters/claude-code.yaml"), include_str!("starters/claude-code.txt")),
            Self::Opencode => (include_str!("starters/opencode.yaml"), include_str!("starters/opencode.txt")),
        }
    }
}

pub fn run(path: &Path, agent: Option<Agent>) -> Result<(), Fault> {
    let (name, starter) = (path.display(), agent.map(Agent::starter));
    let config = starter.map_or(GENERAL.into(), |(side_routes, _)| FOR_AGENTS.replace("SIDE_ROUTES", side_routes));
    File::create_new(path).and_then(|mut file| file.write_all(config.as_bytes())).map_err(|error| {
        match error.kind() {
            ErrorKind::AlreadyExists => {
                Fault(format!("{name} already exists, and was left as it is. Name another file with `-c FILE`"))
            }
            _ => Fault(format!("cannot write {name}: {error}")),
        }
    })?;
    let option = if path == Path::new("routes.yaml") { String::new() } else { format!(" -c {name}") };
    let settings = starter.map(|(_, settings)| format!("\n\n{settings}")).unwrap_or_default();
    print(&format!("Wrote {name}. Point its backend at your model, then run:\n\n  pointsman serve{option}{settings}"))
}
