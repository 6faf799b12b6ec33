//! Property tests of the SSE framer and the request view.

use bytes::Bytes;
use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

use super::{
    CallIds, ClientApi, Completion, Concessions, Delta, Dialect, Framer, Json, Memory, Message, Output, Protocol,
    Quirks, Request, ToolCall, Turn, Usage,
    json::{Flaw, MAX_DEPTH, shape::Shape},
};

fn to_json(value: &Value) -> Bytes {
    Json::of(value).into_bytes()
}

fn dialect(protocol: Protocol) -> Dialect {
    Dialect { maker: "maker".into(), model: Some("m".into()), ..Dialect::plain(protocol) }
}

fn body_for(protocol: Protocol, request: &Request) -> Bytes {
    request
        .outgoing(&dialect(protocol), Concessions::default(), &Memory::default(), true)
        .unwrap()
        .call
        .body
        .concat()
        .into()
}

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
let mut stream = Bytes::from(written.collect::<String>());
let mut framer = Framer::default();
let mut found = Vec::new();
        for length in reads.iter().cycle().take(stream.len()) {
            framer.push(stream.split_to(stream.len().min(*length)));
            found.extend(std::iter::from_fn(|| framer.next_event()).map(|event| event.data().unwrap().to_vec()));
        }
        prop_assert_eq!(found, events.iter().map(|(lines, ..)| lines.join("\n").into_bytes()).collect::<Vec<_>>());
    }

    #[test]
    fn a_request_keeps_all_that_the_gateway_does_not_change(text in ".*", extra in any_json(), inner in any_json()) {
        let mut sent = json!({"extra": extra, "messages": [{"role": "user", "content": text, "inner": inner}], "model": "m"});
        let mut request = Request::parse(ClientApi::Chat, &to_json(&sent)).unwrap();
        prop_assert_eq!(request.latest_user_text(), text);
        prop_assert_eq!(body_for(Protocol::Chat, &request), to_json(&sent));
        request.add_system_prompt("p");
        sent["messages"].as_array_mut().unwrap().insert(0, json!({"role": "system", "content": "p"}));
        prop_assert_eq!(body_for(Protocol::Chat, &request), to_json(&sent));
    }

    #[test]
    fn a_damaged_request_is_refused_or_is_still_json(content in any_json(), position: prop::sample::Index, byte: u8) {
        let mut body = to_json(&json!({"messages": [{"role": "user", "content": content}], "stream": true})).to_vec();
        *position.get_mut(&mut body) = byte;
        if let Ok(request) = Request::parse(ClientApi::Chat, &body.into()) {
            let _ = (request.latest_user_text(), request.estimated_tokens());
            prop_assert!(serde_json::from_slice::<serde::de::IgnoredAny>(&body_for(Protocol::Chat, &request)).is_ok());
        }
    }

    #[test]
    fn scanning_finds_the_parts_that_parsing_does(value in any_json(), is_pretty: bool) {
        let json = if is_pretty { format!("{value:#}") } else { value.to_string() };
        let found: Vec<Value> = {
            let json = Json::from_text(&json).unwrap();
            json.items().chain(json.entries().flat_map(|(key, value)| [Json::of(&key), value])).map(|part| part.value()).collect()
        };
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
        prop_assert_eq!(Json::checked(&json.into(), &Shape::ANY) == Err(Flaw::TooDeep), wraps + depth_of(&value) > MAX_DEPTH);
    }
}

const PROTOCOLS: [Protocol; 4] = [Protocol::Chat, Protocol::Responses, Protocol::Messages, Protocol::Gemini];
const TEXT: &str = r#"[a-z][ "\\é日🙂\n]{0,6}"#;

fn any_reply() -> impl Strategy<Value = Completion> {
    (proptest::option::of(TEXT), TEXT, vec(TEXT, 0..3)).prop_map(|(thought, text, arguments)| {
        let call = |(number, text)| ToolCall {
            id: format!("c{number}"),
            name: "f".into(),
            arguments: json!({"a": text}).to_string(),
        };
        let calls = arguments.into_iter().enumerate().map(call).map(Delta::Call);
        thought.map(Delta::Reasoning).into_iter().chain([Delta::Text(text)]).chain(calls).collect()
    })
}

/// The reply as a stream of this protocol.
fn streamed(protocol: Protocol, reply: &Completion) -> Vec<u8> {
    let mut out = Vec::new();
    let Some(api) = ClientApi::named(protocol.name()) else {
        for output in &reply.outputs {
            let part = match output {
                Output::Text(text) => json!({"text": text}),
                Output::Reasoning(text, _) => json!({"text": text, "thought": true}),
                Output::Call(call) => {
                    json!({"functionCall": {"id": call.id, "name": call.name, "args": call.arguments_object().value()}})
                }
            };
            out.extend(format!("data: {}\r\n\r\n", json!({"candidates": [{"content": {"parts": [part]}}]})).bytes());
        }
        return out;
    };
    let request = json!({"messages": [{"role": "user", "content": ""}], "input": "", "thinking": {"type": "adaptive"}});
    let mut writer = Request::parse(api, &to_json(&request)).unwrap().reply_writer();
    for delta in reply.deltas() {
        writer.delta(delta, &mut out);
    }
    out
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..Config::default() })]

    #[test]
    fn any_cut_of_a_streams_bytes_gives_the_same_reply(reply in any_reply(), reads in vec(1..40_usize, 1..20)) {
        for protocol in PROTOCOLS {
            let request = Request::new(vec![Message::user("hi")]);
            let mut reader = request.outgoing(&dialect(protocol), Concessions::default(), &Memory::default(), false).unwrap().reader;
let mut stream = Bytes::from(streamed(protocol, &reply));
let mut framer = Framer::default();
            for length in reads.iter().cycle().take(stream.len()) {
                framer.push(stream.split_to(stream.len().min(*length)));
for event in std::iter::from_fn(|| framer.next_event()) { reader.event(&event); }
            }
            reader.finish(Usage::default());
            let said = std::iter::from_fn(|| reader.next_delta()).filter(|it| matches!(it, Delta::Text(_) | Delta::Reasoning(_) | Delta::Call(_)));
            prop_assert_eq!(&said.collect::<Completion>().outputs, &reply.outputs, "{:?}", protocol);
        }
    }

    #[test]
    fn a_longer_history_translates_to_a_request_with_the_same_prefix(turns in vec((TEXT, any_reply()), 2..5)) {
        let mut messages = vec![Message::system("Be brief.")];
        let mut ends = Vec::new();
        for (question, reply) in &turns {
            messages.push(Message::user(question));
            ends.push(messages.len());
            messages.push(reply.to_turn().into());
            messages.extend(reply.calls().map(|call| Message::from(Turn::result(&call.id, question))));
            messages.extend(reply.calls().next().map(|_| Message::assistant("Done.")));
        }
        let quirks = Quirks { marks_cache: true, call_ids: CallIds::NineAlphanumerics, ..Quirks::UNKNOWN };
        for (api, protocol) in [ClientApi::Chat, ClientApi::Responses, ClientApi::Messages].into_iter().flat_map(|api| PROTOCOLS.map(|to| (api, to))) {
            let list = |end: &usize| {
                let own = Request::parse(api, &body_for(api.protocol(), &Request::new(messages[..*end].to_vec()))).unwrap();
                let body = own.outgoing(&Dialect { quirks, ..dialect(protocol) }, Concessions::default(), &Memory::default(), true).unwrap().call.body;
                let sent = Json::parse(&body.concat().into()).unwrap();
                (sent.without(&["messages", "input", "contents"]), sent.at(["messages", "input", "contents"]).into_iter().find(Json::exists).unwrap().to_string())
            };
            for pair in ends.iter().map(list).collect::<Vec<_>>().windows(2) {
                prop_assert_eq!(&pair[0].0, &pair[1].0);
                prop_assert!(pair[1].1.starts_with(pair[0].1.trim_end_matches(']')), "{:?} to {:?}: {:#?}", api, protocol, pair);
            }
        }
    }

    #[test]
    fn a_strings_tokens_are_counted_alike_whether_or_not_it_is_decoded(text in r#"[ab "\\\né]{0,40}"#) {
        prop_assert_eq!(Message::user(&text).text_tokens(), super::estimate_tokens(&text));
    }
}
