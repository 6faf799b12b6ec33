//! One entry of a price list.

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::{Flaw, Listed, Variant};
use crate::{PicturePrice, Price, Rates, Tier};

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

pub type Fields<'a> = IndexMap<String, &'a RawValue>;

pub fn fields_of(json: &RawValue) -> Option<Fields<'_>> {
    serde_json::from_str(json.get()).ok()
}

pub struct Reader<'a> {
    text: &'a str,
    line_ends: Vec<usize>,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, line_ends: text.match_indices('\n').map(|(offset, _)| offset).collect() }
    }

    pub fn litellm(&self, fields: &Fields) -> Result<Listed, Flaw> {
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
        let of_tokens = price_of(self.with_images(fields, rates_in(fields, "")?)?, tiers);
        let mode = fields.get("mode").map_or("", |mode| mode.get().trim_matches('"'));
        // Speech comes with no count of tokens. Elsewhere, a price in other units only restates that of the tokens.
        let prefers_units = mode == "audio_speech" || !of_tokens.as_ref().is_some_and(Price::charges_tokens);
        let of_units = self.units(fields, mode)?.filter(|_| prefers_units).map(|rates| Price::new(rates, Vec::new()));
        Ok(Listed { price: of_units.or(of_tokens), context_window: self.window(fields, "max_input_tokens")? })
    }

    /// A model that only draws writes no other tokens than a picture's.
    fn with_images(&self, fields: &Fields, rates: Rates) -> Result<Rates, Flaw> {
        if !fields.get("mode").is_some_and(|mode| mode.get().starts_with("\"image_")) {
            return Ok(rates);
        }
        let rate = |key| self.number(fields, key).map(|rate| rate.map(|rate| scaled(rate, 1e6)));
        let output = rate("output_cost_per_image_token")?.or(rates.output);
        Ok(Rates { image_input: rate("input_cost_per_image_token")?, output, ..rates })
    }

    /// LiteLLM lists some prices under either of two keys, or under both.
    fn units(&self, fields: &Fields, mode: &str) -> Result<Option<Rates>, Flaw> {
        let rate = |unit: &str, scale: f64| {
            let input = self.number(fields, &format!("input_cost_per_{unit}"))?;
            let output = self.number(fields, &format!("output_cost_per_{unit}"))?;
            Ok::<_, Flaw>(input.into_iter().chain(output).reduce(f64::max).map(|rate| scaled(rate, scale)))
        };
        let mut rates = Rates::default();
        match mode {
            "audio_transcription" => rates.minute = rate("second", 60.0)?,
            "audio_speech" => {
                rates.characters = rate("character", 1e6)?;
                rates.minute = rate("second", 60.0)?.filter(|_| rates.characters.is_none());
            }
            "image_generation" | "image_edit" => rates.image = rate("image", 1.0)?,
            "rerank" => rates.search = rate("query", 1.0)?,
            _ => {}
        }
        Ok(Some(rates).filter(|rates| *rates != Rates::default()))
    }

    /// `None` if it is listed with no price, or as free.
    pub fn picture(&self, fields: &Fields, variant: &Variant) -> Result<Option<PicturePrice>, Flaw> {
        let whole = self.units(fields, "image_generation")?.and_then(|rates| rates.image);
        // The list divided a picture's price by its pixels, and rounded that.
        let of_all_pixels = |rate: f64| (rate * variant.pixels() * 1e6).round() / 1e6;
        let by_pixel = self.number(fields, "input_cost_per_pixel")?.map(of_all_pixels);
        Ok(whole.or(by_pixel).filter(|image| *image > 0.0).map(|image| variant.at(image)))
    }

    pub fn models_dev(&self, fields: &Fields<'a>) -> Result<Listed, Flaw> {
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
        let [input, output, cached_input, cache_write, cache_write_1h, reasoning, audio_input, audio_output] = keys
            .map(|key| {
                self.number(fields, &format!("{key}{ending}")).map(|number| number.map(|number| scaled(number, scale)))
            });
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
            ..Rates::default()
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

    pub fn object<'j>(&self, json: &'j RawValue) -> Result<Fields<'j>, Flaw> {
        fields_of(json).ok_or_else(|| (self.line_of(json), "expected an object".into()))
    }

    fn line_of(&self, json: &RawValue) -> usize {
        let offset = json.get().as_ptr().addr() - self.text.as_ptr().addr();
        self.line_ends.partition_point(|end| *end < offset) + 1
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

fn scaled(number: f64, scale: f64) -> f64 {
    (number * scale * 1e9).round() / 1e9
}
