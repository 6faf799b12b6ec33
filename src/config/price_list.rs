//! The public price lists of models.dev and of LiteLLM.

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::{Backend, LongPromptPrice, Price};

/// The lists' names for the providers that the config names otherwise.
const OUR_NAMES: [(&str, &str); 3] = [("google", "gemini"), ("togetherai", "together"), ("together_ai", "together")];
/// Whose price is taken for a model behind a server of which nothing is known.
const MAKERS: [&str; 6] = ["openai", "anthropic", "gemini", "mistral", "deepseek", "xai"];
const SELF_HOSTED: [&str; 4] = ["ollama", "llama.cpp", "vllm", "lmstudio"];

/// A line of the list, and what is wrong there.
pub type Flaw = (usize, String);
type Fields<'a> = IndexMap<String, &'a RawValue>;

pub struct PriceList<'a> {
    text: &'a str,
    entries: Vec<Entry<'a>>,
}

/// It is read only if a backend has its model, so that one odd entry does not spoil a list.
struct Entry<'a> {
    provider: String,
    model: String,
    json: &'a RawValue,
    is_litellms: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Listed {
    pub price: Option<Price>,
    pub context_window: Option<usize>,
}

fn fields_of(json: &RawValue) -> Option<Fields<'_>> {
    serde_json::from_str(json.get()).ok()
}

impl<'a> PriceList<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Flaw> {
        let unknown = "expected a JSON object of models, as in models.dev's api.json or LiteLLM's model_prices_and_context_window.json";
        let top: Fields = serde_json::from_str(text).map_err(|error| match error.is_data() {
            true => (error.line(), unknown.into()),
            false => (error.line(), format!("not valid JSON: {error}")),
        })?;
        let mut entries = Vec::new();
        let ours =
            |provider: &str| OUR_NAMES.iter().find(|it| it.0 == provider).map_or(provider, |it| it.1).to_string();
        for (name, json) in top {
            let fields = fields_of(json).unwrap_or_default();
            if let Some(models) = fields.get("models").and_then(|models| fields_of(models)) {
                let entry = |(model, json)| Entry { provider: ours(&name), model, json, is_litellms: false };
                entries.extend(models.into_iter().map(entry));
            } else if fields.contains_key("litellm_provider") || fields.contains_key("input_cost_per_token") {
                let provider = fields.get("litellm_provider").map_or("", |it| it.get().trim_matches('"'));
                let model = name.strip_prefix(&format!("{provider}/")).unwrap_or(&name).into();
                entries.push(Entry { provider: ours(provider), model, json, is_litellms: true });
            }
        }
        if entries.is_empty() { Err((1, unknown.into())) } else { Ok(Self { text, entries }) }
    }

    /// The inner error says why the list gives nothing for this backend.
    pub fn find(&self, backend: &Backend) -> Result<Result<Listed, String>, Flaw> {
        let Some(model) = backend.model() else { return Ok(Err("it names no `model`".into())) };
        if backend.provider.is_some_and(|provider| SELF_HOSTED.contains(&provider)) {
            return Ok(Err("it runs on your machines, so set its `price` yourself, even to 0".into()));
        }
        let mut named: Vec<&Entry<'a>> =
            self.entries.iter().filter(|entry| entry.model.eq_ignore_ascii_case(model)).collect();
        match backend.provider {
            Some(provider) => named.retain(|entry| entry.provider == provider || entry.provider.is_empty()),
            None if named.iter().any(|it| MAKERS.contains(&&*it.provider)) => {
                named.retain(|it| MAKERS.contains(&&*it.provider))
            }
            None => {}
        }
        let listed: Vec<Listed> = named.iter().map(|entry| self.read(entry)).collect::<Result<_, _>>()?;
        Ok(match listed.first() {
            None => Err(format!(
                "the list does not have `{model}`{}",
                backend.provider.map(|it| format!(" from {it}")).unwrap_or_default()
            )),
            Some(first) if backend.provider.is_some() || listed.iter().all(|it| it.price == first.price) => Ok(*first),
            Some(_) => Err(format!("providers differ in their prices for `{model}`. Name its `provider`")),
        })
    }

    fn read(&self, entry: &Entry<'a>) -> Result<Listed, Flaw> {
        let fields = self.object(entry.json)?;
        if entry.is_litellms { self.litellm(&fields) } else { self.models_dev(&fields) }
    }

    fn litellm(&self, fields: &Fields) -> Result<Listed, Flaw> {
        let price_with = |ending: &str| {
            let starts = [
                "input_cost_per_token",
                "output_cost_per_token",
                "cache_read_input_token_cost",
                "cache_creation_input_token_cost",
            ];
            self.price(fields, starts.map(|start| format!("{start}{ending}")), 1e6)
        };
        let thousands = |key: &String| {
            key.strip_prefix("input_cost_per_token_above_")?.strip_suffix("k_tokens")?.parse::<u32>().ok()
        };
        let long = match fields.keys().filter_map(thousands).min() {
            Some(thousands) => {
                price_with(&format!("_above_{thousands}k_tokens"))?.map(|it| above(u64::from(thousands) * 1000, it))
            }
            None => None,
        };
        let price = price_with("")?.map(|price| Price { above: long, ..price });
        Ok(Listed { price, context_window: self.window(fields, "max_input_tokens")? })
    }

    fn models_dev(&self, fields: &Fields<'a>) -> Result<Listed, Flaw> {
        let inner = |fields: &Fields<'a>, key: &str| fields.get(key).copied();
        let object = |json: Option<&'a RawValue>| json.map_or(Ok(Fields::new()), |json| self.object(json));
        let price_in =
            |cost: &Fields| self.price(cost, ["input", "output", "cache_read", "cache_write"].map(String::from), 1.0);
        let (cost, limit) = (object(inner(fields, "cost"))?, object(inner(fields, "limit"))?);
        let tiers = inner(&cost, "tiers").and_then(|tiers| serde_json::from_str::<Vec<&RawValue>>(tiers.get()).ok());
        let tier = object(tiers.and_then(|tiers| tiers.first().copied()).or(inner(&cost, "context_over_200k")))?;
        let tokens = self.number(&object(inner(&tier, "tier"))?, "size")?.unwrap_or(200_000.0) as u64;
        let long = price_in(&tier)?.map(|price| above(tokens, price));
        let price = price_in(&cost)?.map(|price| Price { above: long, ..price });
        Ok(Listed { price, context_window: self.window(&limit, "input")?.or(self.window(&limit, "context")?) })
    }

    /// `keys` are those of input, output, cached input and cache writes.
    fn price(&self, fields: &Fields, keys: [String; 4], scale: f64) -> Result<Option<Price>, Flaw> {
        let [input, output, cached_input, cache_write] = keys
            .map(|key| Ok::<_, Flaw>(self.number(fields, &key)?.map(|number| (number * scale * 1e9).round() / 1e9)));
        // Lists write 0 where a write costs nothing on top of the input.
        let (output, cached_input, cache_write) =
            (output?.unwrap_or(0.0), cached_input?, cache_write?.filter(|it| *it > 0.0));
        Ok(input?.map(|input| Price { input, output, cached_input, cache_write, above: None }))
    }

    fn window(&self, fields: &Fields, key: &str) -> Result<Option<usize>, Flaw> {
        Ok(self.number(fields, key)?.map(|tokens| tokens as u32 as usize).filter(|tokens| *tokens > 0))
    }

    fn number(&self, fields: &Fields, key: &str) -> Result<Option<f64>, Flaw> {
        let Some(json) = fields.get(key).filter(|json| json.get() != "null") else { return Ok(None) };
        let number = serde_json::from_str::<f64>(json.get()).ok().filter(|number| (0.0..1e12).contains(number));
        number.map(Some).ok_or_else(|| (self.line_of(json), format!("`{key}` must be a number of at least 0")))
    }

    fn object<'j>(&self, json: &'j RawValue) -> Result<Fields<'j>, Flaw> {
        fields_of(json).ok_or_else(|| (self.line_of(json), "expected an object".into()))
    }

    fn line_of(&self, json: &RawValue) -> usize {
        let offset = json.get().as_ptr().addr() - self.text.as_ptr().addr();
        self.text[..offset].matches('\n').count() + 1
    }
}

fn above(tokens: u64, Price { input, output, cached_input, cache_write, .. }: Price) -> LongPromptPrice {
    LongPromptPrice { tokens, input, output, cached_input, cache_write }
}
