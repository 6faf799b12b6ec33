//! A tool's result as a model is shown it.

use serde_json::Value;

pub fn text_of(result: &Value) -> String {
    let blocks = result["content"].as_array().into_iter().flatten().map(|block| {
        let text = [&block["text"], &block["resource"]["text"], &block["uri"]].into_iter().find_map(Value::as_str);
        text.map_or_else(|| format!("[{} left out]", block["type"].as_str().unwrap_or("content")), String::from)
    });
    let mut blocks: Vec<String> = blocks.filter(|text| !text.is_empty()).collect();
    let data = result.get("structuredContent").filter(|data| !data.is_null() && !repeats(data, &blocks));
    blocks.extend(data.map(Value::to_string));
    blocks.join("\n")
}

/// Servers often give the same thing twice, and SDKs wrap it in an object of one field.
fn repeats(data: &Value, blocks: &[String]) -> bool {
    let is = |value: &Value, text: &String| {
        value == text || serde_json::from_str::<Value>(text).is_ok_and(|it| it == *value)
    };
    let inner = data.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.values().next());
    [data].into_iter().chain(inner).any(|value| match (value, blocks) {
        (_, [only]) if is(value, only) => true,
        (Value::Array(items), [_, ..]) => {
            items.len() == blocks.len() && items.iter().zip(blocks).all(|(item, text)| is(item, text))
        }
        _ => false,
    })
}
