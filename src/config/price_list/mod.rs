//! The public price lists of models.dev and of LiteLLM.

mod entry;
mod pictures;

use std::collections::{BTreeMap, HashMap};

use super::{Backend, Cloud, Credential, Price};
use entry::{Fields, Reader, fields_of};
use pictures::{Variant, add_pictures};

/// The lists' names for the providers that the config names otherwise. A `*` stands for any ending.
const OUR_NAMES: &[(&str, &str)] = &[
    ("google", "gemini"),
    ("togetherai", "together"),
    ("together_ai", "together"),
    ("amazon-bedrock", "bedrock"),
    ("bedrock_converse", "bedrock"),
    ("google-vertex*", "vertex"),
    ("vertex_ai*", "vertex"),
    ("text-completion-openai", "openai"),
];
/// Whose price is taken for a model behind a server of which nothing is known.
const MAKERS: [&str; 6] = ["openai", "anthropic", "gemini", "mistral", "deepseek", "xai"];

/// A line of the list, and what is wrong there.
pub type Flaw = (usize, String);

/// Its entries are under their models' names, in lower case.
#[derive(PartialEq)]
pub struct PriceList(HashMap<String, Vec<Entry>>);

#[derive(PartialEq)]
struct Entry {
    provider: String,
    /// A flaw counts only for a backend that has this model, so that one odd entry does not spoil a list.
    listed: Result<Listed, Flaw>,
}

#[derive(Clone, PartialEq)]
pub struct Listed {
    pub price: Option<Price>,
    pub context_window: Option<usize>,
}

fn ours(provider: &str) -> String {
    let fits = |theirs: &str| theirs.strip_suffix('*').map_or(theirs == provider, |start| provider.starts_with(start));
    OUR_NAMES.iter().find(|(theirs, _)| fits(theirs)).map_or(provider, |(_, ours)| ours).into()
}

impl PriceList {
    pub fn parse(text: &str) -> Result<Self, Flaw> {
        let unknown = "expected a JSON object of models, as in models.dev's api.json or LiteLLM's model_prices_and_context_window.json";
        let top: Fields = serde_json::from_str(text).map_err(|error| match error.is_data() {
            true => (error.line(), unknown.into()),
            false => (error.line(), format!("not valid JSON: {error}")),
        })?;
        let reader = Reader::new(text);
        let mut entries = HashMap::<String, Vec<Entry>>::new();
        let mut add = |model: &str, provider: &str, listed| {
            let alike = entries.entry(model.to_lowercase()).or_default();
            alike.reserve_exact(1);
            alike.push(Entry { provider: ours(provider), listed });
        };
        let mut pictures = BTreeMap::<(String, String), Vec<_>>::new();
        for (name, json) in top {
            let fields = fields_of(json).unwrap_or_default();
            if let Some(models) = fields.get("models").and_then(|models| fields_of(models)) {
                for (model, json) in models {
                    add(&model, &name, reader.object(json).and_then(|fields| reader.models_dev(&fields)));
                }
            } else if ["litellm_provider", "input_cost_per_token", "tiered_pricing"]
                .iter()
                .any(|key| fields.contains_key(*key))
            {
                let provider = fields.get("litellm_provider").map_or("", |it| it.get().trim_matches('"'));
                let prefixed = name.split_once('/').filter(|(prefix, _)| ours(prefix) == ours(provider));
                let model = prefixed.map_or(&*name, |(_, model)| model);
                add(model, provider, reader.litellm(&fields));
                if let Some(variant) = Variant::in_name(model) {
                    let of_model = pictures.entry((variant.model.to_lowercase(), ours(provider))).or_default();
                    of_model.extend(reader.picture(&fields, &variant).transpose());
                }
            }
        }
        for ((model, provider), prices) in pictures.into_iter().filter(|(_, prices)| !prices.is_empty()) {
            add_pictures(entries.entry(model).or_default(), provider, prices.into_iter().collect());
        }
        if entries.is_empty() { Err((1, unknown.into())) } else { Ok(Self(entries)) }
    }

    /// The price in one object with LiteLLM's keys.
    pub fn price_in_litellms(json: &str) -> Result<Option<Price>, String> {
        let fields: Fields = serde_json::from_str(json).map_err(|error| error.to_string())?;
        Reader::new(json).litellm(&fields).map(|listed| listed.price).map_err(|(_, flaw)| flaw)
    }

    /// The inner error says why the list gives nothing for this model on this backend.
    pub fn find(&self, backend: &Backend, model: &str) -> Result<Result<&Listed, String>, Flaw> {
        if backend.is_self_hosted() {
            return Ok(Err("it runs on your machines, so set its `price` yourself, even to 0".into()));
        }
        // Some of Bedrock's regions have prices of their own.
        let regional = match &backend.replicas[0].credential {
            Credential::Cloud(Cloud::Aws { region, .. }) => self.0.get(&format!("{region}/{model}").to_lowercase()),
            _ => None,
        };
        let entries = regional.or_else(|| self.0.get(&model.to_lowercase()));
        among(entries.map_or(&[], Vec::as_slice), backend.dialect.provider, model)
    }

    pub fn price_at(&self, backend: &Backend, model: &str) -> Option<&Price> {
        self.find(backend, model).ok()?.ok()?.price.as_ref()
    }

    /// What a model costs from its maker, or from all its providers alike.
    pub fn price_of(&self, model: &str) -> Option<&Price> {
        among(self.0.get(&model.to_lowercase())?, None, model).ok()?.ok()?.price.as_ref()
    }

    /// In no order, and in lower case.
    pub fn models(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

fn among<'a>(entries: &'a [Entry], provider: Option<&str>, model: &str) -> Result<Result<&'a Listed, String>, Flaw> {
    let is_makers = |entry: &Entry| MAKERS.contains(&&*entry.provider);
    let has_maker = entries.iter().any(is_makers);
    let fitting = entries.iter().filter(|entry| match provider {
        Some(provider) => entry.provider == provider || entry.provider.is_empty(),
        None => !has_maker || is_makers(entry),
    });
    let listed: Vec<&Listed> = fitting.map(|it| it.listed.as_ref().map_err(Flaw::clone)).collect::<Result<_, _>>()?;
    Ok(match listed.first() {
        None => Err(format!(
            "the list does not have `{model}`{}",
            provider.map(|it| format!(" from {it}")).unwrap_or_default()
        )),
        Some(first) if provider.is_some() || listed.iter().all(|it| it.price == first.price) => Ok(first),
        Some(_) => Err(format!("providers differ in their prices for `{model}`. Name its `provider`")),
    })
}
