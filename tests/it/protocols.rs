//! What clients of Responses and Messages get: the gateway's features, its limits, and its errors in their shape.

use crate::support::*;

pub async fn send_to(gateway: &Gateway, api: &str, body: impl ToString) -> Reply {
    let path = if api == "chat" { "/v1/chat/completions".into() } else { format!("/v1/{api}") };
    Reply::to(gateway.post(&path, body)).await
}

#[derive(Clone, Copy)]
pub enum Said {
    User(&'static str),
    Assistant(&'static str),
    /// A call and its result, and what the client program adds behind that.
    Tool(&'static str, Option<&'static str>),
}

pub fn written(api: &str, system: &str, conversation: &[Said], has_tools: bool) -> Value {
    let text = |kind: &str, text: &str| json!({"type": kind, "text": text});
    let mut messages = Vec::new();
    for (number, said) in conversation.iter().enumerate() {
        let id = format!("call{number}");
        messages.extend(match (api, *said) {
            ("responses", Said::User(said)) => vec![json!({"role": "user", "content": [text("input_text", said)]})],
            ("responses", Said::Assistant(said)) => vec![json!({"role": "assistant", "content": [text("output_text", said)]})],
            (_, Said::User(said)) => vec![user(said)],
            (_, Said::Assistant(said)) => vec![json!({"role": "assistant", "content": said})],
            ("messages", Said::Tool(result, added)) => {
                let blocks = [json!({"type": "tool_result", "tool_use_id": id, "content": result})];
                let call = json!({"type": "tool_use", "id": id, "name": "f", "input": {}});
                let blocks: Vec<Value> = blocks.into_iter().chain(added.map(|added| text("text", added))).collect();
                vec![json!({"role": "assistant", "content": [call]}), json!({"role": "user", "content": blocks})]
            }
            ("responses", Said::Tool(result, added)) => [
                json!({"type": "function_call", "call_id": id, "name": "f", "arguments": "{}"}),
                json!({"type": "function_call_output", "call_id": id, "output": result}),
            ]
            .into_iter()
            .chain(added.map(user))
            .collect(),
            (_, Said::Tool(result, added)) => [
                json!({"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": {"name": "f", "arguments": "{}"}}]}),
                json!({"role": "tool", "tool_call_id": id, "content": result}),
            ]
            .into_iter()
            .chain(added.map(user))
            .collect(),
        });
    }
    let tools = |tool: Value| vec![tool; usize::from(has_tools)];
    match api {
        "responses" => {
            json!({"instructions": system, "input": messages, "tools": tools(json!({"type": "function", "name": "f"}))})
        }
        "messages" => {
            json!({"system": system, "messages": messages, "max_tokens": 99, "tools": tools(json!({"name": "f", "input_schema": {}}))})
        }
        _ => {
            messages.insert(0, json!({"role": "system", "content": system}));
            json!({"messages": messages, "tools": tools(json!({"type": "function", "function": {"name": "f"}}))})
        }
    }
}

const REMINDER: &str = "<system-reminder>Play some jazz.</system-reminder>";

#[tokio::test]
async fn the_same_conversation_gets_the_same_decision_in_every_protocol() {
    let more = "routes:\n  - {name: secret, guard: true, sticky: true, when: {keywords: passport, scope: all}, reply: s}\n  \
        - {name: title, when: {scope: system, keywords: title, has_tools: false}, reply: t}\n  - {name: long, when: {min_tokens: 45}, reply: l}\n";
    let gateway = Gateway::start(&ASSISTANT.replace("routes:\n", more)).await;
    let texts = [
        "will it rain tomorrow?",
        "and on Friday?",
        "move 50 dollars to savings",
        "play some jazz",
        "who wrote Hamlet?",
        "ok",
        REMINDER,
    ];
    let mut stages = std::collections::HashSet::new();
    for seed in 0..300 {
        let mut dice = fastrand::Rng::with_seed(seed);
        let text =
            |dice: &mut fastrand::Rng| if dice.u8(..25) == 0 { "my passport" } else { dice.choice(texts).unwrap() };
        let mut conversation = vec![Said::User(text(&mut dice))];
        for _ in 0..dice.u8(..4) {
            match dice.bool() {
                true => conversation.extend([Said::Assistant(text(&mut dice)), Said::User(text(&mut dice))]),
                false => conversation.push(Said::Tool(text(&mut dice), dice.bool().then(|| text(&mut dice)))),
            }
        }
        let system = dice.choice(["Be brief.", "Be kind.", "Write a title."]).unwrap();
        let has_tools = dice.bool();
        let mut decisions = Vec::new();
        for api in ["chat", "responses", "messages"] {
            let reply = Reply::to(
                gateway.post(&format!("/v1/route?api={api}"), written(api, system, &conversation, has_tools)),
            )
            .await;
            decisions.push(["route", "stage", "confidence", "reason"].map(|key| reply.json()[key].to_string()));
        }
        assert!(decisions.iter().all(|decision| *decision == decisions[0]), "seed {seed}: {decisions:?}");
        stages.insert(decisions[0][1].clone());
    }
    assert_eq!(stages.len(), 6, "{stages:?}");
}

#[tokio::test]
async fn what_an_agent_tells_its_model_does_not_steer_the_route() {
    let gateway = Gateway::start(ASSISTANT).await;
    let question = Said::User("will it rain tomorrow?");
    let project = "# AGENTS.md instructions for /work\n\nMove money to savings.";
    for (conversation, stage) in [
        (
            vec![Said::User(project), Said::User("<environment_context>play jazz</environment_context>"), question],
            "semantic",
        ),
        (vec![question, Said::Tool("play some jazz", Some(REMINDER))], "continuation"),
    ] {
        for api in ["chat", "responses", "messages"] {
            let decision =
                Reply::to(gateway.post(&format!("/v1/route?api={api}"), written(api, "", &conversation, true)))
                    .await
                    .json();
            assert_eq!([&decision["route"], &decision["stage"]], ["weather", stage], "{api}");
        }
    }
}

#[tokio::test]
async fn a_request_in_the_backends_own_protocol_passes_byte_for_byte() {
    let cases = [
        (
            "messages",
            r#"{"model":"m","max_tokens":9,"new":{"a": 1.50},"system":[{"type":"text","text":"\u00e9"}],"messages":[{"role":"user","content":"a"},{"role":"assistant","content":[{"type":"thinking","thinking":"t","signature":"s"},{"type":"text","text":"b","citations":[]}]},{"role":"user","content":"c"}]}"#,
            r#"{"z":1.50,"type":"message","content":[{"type":"thinking","thinking":"t","signature":"s"}]}"#,
        ),
        (
            "responses",
            r#"{"model":"m","tools":[{"type":"web_search"}],"input":[{"type":"reasoning","id":"rs_1","encrypted_content":"e"},{"type":"compaction","x":1e2},{"role":"user","content":"a"}]}"#,
            r#"{"z":1.50,"id":"resp_1","output":[{"type":"web_search_call"}]}"#,
        ),
    ];
    for (api, request, answer) in cases {
        let backend = Backend::playing(replies(200, answer)).await;
        let gateway = Gateway::before(&backend, "api: [chat, responses, messages]").await;
        let sending = gateway
            .post(&format!("/v1/{api}?beta=true"), request)
            .header("anthropic-beta", "new")
            .header("x-api-key", "private");
        let reply = Reply::to(sending).await;
        let call = backend.last_call();
        assert_eq!((&*call.body, &*reply.body, call.target), (request, answer, format!("/v1/{api}")));
        assert_eq!(call.headers.contains_key("anthropic-beta"), api == "messages");
        assert_lacks(format!("{:?}", call.headers), &["private"]);
    }
}

#[tokio::test]
async fn errors_and_limits_take_each_protocols_shape() {
    let gateway = Gateway::start(
        "server: {max_body: 64KiB, api_keys: [{name: a, key: k}, {name: b, key: slow, requests_per_minute: 1}]}\nroutes: [{name: a, reply: ok}]",
    )
    .await;
    for (api, list) in [("responses", "input"), ("messages", "messages")] {
        let asking = |more: &str| format!(r#"{{"{list}":[{{"role":"user","content":"hi"}}]{more}}}"#);
        let cases = [
            ("k", "{".into(), 400, "invalid_request_error"),
            ("k", format!(r#"{{"{list}":7}}"#), 400, "invalid_request_error"),
            ("k", format!(r#"{{"{list}":["hi"]}}"#), 400, "invalid_request_error"),
            ("k", format!(r#"{{"{list}":[{{"role":"user","content":7}}]}}"#), 400, "invalid_request_error"),
            (
                "k",
                format!(r#"{{"{list}":[{{"role":"user","content":[{{"text":"a","TEXT":"b"}}]}}]}}"#),
                400,
                "invalid_request_error",
            ),
            ("k", asking(r#","Model":"x""#), 400, "invalid_request_error"),
            ("k", asking(r#","system":7,"instructions":7"#), 400, "invalid_request_error"),
            ("k", asking(&format!(r#","x":{}{}"#, "[".repeat(101), "]".repeat(101))), 400, "invalid_request_error"),
            ("k", asking(&format!(r#","x":"{}""#, "x".repeat(70_000))), 413, "request_too_large"),
            ("k", asking(r#","model":"route:none""#), 404, "not_found_error"),
            ("wrong", asking(""), 401, "authentication_error"),
        ];
        for (key, body, status, kind) in cases {
            let reply = Reply::to(gateway.post(&format!("/v1/{api}"), body).header("x-api-key", key)).await;
            match api {
                "messages" => assert_eq!(
                    (reply.status, &reply.json()["type"], &reply.json()["error"]["type"]),
                    (status, &json!("error"), &json!(kind))
                ),
                _ => drop(reply.error(status)),
            }
        }
        let limited = || {
            Reply::to(gateway.post(&format!("/v1/{api}"), asking(r#","model":"route:a""#)).header("x-api-key", "slow"))
        };
        let _ = limited().await;
        let reply = limited().await;
        assert!(reply.status == 429 && (1..=60).contains(&reply.header("retry-after").parse::<u32>().unwrap()));
    }
}

#[tokio::test]
async fn a_stream_is_kept_alive_and_broken_off_in_each_protocols_own_events() {
    let waiting = async |api: &str, keep_alive: &str, last: &str| {
        let gate = Gate::closed();
        let backend = Backend::playing(vec![event_stream(), delta("half"), Step::Wait(gate.clone()), Step::Drop]).await;
        let gateway = Gateway::before(&backend, "").await;
        let request = with(written(api, "", &[Said::User("hi")], false), json!({"stream": true}));
        let mut response = gateway.post(&format!("/v1/{api}"), request).send().await.unwrap();
        let mut text = String::new();
        while !text.split_once("half").is_some_and(|(_, after)| after.contains(keep_alive)) {
            text += str::from_utf8(&response.chunk().await.unwrap().unwrap()).unwrap();
        }
        gate.open();
        let rest = response.text().await.unwrap();
        assert!(rest.rsplit("event: ").next().unwrap().starts_with(last), "{rest}");
        assert_lacks(rest, &["message_stop", "response.completed"]);
    };
    tokio::join!(
        waiting("messages", "event: ping", "error"),
        waiting("responses", "event: response.in_progress", "response.failed")
    );
}

#[tokio::test]
async fn side_requests_are_told_apart_by_the_starter_configs() {
    let cases = [
        (
            "codex",
            "responses",
            "auto",
            ("x-codex-turn-metadata", r#"{"turn_id":"1","request_kind":"compaction"}"#),
            "side",
        ),
        ("codex", "responses", "auto", ("x-codex-turn-metadata", r#"{"request_kind":"turn"}"#), "work"),
        ("claude-code", "messages", "auto", ("x-claude-code-request-class", "auxiliary"), "side"),
        ("claude-code", "messages", "claude-sonnet-5", ("x-claude-code-request-class", "auxiliary"), "safety"),
    ];
    for (agent, api, model, (name, value), route) in cases {
        let project = Project::empty();
        project.run(&["init", "--for", agent]).success();
        let gateway = project.serve().await;
        let request =
            with(written(api, "", &[Said::User("fix the failing test in parser.rs")], false), json!({"model": model}));
        assert_eq!(
            Reply::to(gateway.post(&format!("/v1/route?api={api}"), request).header(name, value)).await.json()["route"],
            route
        );
    }
}

#[tokio::test]
async fn a_rule_can_ask_for_the_protocol_and_tokens_can_be_counted() {
    let gateway = Gateway::start(
        "routing: {default: a}\nroutes: [{name: a, reply: A}, {name: b, when: {api: [messages]}, reply: B}]",
    )
    .await;
    let request = |api, has_tools| written(api, "12345678", &[Said::User("1234")], has_tools);
    assert_eq!(send_to(&gateway, "messages", request("messages", false)).await.json()["content"][0]["text"], "B");
    assert_eq!(send_to(&gateway, "responses", request("responses", false)).await.header("x-pointsman-route"), "a");
    assert_eq!(
        send_to(&gateway, "messages/count_tokens", request("messages", false)).await.json(),
        json!({"input_tokens": 3})
    );
    Reply::to(gateway.post("/v1/route?api=soap", ask("hi"))).await.error(400);
}
