//! Follows a relayed stream, so that a keep-alive can repeat the output so far.

use std::collections::BTreeMap;

use crate::Json;

/// The items by their index.
#[derive(Default)]
pub struct OutputSoFar(BTreeMap<u64, Item>);

#[derive(Default)]
struct Item {
    /// As it was added, or as it was done.
    json: Json,
    /// By their list, `content` or `summary`, and their index in it.
    parts: BTreeMap<(&'static str, u64), Growing>,
    arguments: Growing,
}

/// A part as it was added, with the field to which deltas have added, and their text.
#[derive(Default)]
struct Growing {
    json: Json,
    field: &'static str,
    text: String,
}

impl OutputSoFar {
    /// Returns the event's type.
    pub fn add(&mut self, event: &Json) -> Json {
        let [kind, index, delta, item, part, content_index, summary_index] =
            event.at(["type", "output_index", "delta", "item", "part", "content_index", "summary_index"]);
        let place = if summary_index.exists() {
            ("summary", summary_index.count())
        } else {
            ("content", content_index.count())
        };
        let name = kind.text();
        let name = name.trim_start_matches("response.");
        if matches!(name, "output_item.added" | "output_item.done") {
            // Some servers give no index.
            let last = self.0.last_key_value().map(|(index, item)| (*index, item.json.get("id")));
            let next = last.map_or(0, |(index, id)| index + u64::from(name.ends_with("added") || id != item.get("id")));
            self.0.insert(index.read().unwrap_or(next), Item { json: item.detached(), ..Item::default() });
        } else if let Some(open) = self.0.get_mut(&index.count()) {
            match name {
                "content_part.added" | "reasoning_summary_part.added" => {
                    open.parts.insert(place, Growing { json: part.detached(), ..Growing::default() });
                }
                "output_text.delta" | "reasoning_text.delta" | "reasoning_summary_text.delta" => {
                    open.parts.entry(place).or_default().add("text", &delta);
                }
                "refusal.delta" => open.parts.entry(place).or_default().add("refusal", &delta),
                "function_call_arguments.delta" => open.arguments.add("arguments", &delta),
                "custom_tool_call_input.delta" => open.arguments.add("input", &delta),
                _ => {}
            }
        }
        kind
    }

    pub fn items(&self) -> impl Iterator<Item = Json> {
        self.0.values().map(|item| {
            let mut json = item.arguments.added_to(&item.json);
            for list in ["content", "summary"] {
                let parts = item.parts.iter().filter(|((own, _), _)| *own == list);
                let parts = Json::list(parts.map(|(_, part)| part.added_to(&part.json)));
                json = if parts.has_items() { json.with(list, parts) } else { json };
            }
            json
        })
    }
}

impl Growing {
    fn add(&mut self, field: &'static str, delta: &Json) {
        self.field = field;
        self.text += &delta.text();
    }

    fn added_to(&self, json: &Json) -> Json {
        if self.text.is_empty() { json.clone() } else { json.with(self.field, &self.text) }
    }
}
