//! `routing.judge`, as it is written.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

/// A model that decides the hard cases.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["backend"]))]
pub struct Judge {
    pub backend: String,
    /// Default: unsure.
    pub when: Option<JudgeWhen>,
    /// With `when: unsure`, a local decision under this confidence goes to the judge. Default: 0.8.
    #[schemars(range(min = 0, max = 1))]
    pub unsure_below: Option<f32>,
    /// How many of the nearest utterances it is shown. Default: 3.
    #[schemars(range(min = 0, max = 16))]
    pub examples: Option<usize>,
    /// How many earlier messages it is shown. Default: 4.
    #[schemars(range(min = 0, max = 32))]
    pub history: Option<usize>,
    /// Under this confidence, the user is asked back. Omitted: never.
    #[schemars(range(min = 0, max = 1))]
    pub clarify_below: Option<f32>,
    /// Otherwise, under this confidence, the default route answers. Default: 0.5.
    #[schemars(range(min = 0, max = 1))]
    pub min_confidence: Option<f32>,
    /// The name of a prompt, from `prompts`, in place of the built-in instructions.
    pub prompt: Option<String>,
    /// Fields to set on its request.
    pub params: Map<String, Value>,
    /// Lets it split a request into steps.
    pub plan: bool,
    /// Keeps its confident verdicts as examples. This stores users' text.
    pub learn: bool,
    /// Default: 5s.
    pub timeout: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum JudgeWhen {
    Unsure,
    Always,
}
