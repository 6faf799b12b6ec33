//! What a call costs.

use pointsman_wire::{
    Usage,
    relay::{Kind, Measure, Meter, Picture},
};

use super::{PicturePrice, Rates, Tier};

#[derive(Clone, PartialEq)]
pub struct Price {
    pub rates: Rates,
    /// The lowest first.
    pub tiers: Vec<Tier>,
    pub pictures: Vec<PicturePrice>,
}

impl Price {
    /// Providers cache no shorter prefix.
    pub const MIN_CACHED_TOKENS: u64 = 1024;
    /// What an answer is taken to be before it is written.
    pub const USUAL_OUTPUT_TOKENS: u64 = 300;

    pub fn new(rates: Rates, mut tiers: Vec<Tier>) -> Self {
        tiers.sort_by_key(|tier| tier.tokens);
        Self { rates, tiers, pictures: Vec::new() }
    }

    pub(super) fn charges_tokens(&self) -> bool {
        self.rates.of_tokens().any(|(_, rate)| rate > 0.0)
    }

    pub fn of(&self, usage: Usage) -> f64 {
        let length = if usage.longest_prompt > 0 { usage.longest_prompt } else { usage.prompt };
        let rates = self.tiers.iter().rfind(|tier| length > tier.tokens).map_or(&self.rates, |tier| &tier.rates);
        let input = rates.input.unwrap_or_default();
        let output = rates.output.unwrap_or_default();
        let written = cost_of(
            usage.cache_written,
            rates.cache_write.unwrap_or(input),
            [
                (usage.cache_written_1h, rates.cache_write_1h.unwrap_or(2.0 * input)),
                (usage.cache_written_12h, rates.cache_write_12h.unwrap_or(2.5 * input)),
            ],
        );
        let read = cost_of(
            usage.prompt.saturating_sub(usage.cache_written).max(usage.cache_read),
            input,
            [
                (usage.cache_read, rates.cached_input.unwrap_or(input)),
                (usage.audio_prompt, rates.audio_input.unwrap_or(input)),
            ],
        );
        let said = cost_of(
            usage.completion,
            output,
            [
                (usage.reasoning, rates.reasoning.unwrap_or(output)),
                (usage.audio_completion, rates.audio_output.unwrap_or(output)),
            ],
        );
        (written + read + said) / 1e6
    }

    /// Whether it says what such a call costs.
    pub fn covers(&self, kind: Kind) -> bool {
        self.rates.input.is_some() || self.has_units_for(kind)
    }

    fn has_units_for(&self, kind: Kind) -> bool {
        let rate = match kind {
            Kind::Transcription | Kind::Translation => self.rates.minute,
            Kind::Speech => self.rates.characters.or(self.rates.minute),
            Kind::Drawing | Kind::Editing => self.rates.image,
            Kind::Rerank => self.rates.search,
            Kind::Moderation | Kind::Completion => None,
        };
        rate.is_some()
    }

    /// Whether tokens that a backend does not report must be estimated.
    pub fn counts_tokens(price: Option<&Self>, kind: Kind) -> bool {
        match price {
            Some(price) if price.has_units_for(kind) => false,
            price => kind.is_textual() || price.is_some_and(Self::charges_tokens),
        }
    }

    /// The rates add up, except that speech with a price for `characters` has none for its minutes.
    pub fn of_relayed(&self, Measure { usage, units }: Measure, picture: &Picture) -> f64 {
        let rates = &self.rates;
        let of_sound = match rates.characters.filter(|_| units.characters > 0) {
            Some(rate) => units.characters as f64 * rate / 1e6,
            None => units.seconds / 60.0 * rates.minute.unwrap_or_default(),
        };
        let of_images = units.images as f64 * self.of_picture(picture);
        let of_searches = units.searches as f64 * rates.search.unwrap_or_default();
        let surcharge = rates.image_input.map_or(0.0, |rate| rate - rates.input.unwrap_or_default());
        let of_image_tokens = units.image_tokens.min(usage.prompt) as f64 * surcharge / 1e6;
        self.of(usage) + of_sound + of_images + of_searches + of_image_tokens
    }

    /// Of two entries that fit equally well, the dearer applies.
    fn of_picture(&self, picture: &Picture) -> f64 {
        let fitting = self.pictures.iter().filter(|price| price.fits(picture));
        let best = fitting.max_by(|a, b| a.exactness().cmp(&b.exactness()).then(a.image.total_cmp(&b.image)));
        best.map(|price| price.image).or(self.rates.image).unwrap_or_default()
    }

    /// The most that a relayed call is likely to cost.
    pub fn likely_for(&self, meter: &Meter) -> f64 {
        self.of_relayed(meter.likely(Self::counts_tokens(Some(self), meter.kind)), &meter.picture)
    }

    /// As one line of YAML.
    pub fn written(&self) -> String {
        let pairs = |rates: &Rates| {
            rates.named().map(|(key, amount)| format!("{key}: {amount}")).collect::<Vec<_>>().join(", ")
        };
        let tiers: Vec<String> =
            self.tiers.iter().map(|tier| format!("{{tokens: {}, {}}}", tier.tokens, pairs(&tier.rates))).collect();
        let above = match &tiers[..] {
            [] => String::new(),
            [only] => format!(", above: {only}"),
            several => format!(", above: [{}]", several.join(", ")),
        };
        let pictures: Vec<String> = self.pictures.iter().map(PicturePrice::written).collect();
        let pictures =
            if pictures.is_empty() { String::new() } else { format!(", pictures: [{}]", pictures.join(", ")) };
        format!("{{{}{above}{pictures}}}", pairs(&self.rates))
    }

    /// For an uncached prompt of this many tokens, and an answer of the usual length.
    pub fn expected(&self, prompt: u64) -> f64 {
        self.of(Usage { prompt, completion: Self::USUAL_OUTPUT_TOKENS, ..Usage::default() })
    }

    /// What says that one backend is dearer than another.
    pub fn of_usual_call(&self) -> f64 {
        self.expected(3 * Self::USUAL_OUTPUT_TOKENS)
    }

    pub fn rewards_caching(&self) -> bool {
        self.rates.cached_input.is_some_and(|cached| Some(cached) < self.rates.input)
    }
}

impl PicturePrice {
    fn fits(&self, picture: &Picture) -> bool {
        let fits = |own: &Option<String>, drawn: &str| own.as_ref().is_none_or(|own| own.eq_ignore_ascii_case(drawn));
        fits(&self.size, &picture.size) && fits(&self.quality, &picture.quality)
    }

    pub(crate) fn exactness(&self) -> usize {
        self.size.iter().chain(&self.quality).count()
    }

    fn written(&self) -> String {
        let named = [("size", &self.size), ("quality", &self.quality)];
        let named = named.into_iter().filter_map(|(key, word)| Some(format!("{key}: {:?}, ", word.as_ref()?)));
        format!("{{{}image: {}}}", named.collect::<String>(), self.image)
    }
}

/// Some `shares` of the tokens have rates of their own, and the rest have the `usual` one.
fn cost_of(tokens: u64, usual: f64, shares: [(u64, f64); 2]) -> f64 {
    let mut rest = tokens;
    let mut cost = 0.0;
    for (share, rate) in shares {
        let share = share.min(rest);
        rest -= share;
        cost += share as f64 * rate;
    }
    cost + rest as f64 * usual
}
