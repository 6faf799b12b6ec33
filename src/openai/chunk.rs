//! What the gateway needs to know about a completion, or a chunk of one, while relaying it.

use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::value::RawValue;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub prompt_tokens: u64,
    pub completion_tokens: u64,
    pub total_tokens: u64,
}

impl Usage {
    pub fn plus(self, other: Self) -> Self {
        let prompt_tokens = self.prompt_tokens.saturating_add(other.prompt_tokens);
        let completion_tokens = self.completion_tokens.saturating_add(other.completion_tokens);
        Self { prompt_tokens, completion_tokens, total_tokens: prompt_tokens.saturating_add(completion_tokens) }
    }
}

#[derive(Deserialize)]
pub struct Summary<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    #[serde(borrow)]
    usage: Option<&'a RawValue>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    index: Option<u32>,
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    #[serde(borrow)]
    finish_reason: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    #[serde(borrow)]
    reasoning: Option<&'a RawValue>,
    #[serde(borrow)]
    reasoning_content: Option<&'a RawValue>,
    #[serde(borrow)]
    tool_calls: Option<&'a RawValue>,
}

fn filled(value: Option<&RawValue>) -> bool {
    value.is_some_and(|value| !matches!(value.get(), "\"\"" | "[]"))
}

impl<'a> Summary<'a> {
    pub fn parse(json: &'a [u8]) -> Option<Self> {
        serde_json::from_slice(json).ok()
    }

    pub fn usage(&self) -> Option<Usage> {
        serde_json::from_str(self.usage?.get()).ok()
    }

    pub fn is_error(&self) -> bool {
        self.error.is_some()
    }

    pub fn has_choices(&self) -> bool {
        !self.choices().is_empty()
    }

    pub fn has_output(&self) -> bool {
        let mut deltas = self.choices().iter().filter_map(|choice| choice.delta.as_ref());
        deltas.any(|delta| {
            [delta.content, delta.reasoning, delta.reasoning_content, delta.tool_calls].into_iter().any(filled)
        })
    }

    fn choices(&self) -> &[Choice<'a>] {
        self.choices.as_deref().unwrap_or_default()
    }
}

/// Which of a stream's choices have begun and which have finished, one bit for each.
#[derive(Debug, Default)]
pub struct Progress {
    begun: u128,
    finished: u128,
}

impl Progress {
    pub fn note(&mut self, chunk: &Summary) {
        for choice in chunk.choices() {
            let bit = 1 << choice.index.unwrap_or(0).min(u128::BITS - 1);
            self.begun |= bit;
            if filled(choice.finish_reason) {
                self.finished |= bit;
            }
        }
    }

    pub fn is_complete(&self) -> bool {
        self.begun != 0 && self.begun == self.finished
    }
}
