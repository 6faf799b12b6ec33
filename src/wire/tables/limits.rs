//! The highest limit on output that a model takes. Any other model's is learnt from its refusal.

use super::{
    Family::{Claude, Gemini, Gpt},
    Model,
    models::{Models, family},
};

/// The first row that fits applies.
const LIMITS: &[(Models, u64)] = &[
    (family(Claude).since(4, 0).before(4, 5).named("opus"), 32_000),
    (family(Claude).since(4, 0).before(4, 6), 64_000),
    (family(Gemini).since(2, 5).before(4, 0), 65_535),
    (family(Gpt).since(4, 1).before(4, 2), 32_768),
];

pub fn most_output(model: &Model) -> Option<u64> {
    LIMITS.iter().find(|(models, _)| models.include(model)).map(|(_, most)| *most)
}
