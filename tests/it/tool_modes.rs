//! The ways in which a route can use its tools, with a scripted model.

use crate::{support::*, tool_calls::Rig};

#[tokio::test]
async fn a_model_that_calls_nothing_has_answered() {
    for route in ["", "tool_mode: result", "tool_mode: calls", "answer_prompt: writer"] {
        let rig = Rig::new(route, |call| says(call, "<think>hm</think> No need.")).await;
        for request in [ask("hi"), ask_stream("hi")] {
            assert_eq!(rig.gateway.chat(request).await.content(), "<think>hm</think> No need.");
        }
        assert_eq!(rig.model.calls().len(), 2);
    }
}

#[tokio::test]
async fn result_mode_returns_the_output_and_calls_mode_the_calls() {
    let model = || calls_then_reports(vec![("find", json!({"q": "x"})), ("ping", json!({}))]);
    let rig = Rig::new("tool_mode: result", model()).await;
    assert_eq!(rig.gateway.chat(ask_stream("hi")).await.content(), "/find{\"q\":\"x\"}\n\n/ping{}");

    let rig = Rig::new("tool_mode: calls", model()).await;
    let choice = &rig.gateway.chat(ask("hi")).await.json()["choices"][0];
    assert_eq!(choice["message"]["tool_calls"][0]["function"], json!({"name": "find", "arguments": "{\"q\":\"x\"}"}));
    assert_eq!(choice["finish_reason"], "tool_calls");
    assert_has(rig.gateway.chat(ask_stream("hi")).await.body, &["\"index\":1", "\"finish_reason\":\"tool_calls\""]);
    assert!(rig.service.calls().is_empty());
}

#[tokio::test]
async fn answer_keys_make_the_writing_a_call_of_its_own() {
    let rig =
        Rig::new("answer_prompt: writer, answer_params: {top_p: 0.5}", calls_then_reports(vec![("ping", json!({}))]))
            .await;
    rig.gateway.chat(with(ask("hi"), json!({"tool_choice": "required"}))).await.content();
    let [choosing, writing] = &rig.model.calls()[..] else { panic!() };
    assert_has(&choosing.body, &["\"tools\"", "tool_choice"]);
    assert_has(&writing.body, &["Write it.", "top_p"]);
    assert_lacks(&writing.body, &["\"tools\"", "tool_choice"]);
}

#[tokio::test]
async fn calls_to_the_clients_own_tools_go_back_to_it() {
    let rig = Rig::new("", calls_then_reports(vec![("ping", json!({})), ("mine", json!({"a": 1}))])).await;
    let reply = rig
        .gateway
        .chat(with(ask("hi"), json!({"tools": [{"type": "function", "function": {"name": "mine"}}]})))
        .await
        .json();
    let call = json!({"id": "id1", "type": "function", "function": {"name": "mine", "arguments": "{\"a\":1}"}});
    assert_eq!(reply["choices"][0]["message"]["tool_calls"], json!([call]));
    assert_eq!((rig.model.last_call().json()["tools"].as_array().unwrap().len(), rig.service.calls().len()), (4, 0));
}

#[tokio::test]
async fn one_tool_and_no_backend_needs_no_model() {
    let rig = Rig::new("tools: [find]", |_| vec![]).await;
    assert_eq!(
        rig.gateway.chat(ask_stream("hi")).await.content(),
        format!("/find{}", json!({"message": "hi", "messages": [user("hi")]}))
    );
    assert!(rig.model.calls().is_empty());
    let rig = Rig::with_service("tools: [find], on_error: sorry", |_| vec![], |_| replies(500, "")).await;
    assert_eq!(rig.gateway.chat(ask("hi")).await.content(), "Sorry.");
}

#[tokio::test]
async fn json_calling_reads_through_thinking_and_fences() {
    let rig = Rig::new("backend: plain, tools: [find]", |call| match (call.json()["response_format"].is_object(), call.last_text()) {
        (true, text) if text == "hi" => says(call, "<think>{maybe}</think>```json\n{\"calls\": [{\"name\": \"find\", \"arguments\": {\"q\": \"x\"}}]}\n```"),
        (true, _) => says(call, "{\"calls\": []}"),
        (false, text) => says(call, &text),
    })
    .await;
    assert_eq!(
        rig.gateway.chat(ask_stream("hi")).await.content(),
        "Result of find({\"q\":\"x\"}):\n/find{\"q\":\"x\"}"
    );
    for call in rig.model.calls() {
        assert!(call.json()["tools"].is_null() && call.tool_results().is_empty());
    }
    assert!(rig.model.calls()[0].json()["stream"].is_null());
}

#[tokio::test]
async fn the_most_relevant_tools_and_examples_are_offered() {
    let model = Backend::saying("ok").await;
    let project = Project::new(&format!(
        "backends: {{m: {{url: '{}'}}}}
tools:
  forecast: {{description: The weather in a city.}}
  translate: {{description: Translates text into another language.}}
  exchange: {{description: Converts money between currencies.}}
routes: [{{name: a, backend: m, tools: [forecast, translate, exchange], tool_mode: calls, max_tools: 1, examples_file: past.csv}}]",
        model.url
    ));
    let history = |tool: &str| {
        json!([{"role": "assistant", "tool_calls": [{"function": {"name": tool, "arguments": "{}"}}]}]).to_string()
    };
    let cell = |json: String| format!("\"{}\"", json.replace('"', "\"\""));
    let twice = json!(history("exchange")).to_string();
    project.write(
        "past.csv",
        format!("Message,History\nyen in euros,{}\ndollars in pounds,{}\n", cell(twice), cell(history("gone"))),
    );
    let gateway = project.serve().await;
    assert_eq!(gateway.decide(ask("will it rain in Oslo")).await["tools"], json!(["forecast"]));
    assert_lacks(gateway.chat(ask("how many pesos is 40 dollars")).await.body, &["yen"]);
    assert_has(model.last_call().body, &["exchange", "yen in euros"]);
    assert_lacks(model.last_call().body, &["forecast", "dollars in pounds"]);
    gateway.await_log("worked examples that call `gone` are skipped").await;
}

#[test]
fn mistakes_in_tools_are_named() {
    let cases = [
        ("t: {http: {url: 'http://x/{id}'}}", "tools: [t]", "`{id}` is neither"),
        ("t: {http: {url: 'http://x'}, bind: {a: header.x}}", "tools: [t]", "request.headers.NAME"),
        (
            "t: {parameters: {type: object, required: 3}}",
            "backend: m, tools: [t], tool_mode: calls",
            "not a valid JSON Schema",
        ),
        ("t: {description: d}", "backend: m, tools: [t]", "needs `tool_mode: calls`"),
        ("t: {mcp: {command: [x]}}", "tools: [t]", "exactly one tool"),
        ("time: {http: {url: 'http://x'}}", "backend: m, tools: [tim]", "Did you mean `time`?"),
        ("t: {http: {url: 'http://x'}}", "backend: m, max_rounds: 2", "applies only with"),
    ];
    for (tool, route, cause) in cases {
        let config = format!("backends: {{m: {{url: 'http://x'}}}}\ntools: {{{tool}}}\nroutes: [{{name: a, {route}}}]");
        assert_has(Project::new(&config).run(&["check"]).failure(), &[cause]);
    }
}
