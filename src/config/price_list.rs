//! The public price lists of models.dev and of LiteLLM.

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::{Backend, Cloud, Credential, Price, Rates, Tier};

/// The lists' names for the providers that the config names otherwise. A `*` stands for any ending.
const OUR_NAMES: &[(&str, &str)] = &[
    ("google", "gemini"),
    ("togetherai", "together"),
    ("together_ai", "together"),
    ("amazon-bedrock", "bedrock"),
    ("bedrock_converse", "bedrock"),
    ("google-vertex*", "vertex"),
    ("vertex_ai*", "vertex"),
];
/// Whose price is taken for a model behind a server of which nothing is known.
const MAKERS: [&str; 6] = ["openai", "anthropic", "gemini", "mistral", "deepseek", "xai"];
/// Each list's keys for input, output, cached input, cache writes, those for an hour, reasoning, and sound in and out.
type Keys = [&'static str; 8];
const LITELLM_KEYS: Keys = [
    "input_cost_per_token",
    "output_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
    "cache_creation_input_token_cost_above_1hr",
    "output_cost_per_reasoning_token",
    "input_cost_per_audio_token",
    "output_cost_per_audio_token",
];
const MODELS_DEV_KEYS: Keys =
    ["input", "output", "cache_read", "cache_write", "cache_write_1h", "reasoning", "input_audio", "output_audio"];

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

#[derive(Clone, PartialEq)]
pub struct Listed {
    pub price: Option<Price>,
    pub context_window: Option<usize>,
}

fn fields_of(json: &RawValue) -> Option<Fields<'_>> {
    serde_json::from_str(json.get()).ok()
}

fn ours(provider: &str) -> String {
    let fits = |theirs: &str| theirs.strip_suffix('*').map_or(theirs == provider, |start| provider.starts_with(start));
    OUR_NAMES.iter().find(|(theirs, _)| fits(theirs)).map_or(provider, |(_, ours)| ours).into()
}

impl<'a> PriceList<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Flaw> {
        let unknown = "expected a JSON object of models, as in models.dev's api.json or LiteLLM's model_prices_and_context_window.json";
        let top: Fields = serde_json::from_str(text).map_err(|error| match error.is_data() {
            true => (error.line(), unknown.into()),
            false => (error.line(), format!("not valid JSON: {error}")),
        })?;
        let mut entries = Vec::new();
        for (name, json) in top {
            let fields = fields_of(json).unwrap_or_default();
            if let Some(models) = fields.get("models").and_then(|models| fields_of(models)) {
                let entry = |(model, json)| Entry { provider: ours(&name), model, json, is_litellms: false };
                entries.extend(models.into_iter().map(entry));
            } else if ["litellm_provider", "input_cost_per_token", "tiered_pricing"]
                .iter()
                .any(|key| fields.contains_key(*key))
            {
                let provider = fields.get("litellm_provider").map_or("", |it| it.get().trim_matches('"'));
                let prefixed = name.split_once('/').filter(|(prefix, _)| ours(prefix) == ours(provider));
                let model = prefixed.map_or(&*name, |(_, model)| model).into();
                entries.push(Entry { provider: ours(provider), model, json, is_litellms: true });
            }
        }
        if entries.is_empty() { Err((1, unknown.into())) } else { Ok(Self { text, entries }) }
    }

    /// The inner error says why the list gives nothing for this backend.
    pub fn find(&self, backend: &Backend) -> Result<Result<Listed, String>, Flaw> {
        let Some(model) = backend.model() else { return Ok(Err("it names no `model`".into())) };
        if backend.is_self_hosted() {
            return Ok(Err("it runs on your machines, so set its `price` yourself, even to 0".into()));
        }
        let entries_for =
            |name: &str| Vec::from_iter(self.entries.iter().filter(|it| it.model.eq_ignore_ascii_case(name)));
        // Some of Bedrock's regions have prices of their own.
        let regional = match &backend.replicas[0].credential {
            Credential::Cloud(Cloud::Aws { region, .. }) => entries_for(&format!("{region}/{model}")),
            _ => Vec::new(),
        };
        let mut named = if regional.is_empty() { entries_for(model) } else { regional };
        match backend.dialect.provider {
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
                backend.dialect.provider.map(|it| format!(" from {it}")).unwrap_or_default()
            )),
            Some(first) if backend.dialect.provider.is_some() || listed.iter().all(|it| it.price == first.price) => {
                Ok(first.clone())
            }
            Some(_) => Err(format!("providers differ in their prices for `{model}`. Name its `provider`")),
        })
    }

    fn read(&self, entry: &Entry<'a>) -> Result<Listed, Flaw> {
        let fields = self.object(entry.json)?;
        if entry.is_litellms { self.litellm(&fields) } else { self.models_dev(&fields) }
    }

    fn litellm(&self, fields: &Fields) -> Result<Listed, Flaw> {
        let rates_in = |fields: &Fields, ending: &str| self.rates(fields, LITELLM_KEYS, ending, 1e6);
        let mut tiers = Vec::new();
        // Such an entry lists all of its prices by the prompt's length, from 0 on.
        for tier in self.list(fields, "tiered_pricing")? {
            let start = tier.get("range").and_then(|range| serde_json::from_str::<(f64, f64)>(range.get()).ok());
            tiers.push(Tier { tokens: start.map_or(0, |(start, _)| start as u64), rates: rates_in(&tier, "")? });
        }
        if tiers.iter().all(|tier| tier.rates.input.is_none()) {
            let thousands = |key: &String| {
                key.strip_prefix("input_cost_per_token_above_")?.strip_suffix("k_tokens")?.parse::<u32>().ok()
            };
            for thousands in fields.keys().filter_map(thousands) {
                let rates = rates_in(fields, &format!("_above_{thousands}k_tokens"))?;
                tiers.push(Tier { tokens: u64::from(thousands) * 1000, rates });
            }
        }
        Ok(Listed {
            price: price_of(rates_in(fields, "")?, tiers),
            context_window: self.window(fields, "max_input_tokens")?,
        })
    }

    fn models_dev(&self, fields: &Fields<'a>) -> Result<Listed, Flaw> {
        let inner =
            |fields: &Fields<'a>, key: &str| fields.get(key).map_or(Ok(Fields::new()), |json| self.object(json));
        let rates_in = |cost: &Fields| self.rates(cost, MODELS_DEV_KEYS, "", 1.0);
        let cost = inner(fields, "cost")?;
        let mut listed = self.list(&cost, "tiers")?;
        if listed.is_empty() {
            listed.push(inner(&cost, "context_over_200k")?);
        }
        let mut tiers = Vec::new();
        for tier in listed {
            let tokens = self.number(&inner(&tier, "tier")?, "size")?.unwrap_or(200_000.0) as u64;
            tiers.push(Tier { tokens, rates: rates_in(&tier)? });
        }
        let limit = inner(fields, "limit")?;
        let context_window = self.window(&limit, "input")?.or(self.window(&limit, "context")?);
        Ok(Listed { price: price_of(rates_in(&cost)?, tiers), context_window })
    }

    fn rates(&self, fields: &Fields, keys: Keys, ending: &str, scale: f64) -> Result<Rates, Flaw> {
        let scaled = |number: f64| (number * scale * 1e9).round() / 1e9;
        let [input, output, cached_input, cache_write, cache_write_1h, reasoning, audio_input, audio_output] =
            keys.map(|key| self.number(fields, &format!("{key}{ending}")).map(|number| number.map(scaled)));
        // Lists write 0 where a kind costs nothing on top of the usual price.
        let own = |number: Option<f64>| number.filter(|number| *number > 0.0);
        Ok(Rates {
            input: input?,
            output: output?,
            cached_input: cached_input?,
            cache_write: own(cache_write?),
            cache_write_1h: own(cache_write_1h?),
            cache_write_12h: None,
            reasoning: own(reasoning?),
            audio_input: own(audio_input?),
            audio_output: own(audio_output?),
        })
    }

    /// The objects under a key. There are none if it holds no list.
    fn list<'j>(&self, fields: &Fields<'j>, key: &str) -> Result<Vec<Fields<'j>>, Flaw> {
        let items = fields.get(key).and_then(|list| serde_json::from_str::<Vec<&'j RawValue>>(list.get()).ok());
        items.into_iter().flatten().map(|item| self.object(item)).collect()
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

/// `None` if no price of input is listed. A tier that lists none of output has that of the one below it.
fn price_of(usual: Rates, mut tiers: Vec<Tier>) -> Option<Price> {
    tiers.retain(|tier| tier.rates.input.is_some());
    tiers.sort_by_key(|tier| tier.tokens);
    let mut rates = if tiers.first().is_some_and(|tier| tier.tokens == 0) { tiers.remove(0).rates } else { usual };
    rates.input?;
    rates.output = rates.output.or(usual.output).or(Some(0.0));
    let mut output = rates.output;
    for tier in &mut tiers {
        output = tier.rates.output.or(output);
        tier.rates.output = output;
    }
    Some(Price::new(rates, tiers))
}
