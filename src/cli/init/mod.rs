//! `pointsman init`.

mod litellm;
mod models;

use std::{
    fs::File,
    io::{ErrorKind, Write},
    path::Path,
};

use pointsman_base::error::Fault;
use pointsman_config::{EnvFile, Sources};

use super::output::print;
use models::{Models, find_models};

const GENERAL: &str = include_str!("starters/general.yaml");
const FOR_AGENTS: &str = include_str!("starters/agent.yaml");
const UNKNOWN_BACKEND: &str = include_str!("starters/backend.yaml");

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

pub async fn run(path: &Path, agent: Option<Agent>) -> Result<(), Fault> {
    let name = path.display();
    let starter = agent.map(Agent::starter);
    let models = find_models(&EnvFile::beside(path, &mut Sources::default())).await;
    let config = match starter {
        Some((side_routes, _)) => for_agent(models.as_ref()).replace("SIDE_ROUTES", side_routes),
        None => general(models.as_ref()),
    };
    create(path, &config)?;
    let found = match &models {
        Some(Models { cheap, strong }) if cheap == strong => format!("Wrote {name}, with {cheap}. Now run:"),
        Some(Models { cheap, strong }) => {
            format!("Wrote {name}, with two models:\n\n  cheap   {cheap}\n  strong  {strong}\n\nNow run:")
        }
        None => format!(
            "Wrote {name}. It takes its model from BACKEND_URL and BACKEND_MODEL, or else from a local Ollama.\n\
             To have models filled in, start Ollama or LM Studio, or set a key such as OPENAI_API_KEY, then delete \
             the file and run this again.\nOnce the model is there, run:"
        ),
    };
    let option = option_for(path);
    let settings = starter.map(|(_, settings)| format!("\n\n{settings}")).unwrap_or_default();
    print(&format!("{found}\n\n  pointsman serve{option}{settings}"))
}

pub fn from_litellm(path: &Path, file: &Path) -> Result<(), Fault> {
    let imported = litellm::import(file, path)?;
    create(path, &imported.config)?;
    let option = option_for(path);
    print(&format!("{}\nThen run:\n\n  pointsman check{option}\n  pointsman serve{option}", imported.report))
}

fn create(path: &Path, config: &str) -> Result<(), Fault> {
    let name = path.display();
    let written = File::create_new(path).and_then(|mut file| file.write_all(config.as_bytes()));
    written.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => {
            Fault(format!("{name} already exists, and was left as it is. Name another file with `-c FILE`"))
        }
        _ => Fault(format!("cannot write {name}: {error}")),
    })
}

/// What a command needs in order to read this config.
fn option_for(path: &Path) -> String {
    if path == Path::new("routes.yaml") { String::new() } else { format!(" -c {}", path.display()) }
}

fn general(models: Option<&Models>) -> String {
    let (backends, cheap, strong) = match models {
        Some(Models { cheap, strong }) if cheap == strong => (cheap.entry("main"), "main", "main"),
        Some(Models { cheap, strong }) => (cheap.entry("cheap") + &strong.entry("strong"), "cheap", "strong"),
        None => (unknown_backend("main", "llama3.2:3b"), "main", "main"),
    };
    GENERAL.replace("CHEAP", cheap).replace("STRONG", strong).replace("BACKENDS\n", &backends)
}

fn for_agent(models: Option<&Models>) -> String {
    let backends = match models {
        Some(Models { cheap, strong }) => [strong.entry("main"), cheap.entry("small")],
        None => ["main", "small"].map(|name| unknown_backend(name, "qwen3-coder:30b")),
    };
    FOR_AGENTS.replace("BACKENDS\n", &backends.concat())
}

fn unknown_backend(name: &str, model: &str) -> String {
    UNKNOWN_BACKEND.replace("NAME", name).replace("DEFAULT", model)
}
