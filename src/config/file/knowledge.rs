//! `knowledge`, and a route's use of it, as they are written.

use schemars::JsonSchema;
use serde::Deserialize;

use super::OneOrMany;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Knowledge {
    /// Files, folders and globs of Markdown, text, HTML, PDF, DOCX, XLSX, PPTX and CSV.
    pub paths: Option<OneOrMany<String>>,
    /// A tool that supplies the passages, in place of the built-in search.
    pub retriever: Option<String>,
}

/// Answers from documents.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["source"]))]
pub struct Grounding {
    /// A name from `knowledge`.
    pub source: String,
    /// How many passages are retrieved. Default: 5.
    #[schemars(range(min = 1, max = 100))]
    pub top_k: Option<usize>,
    /// What decides whether the passages are enough. Default: answer with `long_context`, and else off.
    pub gate: Option<Gate>,
    /// The backend that reads whole documents when the passages are not enough.
    pub long_context: Option<String>,
    /// With `gate: score`, the similarity that the best passage needs. Default: 0.45.
    pub min_score: Option<f64>,
    /// The name of a prompt, in place of the instructions for answering from passages.
    pub passages_prompt: Option<String>,
    /// The name of a prompt, in place of the instructions for answering from whole documents.
    pub documents_prompt: Option<String>,
    /// The name of a prompt, in place of the instructions for `gate: evaluate`.
    pub evaluate_prompt: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Gate {
    Answer,
    Evaluate,
    Score,
    Off,
}
