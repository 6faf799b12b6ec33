//! `litellm_settings`, `router_settings` and `general_settings`.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{
    Importer,
    notes::Notes,
    source::{Item, Spot},
};

/// What a deployment has unless it says otherwise.
#[derive(Default)]
pub struct Usual {
    pub retries: Option<f64>,
    /// In seconds.
    pub timeout: Option<f64>,
    pub checks_windows: bool,
}

/// Each name with those to try next. `*` stands for every name that has none of its own.
#[derive(Default)]
pub struct Fallbacks(pub IndexMap<String, (Spot, Vec<String>)>);

impl Fallbacks {
    pub fn of(&self, name: &str) -> &[String] {
        self.0.get(name).or(self.0.get("*")).map_or(&[], |(_, others)| others)
    }
}

pub struct Settings {
    litellm: Item,
    router: Item,
    general: Item,
}

impl Settings {
    pub fn take_from(root: &mut Item) -> Self {
        let [litellm, router, general] =
            ["litellm_settings", "router_settings", "general_settings"].map(|key| root.take(key).unwrap_or_default());
        Self { litellm, router, general }
    }

    pub fn usual(&mut self) -> Usual {
        let retries = self.router.take_as("num_retries", Item::number);
        let timeout = self.router.take_as("timeout", Item::number);
        Usual {
            retries: retries.or(self.litellm.take_as("num_retries", Item::number)),
            timeout: timeout.or(self.litellm.take_as("request_timeout", Item::number)),
            checks_windows: self.router.take_as("enable_pre_call_checks", |item| item.json().as_bool()) == Some(true),
        }
    }

    pub fn fallbacks(&mut self, notes: &mut Notes) -> Fallbacks {
        let mut all = Fallbacks::default();
        for section in [&mut self.router, &mut self.litellm] {
            let mut lists = Vec::new();
            for item in section.take("fallbacks").into_iter().flat_map(Item::into_list) {
                match item.is_map() {
                    true => lists.extend(item.into_entries()),
                    false => notes.add(&item.spot, "Expected a model's name with a list of others"),
                }
            }
            lists.extend(section.take("default_fallbacks").map(|item| ("*".into(), item)));
            for (name, item) in lists {
                let spot = item.spot.clone();
                let named = item.into_list().into_iter().filter(|item| !item.json().is_null());
                let (plain, odd): (Vec<Item>, Vec<Item>) = named.partition(|item| item.text().is_some());
                odd.iter().for_each(|item| notes.add(&item.spot, "Only a fallback that is a plain name carries over"));
                match all.0.contains_key(&name) {
                    true => notes.add(&spot, "An earlier list for this name counts"),
                    false => drop(all.0.insert(name, (spot, plain.iter().filter_map(Item::text).collect()))),
                }
            }
        }
        all
    }

    /// Each alias is its spot's key.
    pub fn aliases(&mut self, notes: &mut Notes) -> Vec<(Spot, String)> {
        let listed = [self.router.take("model_group_alias"), self.litellm.take("model_alias_map")];
        let mut aliases = Vec::new();
        for mut item in listed.into_iter().flatten().flat_map(|listed| listed.into_entries().into_values()) {
            match item.text().or_else(|| item.take_as("model", Item::text)) {
                Some(name) => aliases.push((item.spot.clone(), name)),
                None => notes.unused(&item),
            }
            if item.is_map() {
                notes.rest_of(item);
            }
        }
        aliases
    }

    /// The master key as a client's, and its budget if that must wait for prices.
    pub fn client_key(&mut self, importer: &mut Importer, is_all_priced: bool) -> Option<(Value, Option<Value>)> {
        let item = self.general.take("master_key")?;
        let mut key = json!({"name": "master", "key": importer.variables.secret(&item, "LITELLM_MASTER_KEY", &mut importer.notes)});
        let Some((spot, budget)) = self.budget() else { return Some((key, None)) };
        if is_all_priced {
            key["budget"] = budget;
            return Some((key, None));
        }
        let note = "THIS LIMIT DOES NOT APPLY YET, because some models have no price. Run `pointsman prices --write`, then take \
                    the `#` off the key's `budget`";
        importer.notes.add(&spot, note);
        Some((key, Some(budget)))
    }

    fn budget(&mut self) -> Option<(Spot, Value)> {
        [&mut self.litellm, &mut self.general].into_iter().find_map(|section| {
            // To LiteLLM, 0 is no limit.
            let amount = section.get("max_budget")?.number().filter(|amount| *amount > 0.0)?;
            let per = section.take_as("budget_duration", |item| match &*item.text()? {
                "1d" | "24h" | "daily" => Some("day"),
                "7d" | "1w" | "weekly" => Some("week"),
                "30d" | "31d" | "1mo" | "monthly" => Some("month"),
                _ => None,
            })?;
            Some((section.take("max_budget")?.spot, json!({"amount": amount, "per": per})))
        })
    }

    pub fn note_the_rest(mut self, notes: &mut Notes) {
        self.router.take_as("routing_strategy", |item| item.text().filter(|name| name == "simple-shuffle"));
        [self.litellm, self.router, self.general].into_iter().for_each(|section| notes.rest_of(section));
    }
}
