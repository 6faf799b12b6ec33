//! Requests and replies on which translators are known to go wrong.

use crate::{protocols::send_to, support::*};

/// What a backend with these settings is sent, and the client's reply.
async fn translated(api: &str, settings: &str, request: Value, answer: Value) -> (Value, Reply) {
    let backend = Backend::playing(replies(200, answer)).await;
    let reply = send_to(&Gateway::before(&backend, settings).await, api, request).await;
    (backend.calls().last().map(Call::json).unwrap_or_default(), reply)
}

fn calling(calls: &[(&str, &str)]) -> Value {
    let calls =
        calls.iter().map(|(name, arguments)| json!({"id": "same", "function": {"name": name, "arguments": arguments}}));
    completion(json!({"tool_calls": calls.collect::<Vec<_>>()}))
}

fn roles(sent: &Value) -> String {
    sent["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|message| message["role"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

const ANTHROPIC: &str = "provider: anthropic, model: claude-sonnet-4-5";

fn claude_says() -> Value {
    json!({"type": "message", "content": [{"type": "text", "text": "ok"}], "stop_reason": "end_turn"})
}

#[tokio::test]
async fn codexs_items_and_tools_become_chats_and_come_back_as_its_own() {
    let call = |id: &str| json!({"type": "function_call", "call_id": id, "namespace": "files", "name": "read", "arguments": "{}"});
    let output = |id: &str| json!({"type": "function_call_output", "call_id": id, "output": "x"});
    let developer = |text: &str| json!({"role": "developer", "content": text});
    let request = json!({
        "instructions": "One.", "client_metadata": {"a": 1},
        "input": [
            {"type": "additional_tools", "tools": [{"type": "custom", "name": "patch", "format": {"definition": "start: TEXT"}}]},
            developer("Two."), user("hi"), call("a"), {"role": "assistant", "content": "Reading."}, call("b"),
            output("a"), developer("Late."), output("b"),
        ],
        "tools": [{"type": "web_search"}, {"type": "namespace", "name": "files", "tools": [{"type": "function", "name": "read"}]}],
    });
    let (sent, reply) =
        translated("responses", "", request, calling(&[("files__read", ""), ("patch", r#"{"input":"a\nb"}"#)])).await;
    assert_eq!(roles(&sent), "system user assistant tool tool user");
    assert_eq!(
        (&sent["messages"][0]["content"], &sent["messages"][2]["content"]),
        (&json!("One.\n\nTwo."), &json!("Reading."))
    );
    assert_eq!(sent["messages"][2]["tool_calls"][1]["function"]["name"], "files__read");
    assert_has(&sent["tools"], &["files__read", "start: TEXT"]);
    assert_eq!(reply.header("x-pointsman-dropped"), "client_metadata, web_search");
    let items = &reply.json()["output"];
    assert_eq!([&items[0]["namespace"], &items[0]["name"], &items[0]["arguments"]], ["files", "read", "{}"]);
    assert_eq!([&items[1]["type"], &items[1]["input"]], ["custom_tool_call", "a\nb"]);
    assert_ne!(items[0]["call_id"], items[1]["call_id"]);
}

#[tokio::test]
async fn claude_codes_request_suits_a_chat_backend() {
    let mark = json!({"type": "ephemeral"});
    let long_name = format!("mcp__server.{}", "x".repeat(70));
    let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}});
    let results = json!([
        {"type": "tool_result", "tool_use_id": "a", "content": [image]},
        {"type": "tool_result", "tool_use_id": "b", "content": [{"type": "tool_reference", "tool_name": "Grep"}], "cache_control": mark},
    ]);
    let calls = ["a", "b"].map(|id| json!({"type": "tool_use", "id": id, "name": long_name, "input": {}}));
    let request = json!({
        "max_tokens": 100, "context_management": {"edits": []}, "safeguards": [1], "metadata": {"user_id": "u"},
        "system": [{"type": "text", "text": "x-anthropic-billing-header: 1"}, {"type": "text", "text": "Be good.", "cache_control": mark}],
        "messages": [user("hi"), {"role": "system", "content": "Late."}, {"role": "assistant", "content": calls}, {"role": "user", "content": results}],
        "tools": [{"name": long_name, "input_schema": {"type": "object"}, "defer_loading": true}],
    });
    let backend = Backend::start(|call| {
        replies(200, calling(&[(call.json()["tools"][0]["function"]["name"].as_str().unwrap(), "{\"a\":1}")]))
    })
    .await;
    let reply = send_to(&Gateway::before(&backend, "provider: mistral").await, "messages", request).await;
    let sent = backend.last_call().json();
    assert_eq!(roles(&sent), "system user assistant tool tool assistant user");
    assert_lacks(&sent, &["cache_control", "billing", "context_management", "safeguards", "defer_loading", &long_name]);
    assert_has(&sent["messages"][4], &["Grep"]);
    assert_has(&sent["messages"][6], &["data:image/png;base64,AAAA"]);
    let id = &sent["messages"][2]["tool_calls"][0]["id"];
    assert!(id.as_str().unwrap().len() == 9 && *id == sent["messages"][3]["tool_call_id"]);
    assert_eq!([&reply.json()["stop_reason"], &reply.json()["content"][0]["name"]], ["tool_use", &long_name]);
}

#[tokio::test]
async fn what_would_change_the_answer_is_refused_by_name() {
    let stored_file = json!([{"role": "user", "content": [{"type": "input_file", "file_id": "f"}]}]);
    let cases = [
        ("responses", "", json!({"input": "hi", "conversation": "c"}), "`conversation`"),
        ("responses", "", json!({"input": "hi", "tools": [{"type": "file_search"}]}), "`tools.file_search`"),
        ("responses", "", json!({"input": stored_file}), "`input_file`"),
        ("messages", "", with(ask("hi"), json!({"mcp_servers": [{}]})), "`mcp_servers`"),
        ("messages", ANTHROPIC, with(ask("hi"), json!({"thread": {"type": "create"}})), "thread_unsupported_request"),
        ("messages", "", with(ask("hi"), json!({"compaction": {"type": "summarize"}})), "`compaction`"),
        ("responses", "", json!({"input": "hi", "moderation": {"model": "m"}}), "`moderation`"),
        ("chat", ANTHROPIC, with(ask("hi"), json!({"n": 2})), "`n`"),
        ("chat", ANTHROPIC, with(ask("hi"), json!({"logprobs": true})), "`logprobs`"),
    ];
    for (api, settings, request, name) in cases {
        let (sent, reply) = translated(api, settings, request, json!({})).await;
        assert!(sent.is_null() && reply.status == 400 && reply.body.contains(name), "{reply:?}");
    }
}

#[tokio::test]
async fn a_chat_history_suits_anthropic_and_is_marked_for_its_cache() {
    let call = json!({"role": "assistant", "content": "", "tool_calls": [{"id": "functions.f:0", "function": {"name": "f", "arguments": "{bad"}}]});
    let result = json!({"role": "tool", "tool_call_id": "functions.f:0", "content": ""});
    let request = json!({"temperature": 1.5, "top_p": 0.9, "messages": [{"role": "system", "content": "S"}, user("hi"), call, result, call, result]});
    let (sent, _) = translated("chat", ANTHROPIC, request.clone(), claude_says()).await;
    let ids = [1, 3].map(|turn| sent["messages"][turn]["content"][0]["id"].as_str().unwrap());
    assert!(
        ids[0] != ids[1] && !ids.concat().contains('.') && sent["messages"][4]["content"][0]["tool_use_id"] == ids[1]
    );
    assert_lacks(&sent, &[r#""text":"""#, "top_p"]);
    assert_eq!((&sent["temperature"], &sent["max_tokens"]), (&json!(1), &json!(8192)));
    assert_eq!([&sent["cache_control"]["type"], &sent["system"][0]["cache_control"]["type"]], ["ephemeral"; 2]);

    let (sent, reply) =
        translated("chat", "provider: anthropic, model: claude-opus-5, prompt_cache: off", request, claude_says())
            .await;
    assert_lacks(sent, &["cache_control", "temperature"]);
    assert_eq!(reply.header("x-pointsman-dropped"), "temperature, top_p");
    let marked = json!([{"role": "user", "content": [{"type": "text", "text": "hi", "cache_control": {"type": "ephemeral", "ttl": "1h"}}]}]);
    let (sent, _) = translated("chat", ANTHROPIC, json!({"messages": marked}), claude_says()).await;
    assert_eq!((sent.to_string().matches("cache_control").count(), &sent["messages"]), (1, &marked));
}

#[tokio::test]
async fn a_routes_prompt_and_params_are_written_in_the_backends_protocol() {
    let backend = Backend::playing(replies(200, with(claude_says(), json!({"output": []})))).await;
    let gateway = Gateway::start(&format!(
        "backends: {{m: {{url: '{}', api: [messages, responses]}}}}\nprompts: {{p: Ours.}}\n\
         routes: [{{name: a, backend: m, prompt: p, params: {{max_tokens: 50, service_tier: auto}}}}]",
        backend.url
    ))
    .await;
    let system = ["x-anthropic-billing-header: 1", "Theirs."].map(|text| json!({"type": "text", "text": text}));
    send_to(&gateway, "messages", with(ask("hi"), json!({"max_tokens": 999, "system": system}))).await;
    let sent = backend.last_call().json();
    assert_eq!(
        [0, 1, 2].map(|block| &sent["system"][block]["text"]),
        ["x-anthropic-billing-header: 1", "Ours.", "Theirs."]
    );
    assert_eq!((&sent["max_tokens"], &sent["service_tier"]), (&json!(50), &json!("auto")));
    send_to(&gateway, "responses", json!({"input": "hi", "max_output_tokens": 999})).await;
    assert_eq!(
        backend.last_call().json(),
        json!({"input": "hi", "max_output_tokens": 50, "instructions": "Ours.", "service_tier": "auto"})
    );
}

#[tokio::test]
async fn a_setting_that_the_model_refuses_is_given_up_and_stays_so() {
    let backend = Backend::start(|call| {
        let refusal = |message: &str| replies(400, json!({"error": {"message": message}}));
        match call.json() {
            sent if sent["max_tokens"].as_u64() > Some(16384) => {
                refusal("max_tokens is too large: 32000. This model supports at most 16384 completion tokens")
            }
            sent if sent["reasoning_effort"].is_string() => refusal("\"llama\" does not support thinking"),
            sent if sent["tool_choice"] == "required" => {
                refusal("tool_choice 'required' is not supported by this model")
            }
            _ => says(call, "ok"),
        }
    })
    .await;
    let gateway = Gateway::before(&backend, "model: llama").await;
    let tools = json!([{"name": "f", "input_schema": {}}]);
    let request = with(
        ask("hi"),
        json!({"max_tokens": 32000, "thinking": {"type": "adaptive"}, "tools": tools, "tool_choice": {"type": "any"}}),
    );
    for calls in [4, 5] {
        let reply = send_to(&gateway, "messages", &request).await;
        assert_eq!(
            (reply.status, reply.header("x-pointsman-dropped"), backend.call_count()),
            (200, "tool_choice, max_tokens, reasoning_effort", calls)
        );
        assert_eq!(backend.last_call().json()["max_tokens"], 16384);
    }
}

#[tokio::test]
async fn thinking_that_is_bound_to_another_prompt_is_removed_and_the_request_goes_on() {
    let refusal = json!({"type": "error", "error": {"type": "invalid_request_error", "message": "The block is bound to a different conversation."}});
    let backend = Backend::start(move |call| {
        if call.body.contains("signature") { replies(400, &refusal) } else { replies(200, claude_says()) }
    })
    .await;
    let reply = json!({"role": "assistant", "content": [{"type": "thinking", "thinking": "", "signature": "s"}, {"type": "text", "text": "a"}]});
    let request = json!({"max_tokens": 9, "messages": [user("hi"), reply, user("more")]});
    assert_eq!(send_to(&Gateway::before(&backend, ANTHROPIC).await, "messages", request).await.status, 200);
    assert_eq!(backend.last_call().json()["messages"][1]["content"], json!([{"type": "text", "text": "a"}]));
}

#[tokio::test]
async fn gemini_gets_results_in_the_order_of_its_calls_and_its_failures_are_errors() {
    let calls = ["a", "b"].map(|name| json!({"id": name, "function": {"name": name, "arguments": "{}"}}));
    let result = |id: &str| json!({"role": "tool", "tool_call_id": id, "content": id});
    let request =
        json!({"messages": [user("hi"), {"role": "assistant", "tool_calls": calls}, result("b"), result("a")]});
    let gemini = "provider: gemini, model: gemini-3-pro";
    let (sent, reply) =
        translated("chat", gemini, request, json!({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]})).await;
    assert_eq!([0, 1].map(|part| &sent["contents"][2]["parts"][part]["functionResponse"]["name"]), ["a", "b"]);
    assert_has(reply.error(502), &["MALFORMED_FUNCTION_CALL"]);
    let (_, reply) = translated("chat", gemini, ask("hi"), json!({"promptFeedback": {"blockReason": "SAFETY"}})).await;
    assert_eq!(reply.json()["choices"][0]["finish_reason"], "content_filter");
}

#[tokio::test]
async fn a_file_reaches_every_kind_of_backend() {
    let file =
        json!({"type": "file", "file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,JVBERi0="}});
    for (settings, expected) in [
        (ANTHROPIC, r#""source":{"type":"base64","media_type":"application/pdf","data":"JVBERi0="}"#),
        (
            "api: responses",
            r#"{"type":"input_file","filename":"a.pdf","file_data":"data:application/pdf;base64,JVBERi0="}"#,
        ),
        ("provider: gemini, model: g", r#"{"inlineData":{"mimeType":"application/pdf","data":"JVBERi0="}}"#),
    ] {
        assert_has(
            translated("chat", settings, json!({"messages": [{"role": "user", "content": [file]}]}), json!({})).await.0,
            &[expected],
        );
    }
}

#[tokio::test]
async fn a_provider_supplies_the_path_and_the_key() {
    let backend = Backend::playing(replies(500, "{}")).await;
    let cases = [
        ("anthropic", "ANTHROPIC_API_KEY", "chat", "/v1/messages", "x-api-key", "k"),
        ("gemini", "GOOGLE_API_KEY", "chat", "/v1beta/models/m:generateContent", "x-goog-api-key", "k"),
        ("azure", "AZURE_OPENAI_API_KEY", "messages", "/openai/v1/responses", "api-key", "k"),
        ("openai", "OPENAI_API_KEY", "chat", "/chat/completions", "authorization", "Bearer k"),
    ];
    for (provider, variable, api, target, header, value) in cases {
        let config = |url: &str| {
            format!("backends: {{m: {{provider: {provider}, model: m, {url}}}}}\nroutes: [{{name: a, backend: m}}]")
        };
        let gateway = Project::new(&config(&format!("url: '{}'", backend.origin)))
            .env(variable, "k")
            .env("GEMINI_API_KEY", "")
            .serve()
            .await;
        send_to(&gateway, api, ask("hi")).await;
        assert_eq!((&*backend.last_call().target, &*backend.last_call().headers[header]), (target, value));
        assert_has(
            Project::new(&config("")).env(variable, "").env("GEMINI_API_KEY", "").run(&["check"]).failure(),
            &["_API_KEY is not set"],
        );
    }
    assert_has(
        Project::new("backends: {m: {provider: antropic}}\nroutes: [{name: a, backend: m}]").run(&["check"]).failure(),
        &["`anthropic`"],
    );
}

#[tokio::test]
async fn a_live_check_names_each_failure_with_its_fix() {
    let calling = Backend::start(|call| {
        if call.body.contains("get_weather") && call.tool_results().is_empty() {
            calls_tools(call, &[("get_weather", json!({}))])
        } else {
            says(call, "hi")
        }
    })
    .await;
    let locked = Backend::playing(replies(401, "{}")).await;
    let project = Project::new(&format!(
        "backends: {{good: {{url: '{}', model: m}}, locked: {{url: '{}', model: m}}, gone: {{url: 'http://127.0.0.1:1', model: m}}}}\n\
         tools: {{t: {{description: d, http: {{url: 'http://127.0.0.1:1'}}}}}}\nroutes: [{{name: a, backend: good, tools: [t]}}]",
        calling.url, locked.url
    ));
    let output = tokio::task::spawn_blocking(move || project.run(&["check", "--live"])).await.unwrap();
    assert_has(
        &output.stdout,
        &[
            "tool calling       ok",
            "streaming          ok",
            "note: the reply did not fit the schema",
            "backends.locked.api_key",
            "backends.gone.url",
            "tools.t.http.url",
        ],
    );
    assert_has(output.failure(), &["3 checks failed"]);
}

#[tokio::test]
async fn reasoning_behind_a_numbered_call_returns_only_to_its_own_conversation() {
    let call = json!({"id": "call_0", "type": "function", "function": {"name": "f", "arguments": "{}"}});
    let answer = completion(json!({"reasoning_content": "Ann's secret", "tool_calls": [call]}));
    let backend = Backend::start(move |call| match call.json()["messages"].as_array().unwrap().len() {
        1 => replies(200, answer.clone()),
        _ => says(call, "done"),
    })
    .await;
    let gateway = Gateway::before(&backend, "provider: deepseek, model: deepseek-reasoner, api_key: k").await;
    let tools = json!([{"type": "function", "function": {"name": "f"}}]);
    gateway.chat(json!({"tools": tools, "messages": [user("I am Ann")]})).await;
    for (said, reasoning) in [("I am Bob", " "), ("I am Ann", "Ann's secret")] {
        let result = json!({"role": "tool", "tool_call_id": "call_0", "content": "ok"});
        let messages = json!([user(said), {"role": "assistant", "tool_calls": [call]}, result]);
        gateway.chat(json!({"tools": tools, "messages": messages})).await;
        assert_eq!(backend.last_call().json()["messages"][1]["reasoning_content"], reasoning);
    }
}
