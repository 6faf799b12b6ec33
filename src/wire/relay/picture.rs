//! The size and quality of a drawing, on which its price may depend.

use crate::Json;

/// No size or quality is longer, and a meter is copied for each attempt.
const MAX_WORD_BYTES: usize = 32;

#[derive(Clone, Default)]
pub struct Picture {
    pub size: String,
    pub quality: String,
}

impl Picture {
    /// What OpenAI draws for a request that names neither, with the models that it prices by the picture.
    pub(super) fn usual() -> Self {
        Self { size: "1024x1024".into(), quality: "standard".into() }
    }

    /// Whether it can be a size or a quality.
    pub fn can_have(word: &str) -> bool {
        let is_word = (1..=MAX_WORD_BYTES).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_graphic());
        is_word && !word.eq_ignore_ascii_case("auto")
    }

    /// From the fields of a request or of a reply. One that is missing or `auto` changes nothing.
    pub(super) fn read(&mut self, size: &Json, quality: &Json) {
        for (own, field) in [(&mut self.size, size), (&mut self.quality, quality)] {
            let text = field.text();
            let word = text.trim();
            if Self::can_have(word) {
                *own = word.into();
            }
        }
    }
}
