//! What a backend charges, as it is written.

use schemars::JsonSchema;
use serde::Deserialize;

use super::OneOrMany;

/// The price of a million tokens, unless a key says otherwise.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Price {
    #[serde(flatten)]
    pub rates: Rates,
    /// Other prices for the whole of a call whose prompt is longer: one tier, or a list of them.
    pub above: Option<OneOrMany<Tier>>,
    /// Prices that take the place of `image` for pictures of some size or quality. The most exact that fits applies.
    #[serde(default)]
    pub pictures: Vec<PicturePrice>,
}

#[derive(Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["image"]))]
pub struct PicturePrice {
    /// As clients write it, such as 1024x1792. Omitted: any.
    pub size: Option<String>,
    /// As clients write it, such as hd. Omitted: any.
    pub quality: Option<String>,
    /// For one such picture.
    #[schemars(range(min = 0))]
    pub image: f64,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Tier {
    /// It applies to a prompt of more than this many tokens.
    #[serde(default)]
    #[schemars(range(min = 1))]
    pub tokens: u64,
    #[serde(flatten)]
    pub rates: Rates,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
pub struct Rates {
    /// Required, unless the backend is priced by `minute`, `characters`, `image` or `search`.
    #[schemars(range(min = 0))]
    pub input: Option<f64>,
    /// Required for a backend that chats or completes.
    #[schemars(range(min = 0))]
    pub output: Option<f64>,
    /// For input that is read from the provider's cache. Default: `input`.
    #[schemars(range(min = 0))]
    pub cached_input: Option<f64>,
    /// For input that is written to it for the usual time. Default: `input`.
    #[schemars(range(min = 0))]
    pub cache_write: Option<f64>,
    /// The same for one hour. Default: twice `input`, as Anthropic charges.
    #[schemars(range(min = 0))]
    pub cache_write_1h: Option<f64>,
    /// The same for twelve hours. Default: 2.5 times `input`, as OpenAI charges.
    #[schemars(range(min = 0))]
    pub cache_write_12h: Option<f64>,
    /// For the model's thinking. Default: `output`.
    #[schemars(range(min = 0))]
    pub reasoning: Option<f64>,
    /// Default: `input`.
    #[schemars(range(min = 0))]
    pub audio_input: Option<f64>,
    /// Default: `output`.
    #[schemars(range(min = 0))]
    pub audio_output: Option<f64>,
    /// For the pictures that an edit is given. Default: `input`.
    #[schemars(range(min = 0))]
    pub image_input: Option<f64>,
    /// For one minute of sound that is transcribed or spoken.
    #[schemars(range(min = 0))]
    pub minute: Option<f64>,
    /// For a million characters that are spoken.
    #[schemars(range(min = 0))]
    pub characters: Option<f64>,
    /// For one picture that is drawn.
    #[schemars(range(min = 0))]
    pub image: Option<f64>,
    /// For one reranking of up to 100 documents.
    #[schemars(range(min = 0))]
    pub search: Option<f64>,
}

impl Rates {
    /// Those that are set, under their keys.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, f64)> {
        let all =
            [("minute", self.minute), ("characters", self.characters), ("image", self.image), ("search", self.search)];
        self.of_tokens().chain(all.into_iter().filter_map(|(key, amount)| Some((key, amount?))))
    }

    pub fn of_tokens(&self) -> impl Iterator<Item = (&'static str, f64)> {
        let all = [
            ("input", self.input),
            ("output", self.output),
            ("cached_input", self.cached_input),
            ("cache_write", self.cache_write),
            ("cache_write_1h", self.cache_write_1h),
            ("cache_write_12h", self.cache_write_12h),
            ("reasoning", self.reasoning),
            ("audio_input", self.audio_input),
            ("audio_output", self.audio_output),
            ("image_input", self.image_input),
        ];
        all.into_iter().filter_map(|(key, amount)| Some((key, amount?)))
    }
}
