//! Property tests of the SSE framer and the request view.

use bytes::Bytes;
use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

use super::{ChatRequest, Framer, depth, scan, to_json};

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        r#"[\[\]{}"\\a日\n]{0,8}"#.prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            vec((".{0,4}", inner), 0..4).prop_map(Value::from_iter)
        ]
    })
}

fn depth_of(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth_of).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth_of).max().unwrap_or(0),
        _ => 0,
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn events_survive_any_line_ends_and_cuts(
        events in vec((vec("[^\r\n]{0,12}", 1..3), "\n|\r\n|\r", any::<bool>()), 0..6),
        reads in vec(1..9_usize, 1..20),
    ) {
        let written = events.iter().map(|(lines, end, has_comment)| {
            let comment = if *has_comment { format!(": hi{end}") } else { String::new() };
            format!("{comment}{}{end}", lines.iter().map(|line| format!("data: {line}{end}")).collect::<String>())
        });
        let (mut stream, mut framer, mut found) = (Bytes::from(written.collect::<String>()), Framer::default(), Vec::new());
        for length in reads.iter().cycle().take(stream.len()) {
            framer.push(stream.split_to(stream.len().min(*length)));
            found.extend(std::iter::from_fn(|| framer.next_event()).map(|event| event.data().unwrap().to_vec()));
        }
        prop_assert_eq!(found, events.iter().map(|(lines, ..)| lines.join("\n").into_bytes()).collect::<Vec<_>>());
    }

    #[test]
    fn a_request_keeps_all_that_the_gateway_does_not_change(text in ".*", extra in any_json(), inner in any_json()) {
        let mut sent = json!({"extra": extra, "messages": [{"role": "user", "content": text, "inner": inner}], "model": "m"});
        let mut request = ChatRequest::parse(&to_json(&sent)).unwrap();
        prop_assert_eq!(request.latest_user_text(), text);
        prop_assert_eq!(request.clone().into_body(), to_json(&sent));
        request.add_system_prompt("p");
        sent["messages"].as_array_mut().unwrap().insert(0, json!({"role": "system", "content": "p"}));
        prop_assert_eq!(request.into_body(), to_json(&sent));
    }

    #[test]
    fn a_damaged_request_is_refused_or_is_still_json(content in any_json(), position: prop::sample::Index, byte: u8) {
        let mut body = to_json(&json!({"messages": [{"role": "user", "content": content}], "stream": true})).to_vec();
        *position.get_mut(&mut body) = byte;
        if let Ok(request) = ChatRequest::parse(&body.into()) {
            let _ = (request.latest_user_text(), request.estimated_tokens());
            prop_assert!(serde_json::from_slice::<serde::de::IgnoredAny>(&request.into_body()).is_ok());
        }
    }

    #[test]
    fn scanning_finds_the_parts_that_parsing_does(value in any_json(), is_pretty: bool) {
        let json = if is_pretty { format!("{value:#}") } else { value.to_string() };
        let found: Vec<Value> = scan::parts(json.as_bytes()).map(|part| serde_json::from_slice(part).unwrap()).collect();
        let expected = match value {
            Value::Array(items) => items,
            Value::Object(fields) => fields.into_iter().flat_map(|(key, value)| [key.into(), value]).collect(),
            _ => Vec::new(),
        };
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn nesting_is_measured_outside_strings(value in any_json(), wraps in 94..102_usize) {
        let json = format!("{}{value}{}", "[".repeat(wraps), "]".repeat(wraps));
        prop_assert_eq!(depth::is_too_deep(json.as_bytes()), wraps + depth_of(&value) > depth::MAX_DEPTH);
    }
}
