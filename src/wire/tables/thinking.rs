//! How a model's thinking is switched and sized.

use super::{
    Family::{Claude, Gemini, Gpt, OSeries},
    Model,
    models::{ANY, Models, at, family},
};
use crate::neutral::Effort::{self, High, Low, Max, Medium, Minimal, None as Off, XHigh};

use Switch::*;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Switch {
    /// The protocol's field for the effort.
    Level,
    /// A number of tokens.
    Budget,
    /// `thinking.type`, with these values.
    Adaptive,
    Disabled,
    BetweenTools,
    /// `chat_template_kwargs.enable_thinking`.
    TemplateFlag,
    /// `thinking.type`, in Chat Completions.
    ThinkingField,
}

pub struct Thinking {
    models: Models,
    pub switches: &'static [Switch],
    /// From the lowest to the highest. Empty for a model that does not think.
    pub levels: &'static [Effort],
    /// The limit on output for a request that sets none, where the protocol needs one.
    pub room: Option<u64>,
}

/// What is asked of a model that no row knows. The levels above `high` differ from model to model.
pub const USUAL_LEVELS: &[Effort] = &[Off, Minimal, Low, Medium, High];
const LOW_TO_HIGH: &[Effort] = &[Low, Medium, High];
const LOW_TO_MAX: &[Effort] = &[Low, Medium, High, XHigh, Max];
const OFF_TO_MAX: &[Effort] = &[Off, Low, Medium, High, XHigh, Max];

const fn row(models: Models, switches: &'static [Switch], levels: &'static [Effort]) -> Thinking {
    Thinking { models, switches, levels, room: None }
}

/// Such a model decides for itself how long to think, within the limit on output.
const fn adaptive(models: Models, switches: &'static [Switch], levels: &'static [Effort]) -> Thinking {
    Thinking { models, switches, levels, room: Some(64_000) }
}

/// The first row that fits applies.
const THINKING: &[Thinking] = &[
    row(ANY.named("gpt-oss"), &[Level], LOW_TO_HIGH),
    row(at(&["vllm", "llama.cpp"]), &[Level, Budget, Adaptive, Disabled, TemplateFlag], USUAL_LEVELS),
    row(at(&["deepseek"]), &[Level, Budget, Adaptive, Disabled, ThinkingField], &[Off, Low, Medium, High, Max]),
    row(at(&["ollama"]), &[Level, Budget, Adaptive, Disabled], &[Off, Low, Medium, High]),
    row(family(OSeries), &[Level], LOW_TO_HIGH),
    row(family(Gpt).before(5, 0), &[], &[]),
    row(family(Gpt).named("-chat"), &[], &[]),
    row(family(Gpt).before(5, 1).named("-pro"), &[Level], &[High]),
    row(family(Gpt).named("-pro"), &[Level], &[Medium, High, XHigh]),
    row(family(Gpt).before(5, 2).named("codex"), &[Level], LOW_TO_HIGH),
    row(family(Gpt).before(5, 3).named("codex"), &[Level], &[Low, Medium, High, XHigh]),
    row(family(Gpt).before(5, 1), &[Level], &[Minimal, Low, Medium, High]),
    row(family(Gpt).before(5, 2), &[Level], &[Off, Low, Medium, High]),
    row(family(Gpt).before(5, 6), &[Level], &[Off, Low, Medium, High, XHigh]),
    row(family(Gpt).named("astra"), &[Level], LOW_TO_MAX),
    row(family(Gpt).since(6, 1).named("-sol"), &[Level], LOW_TO_MAX),
    row(family(Gpt), &[Level], OFF_TO_MAX),
    row(family(Claude).before(3, 7), &[Disabled], &[]),
    row(family(Claude).since(4, 5).before(4, 6).named("opus"), &[Level, Budget, Disabled], &[Off, Low, Medium, High]),
    row(family(Claude).before(4, 6), &[Budget, Disabled], USUAL_LEVELS),
    adaptive(family(Claude).before(4, 7), &[Level, Adaptive, Budget, Disabled], &[Off, Low, Medium, High, Max]),
    adaptive(family(Claude).named("fable"), &[Level, Adaptive], LOW_TO_MAX),
    adaptive(family(Claude).named("mythos"), &[Level, Adaptive], LOW_TO_MAX),
    adaptive(family(Claude).since(5, 5).named("opus"), &[Level, Adaptive], LOW_TO_MAX),
    adaptive(family(Claude).since(5, 5).named("sonnet"), &[Level, Adaptive, BetweenTools], LOW_TO_MAX),
    adaptive(family(Claude), &[Level, Adaptive, Disabled], OFF_TO_MAX),
    row(family(Gemini).before(2, 5), &[], &[]),
    row(family(Gemini).before(3, 0).named("-pro"), &[Budget], &[Minimal, Low, Medium, High]),
    row(family(Gemini).before(3, 0), &[Budget], USUAL_LEVELS),
    row(family(Gemini).before(3, 1).named("-pro"), &[Level], &[Low, High]),
    row(family(Gemini).named("-pro"), &[Level], LOW_TO_HIGH),
    row(family(Gemini), &[Level], &[Minimal, Low, Medium, High]),
];

impl Thinking {
    pub fn of(model: &Model) -> Option<&'static Self> {
        THINKING.iter().find(|row| row.models.include(model))
    }
}
