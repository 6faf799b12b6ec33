//! From `routes.yaml` to a checked `Config`, with diagnostics. Never knows about the network.

mod action;
mod amend;
mod backend;
mod cases;
mod choose;
mod credentials;
mod diagnostics;
mod env;
mod env_file;
mod file;
mod file_pattern;
mod include;
mod key_files;
mod key_terms;
mod listed_keys;
mod load;
mod model;
mod model_names;
mod outcomes;
mod own_address;
mod people;
mod presets;
mod price;
mod price_list;
mod private_data;
#[cfg(test)]
mod properties;
mod providers;
mod records;
mod requests;
mod resolve;
mod resolved;
mod rule;
mod secret;
mod server;
mod shape;
mod slips;
mod sources;
mod tool;
mod trials;
mod utterances;
mod worked;
pub mod yaml;

pub use action::{Action, Grounding};
pub use amend::{with_backend_keys, with_new_price};
pub use backend::*;
pub use cases::{Case, Cases, Question, read_cases, read_routed};
pub use choose::{Candidates, Choose};
pub use credentials::{BackendKey, Cloud, Credential, KeyForms, secrets_among};
pub use diagnostics::did_you_mean;
pub use env::supply_variables;
pub use env_file::{EnvFile, export_process_settings};
pub use file::{
    Failover, Flavor, Gate, Period, PicturePrice, Pooling, Rates, Scope, Tier, ToolCalling, ToolMode, schema,
};
pub use key_terms::{BudgetTerms, KeyTerms};
pub use listed_keys::ListedKeys;
pub use load::Location;
pub use model::Model;
pub use model_names::*;
pub use outcomes::{Outcome, Prompt, parse_outcomes, read_prompts};
pub use people::*;
pub use presets::{PRESETS, Preset, example_lines};
pub use price::Price;
pub use price_list::{Listed, PriceList};
pub use private_data::{PrivateData, Seal};
pub use providers::Provider;

pub use resolve::{
    prices::lacking as lacking_rates,
    values::{address, moment_ms},
};
pub use resolved::*;
pub use rule::Rule;
pub use secret::{KeyHash, Secret};
pub use server::{Limits, ServerSettings, is_loopback, is_on_loopback, is_protected};
pub use sources::Sources;
pub use tool::*;
pub use trials::{Shadow, Split};
pub use worked::WorkedExample;
