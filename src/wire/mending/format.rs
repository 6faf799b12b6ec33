//! Fits the schema of the output to what the model can enforce. What it cannot enforce, it is told.

use super::schema::{self, Fit};
use crate::{ClientApi, JsonSupport, json::Object, neutral::Format, protocol::for_client, writing::Writing};

pub fn mend(api: ClientApi, fields: &mut Object, writing: &mut Writing) {
    let Some(format) = for_client!(api, it => it::format(fields)) else { return };
    writing.wants_json = true;
    let field = for_client!(api, it => it::FORMAT_FIELD);
    let Format::Schema { name, schema, strict } = format else { return };
    if !writing.owns(fields, field) {
        return;
    }
    let level = writing.json_support();
    let rules = writing.schemas().filter(|rules| strict == Some(true) || !rules.only_if_strict);
    writing.negotiable.json = Some(level).filter(|level| *level != JsonSupport::None);
    let format = match rules.map_or(Fit::AsItIs, |rules| schema::for_output(&schema, rules)) {
        Fit::AsItIs if level == JsonSupport::Schema => return,
        Fit::Rewritten(schema) if level == JsonSupport::Schema => Some(Format::Schema { name, schema, strict }),
        _ => {
            let instruction = format!("Reply with nothing but JSON that follows this JSON Schema:\n{schema}");
            for_client!(api, it => it::instruct(fields, &instruction));
            // Messages has no such mode.
            (level != JsonSupport::None && api != ClientApi::Messages).then_some(Format::AnyJson)
        }
    };
    for_client!(api, it => it::write_format(format.as_ref(), fields));
    if !writing.negotiable.is_own_format {
        writing.dropped.add("output_schema");
    }
}
