//! From a config's text, and that of the files that it includes, to a `Config`.

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use serde_json::{Value, json};

use pointsman_base::error::Fault;

use super::{
    Config, EnvFile, PriceList, Sources,
    diagnostics::{Diagnostics, Place},
    file::{self, File},
    include,
    resolve::{self, Pricing},
    schema, shape,
    yaml::Node,
};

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
        self.load_with(Pricing::AsNamed)
    }

    /// For the command that fills in the prices which a budget needs.
    pub fn load_to_price(&self) -> Result<Config, Fault> {
        self.load_with(Pricing::Wanting).0
    }

    fn load_with(&self, pricing: Pricing) -> (Result<Config, Fault>, Sources) {
        let mut sources = Sources::default();
        let text = sources.read(&self.path).map_err(|fault| match self.path.exists() {
            true => fault,
            false => Fault(format!("{fault}. Write one with `pointsman init`, or name another with `-c FILE`")),
        });
        (text.and_then(|text| self.read(&text, &mut sources, pricing)), sources)
    }

    fn read(&self, text: &str, sources: &mut Sources, pricing: Pricing) -> Result<Config, Fault> {
        let mut diagnostics = Diagnostics::default();
        let schema = schema();
        let tree = &diagnostics.open(&self.path, text)?.root;
        let mut of_main = schema.clone();
        if !matches!(tree, Node::Map(entries) if entries.iter().any(|(key, _)| key == "include")) {
            of_main["required"] = json!(["routes"]);
        }
        let variables = (!sources.is_sealed()).then(|| EnvFile::beside(&self.path, sources));
        let mut merged = shape::check(tree, &of_main, variables.as_ref(), &mut diagnostics);
        for path in include::listed_in(&merged, &self.path, sources, &mut diagnostics) {
            match sources.read(&path) {
                Err(fault) => diagnostics.error(Place::top("include"), fault.0),
                Ok(text) => {
                    let tree = &diagnostics.open(&path, &text)?.root;
                    if !matches!(tree, Node::Scalar { value: Value::Null, .. }) {
                        let part = shape::check(tree, &schema, variables.as_ref(), &mut diagnostics);
                        include::merge(part, &mut merged, &mut diagnostics);
                    }
                    diagnostics.close();
                }
            }
        }
        let mut file =
            serde_json::from_value(merged).map_err(|error| Fault(format!("{}: {error}", self.path.display())))?;
        if sources.is_sealed() {
            keep_what_decides(&mut file);
        }
        let mut config = resolve::resolve(file, self, variables.as_ref(), sources, &mut diagnostics, pricing);
        // A line that was left out may be why a variable is missing.
        let left_out = variables.map(|variables| variables.warnings).unwrap_or_default();
        let explained = |fault: Fault| Fault([&[fault.0][..], &left_out].concat().join("\n  "));
        config.warnings = [diagnostics.finish().map_err(explained)?, left_out].concat();
        Ok(config)
    }
}

impl Config {
    /// A config that is only to decide with. It reads no file and no variable, and takes the encoder of `running`.
    pub fn pasted(text: &str, running: &Self) -> Result<Self, Fault> {
        Ok(Self { encoder: running.encoder.clone(), ..Self::sealed(text, running.price_list.clone())? })
    }

    /// Whether a text would load, once its variables are set.
    pub fn vet(text: &str) -> Result<(), Fault> {
        Self::sealed(text, None).map(drop)
    }

    fn sealed(text: &str, price_list: Option<Arc<PriceList>>) -> Result<Self, Fault> {
        let location = Location { path: "pasted".into(), listen: None, store: None };
        location.read(text, &mut Sources::sealed(), Pricing::From(price_list))
    }
}

/// Leaves out the secrets, and the files on which no decision depends.
fn keep_what_decides(file: &mut File) {
    let mut api_keys = std::mem::take(&mut file.server.api_keys);
    for (position, key) in api_keys.iter_mut().enumerate() {
        key.key = Some(position.to_string());
        key.key_file = None;
        key.key_sha256 = None;
    }
    let teams = std::mem::take(&mut file.server.teams);
    file.server = file::ServerSection { api_keys, teams, ..Default::default() };
    file.store = Default::default();
    file.encoder = Default::default();
    for backend in file.backends.values_mut() {
        backend.api_key = None;
        backend.api_key_file = None;
        backend.api_keys = None;
    }
    for prompt in file.prompts.values_mut() {
        *prompt = file::Prompt::Text("unread".into());
    }
    for route in &mut file.routes {
        route.examples_file = None;
    }
}
