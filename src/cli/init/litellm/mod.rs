//! `pointsman init --from-litellm`.

mod address;
mod deployment;
mod groups;
mod notes;
mod providers;
mod settings;
mod source;
mod text;
mod variables;

use std::{collections::HashMap, path::Path};

use pointsman_base::error::{Fault, counted};
use pointsman_config::{Config, EnvFile, Sources};

use groups::Groups;
use notes::Notes;
use settings::{Settings, Usual};
use source::{Item, Spot};
use variables::Variables;

/// Each becomes a backend, and may become a route.
const MAX_DEPLOYMENTS: usize = 4000;

pub struct Imported {
    pub config: String,
    /// What did not carry over, and what to do next.
    pub report: String,
}

struct Importer {
    variables: Variables,
    notes: Notes,
    usual: Usual,
    /// Those of `credential_list`, by name.
    credentials: HashMap<String, Item>,
    /// Further names, each its spot's key, with the name that it stands for.
    aliases: Vec<(Spot, String)>,
}

/// `new` is where the config is to be written.
pub fn import(file: &Path, new: &Path) -> Result<Imported, Fault> {
    let mut notes = Notes::default();
    let (mut root, entries) = read_with_includes(file, &mut notes)?;
    let listed = entries.len();
    if !(1..=MAX_DEPLOYMENTS).contains(&listed) {
        return Err(Fault(format!(
            "{} has {} in its `model_list`, and from 1 to {MAX_DEPLOYMENTS} can be imported. Those in LiteLLM's database are not read",
            file.display(),
            counted(listed, "model")
        )));
    }
    let mut settings = Settings::take_from(&mut root);
    let variables = Variables::new(EnvFile::beside(new, &mut Sources::default()));
    let mut importer =
        Importer { variables, notes, usual: settings.usual(), credentials: HashMap::new(), aliases: Vec::new() };
    importer.read_shared(&mut root);
    let deployments: Vec<_> = entries.into_iter().filter_map(|entry| importer.deployment(entry)).collect();
    let is_carried = |name: &String| deployments.iter().any(|deployment| deployment.name == *name);
    let carried = deployments.len() + importer.aliases.iter().filter(|(_, name)| is_carried(name)).count();
    let mut groups = Groups::default();
    deployments.into_iter().for_each(|deployment| groups.add(deployment));
    let is_all_priced = groups.deployments().all(deployment::Deployment::is_priced);
    let key = settings.client_key(&mut importer, is_all_priced);
    let Importer { mut notes, variables, mut aliases, .. } = importer;
    aliases.extend(settings.aliases(&mut notes));
    let fallbacks = settings.fallbacks(&mut notes);
    let sections = groups.into_sections(&fallbacks, &aliases, &mut notes);
    settings.note_the_rest(&mut notes);
    notes.rest_of(root);
    let notes = notes.lines();
    if carried == 0 {
        return Err(Fault(format!("no model carried over, so nothing was written:\n  {}", notes.join("\n  "))));
    }
    let mut config = text::config(&sections, key);
    Config::vet(&config)
        .map_err(|fault| Fault(format!("the result would not load, so nothing was written: {fault}")))?;
    let mut report = format!("Wrote {}, with {carried} of {}.\n", new.display(), counted(listed, "model"));
    let mut unset = variables::needed_by(&config);
    unset.retain(|name| variables.written.contains_key(name) || variables.value_of(name).is_none());
    if !notes.is_empty() {
        report += &format!("\nThis did not carry over:\n\n  {}\n", notes.join("\n  "));
        config += &format!("\n# This did not carry over:\n#   {}\n", notes.join("\n#   "));
    }
    if !unset.is_empty() {
        report += &format!(
            "\nSet these in the environment, or in a `.env` beside it: {}.\n",
            Vec::from_iter(unset).join(", ")
        );
    }
    if !is_all_priced {
        report += "\nSome models have no price. `pointsman prices --write` looks them up.\n";
    }
    Ok(Imported { config, report })
}

/// The top level, and the entries of every file's `model_list`.
fn read_with_includes(file: &Path, notes: &mut Notes) -> Result<(Item, Vec<Item>), Fault> {
    let mut replaced = Vec::new();
    let mut root = source::read(file, &mut replaced)?;
    let mut entries = root.take("model_list").map(Item::into_list).unwrap_or_default();
    for named in root.take("include").into_iter().flat_map(Item::into_list) {
        let mut included =
            source::read(&file.parent().unwrap_or(file).join(named.text().unwrap_or_default()), &mut replaced)?;
        entries.extend(included.take("model_list").into_iter().flat_map(Item::into_list));
        // LiteLLM takes an included file's section in place of the main one's.
        let keys = included.clone().into_entries().into_keys();
        replaced.extend(keys.filter_map(|key| root.take(&key)).map(|section| section.spot));
        root.fill_from(included);
    }
    replaced.iter().for_each(|spot| notes.add(spot, "A later key of this name takes its place, as it does in LiteLLM"));
    Ok((root, entries))
}

impl Importer {
    fn read_shared(&mut self, root: &mut Item) {
        for (name, item) in root.take("environment_variables").into_iter().flat_map(Item::into_entries) {
            self.notes.add(&item.spot, "It may be a secret, so it is not copied. Put it in `.env`");
            let value = item.text().and_then(|text| self.variables.resolved(&text).ok());
            self.variables.written.extend(value.map(|value| (name, value)));
        }
        for mut entry in root.take("credential_list").into_iter().flat_map(Item::into_list) {
            let name = entry.take_as("credential_name", Item::text);
            self.credentials.extend(name.zip(entry.take("credential_values")));
            self.notes.rest_of(entry);
        }
    }
}
