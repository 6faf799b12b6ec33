//! Which JSON schemas a model takes, for its tools and for its output.

use super::{
    Family::{Claude, Gpt, OSeries},
    Model,
    models::{Models, at, family},
};

pub struct Schemas {
    /// A tool's schema may not have `anyOf`, `oneOf` or `allOf` at its root.
    pub needs_plain_root: bool,
    /// An array must say what its items are.
    pub needs_items: bool,
    /// The rest is about output, and holds only for a schema that is marked `strict`.
    pub only_if_strict: bool,
    /// Any other keyword is told to the model in words.
    pub keywords: &'static [&'static str],
    pub formats: &'static [&'static str],
    /// The highest `minItems`.
    pub most_min_items: u64,
    /// Each object must have `additionalProperties: false`, and the provider's SDK adds that.
    pub closes_objects: bool,
}

/// What every provider takes.
pub const STRUCTURE: &[&str] = &[
    "type",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "anyOf",
    "enum",
    "const",
    "title",
    "description",
    "default",
    "pattern",
    "$schema",
    "$ref",
    "$defs",
    "definitions",
];

const ANTHROPIC: Schemas = Schemas {
    needs_plain_root: true,
    needs_items: false,
    only_if_strict: false,
    keywords: &["allOf"],
    formats: &["date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid"],
    most_min_items: 1,
    closes_objects: true,
};

const OPENAI: Schemas = Schemas {
    needs_plain_root: true,
    needs_items: true,
    only_if_strict: true,
    keywords: &[
        "minimum",
        "maximum",
        "exclusiveMinimum",
        "exclusiveMaximum",
        "multipleOf",
        "minLength",
        "maxLength",
        "maxItems",
    ],
    formats: &["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"],
    most_min_items: u64::MAX,
    closes_objects: false,
};

/// The first row that fits applies. Any other model gets schemas as they are.
const SCHEMAS: &[(Models, &Schemas)] = &[
    (family(Claude), &ANTHROPIC),
    (at(&["anthropic"]), &ANTHROPIC),
    (family(Gpt), &OPENAI),
    (family(OSeries), &OPENAI),
    (at(&["openai", "azure"]), &OPENAI),
];

/// A refusal with these words shows whose rules a model has, whatever its name.
pub const SIGNS: &[(&str, &Schemas)] =
    &[("input_schema does not support", &ANTHROPIC), ("format.schema", &ANTHROPIC), ("invalid schema for", &OPENAI)];

impl Schemas {
    pub fn of(model: &Model) -> Option<&'static Self> {
        SCHEMAS.iter().find(|(models, _)| models.include(model)).map(|(_, schemas)| *schemas)
    }
}
