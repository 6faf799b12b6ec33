//! The judge on providers that refuse parts of its request, and what becomes of a decision without it.

use crate::support::*;

const VERDICT: &str = r#"{"route": "bank", "confidence": 0.95, "reasoning": "It is about money."}"#;

fn refusal(message: &str) -> Option<Script> {
    Some(replies(400, json!({"error": {"message": message, "type": "invalid_request_error"}})))
}

fn config(judge: &Backend, settings: &str) -> String {
    format!(
        "backends: {{j: {{url: '{}', model: some-deployment, price: {{input: 1, output: 1}}}}}}\n\
         routing: {{default: chat, judge: {{backend: j, when: always, {settings}}}}}\nroutes:\n- {{name: chat, reply: chat}}\n\
         - {{name: bank, utterances: [what is my balance, transfer money to savings], reply: bank}}",
        judge.url
    )
}

#[tokio::test]
async fn the_judge_needs_no_settings_on_any_provider() {
    let providers: [fn(&Value) -> Option<Script>; 4] = [
        |body| {
            body.get("temperature")?;
            refusal(
                "Unsupported value: 'temperature' does not support 0 with this model. Only the default (1) value is supported.",
            )
        },
        |body| {
            refusal("This response_format type is unavailable now")
                .filter(|_| body["response_format"]["type"] == "json_schema")
        },
        |body| {
            refusal("For 'number' type, properties maximum, minimum are not supported")
                .filter(|_| body.to_string().contains("\"minimum\""))
        },
        |body| refusal("Bad request").filter(|_| body.get("response_format").or(body.get("temperature")).is_some()),
    ];
    for (position, refuses) in providers.into_iter().enumerate() {
        let judge = Backend::start(move |call| refuses(&call.json()).unwrap_or_else(|| says(call, VERDICT))).await;
        let gateway = Gateway::start(&config(&judge, "")).await;
        gateway.expect(ask("hm"), "bank/judge").await;
        assert_has(
            &judge.last_call().json()["messages"][0]["content"],
            &["JSON", "route\\\"", "confidence\\\"", "reasoning\\\""],
        );
        let before = judge.call_count();
        gateway.expect(ask("hmm"), "bank/judge").await;
        // Only a refusal that names its cause is taken to hold for the next request too.
        assert_eq!(judge.call_count() - before, if position == 3 { 2 } else { 1 });
    }
}

#[tokio::test]
async fn a_sound_local_decision_outlives_a_failing_judge() {
    let judge = Backend::playing(replies(500, "{}")).await;
    let gateway = Gateway::start(&config(&judge, "")).await;
    gateway.expect(ask("what is my balance?"), "bank/semantic").await;
    assert_has(gateway.decide(ask("what is my balance?")).await, &["the judge failed"]);
    gateway.expect(ask("write a poem about the moon"), "chat/default").await;
}

#[tokio::test]
async fn a_dry_run_is_counted_and_stores_nothing() {
    let judge = Backend::saying(VERDICT).await;
    let gateway = Gateway::start(&config(&judge, "learn: true")).await;
    gateway.expect(ask("only tried"), "bank/judge").await;
    gateway.await_metric("tokens_total", &["backend=\"j\""], 10.0).await;
    assert!(gateway.metric("cost_total", &[]).await > 0.0);
    gateway.chat(ask("really asked")).await.content();
    eventually("the real one is learned", async || gateway.get("/admin/examples").await.body.contains("really asked"))
        .await;
    assert_lacks(gateway.get("/admin/examples").await.body, &["only tried"]);
}

#[tokio::test]
async fn metadata_is_left_out_where_it_needs_store() {
    let backend = Backend::start(|call| match call.json().get("metadata").filter(|_| call.json()["store"] != true) {
        Some(_) => refusal("The 'metadata' parameter is only allowed when 'store' is enabled.").unwrap(),
        None => says(call, "ok"),
    })
    .await;
    let request = with(ask("hi"), json!({"metadata": {"plan": "gold"}}));
    for (settings, calls) in [("", 3), ("provider: openai", 2)] {
        let gateway = Gateway::before(&backend, settings).await;
        let before = backend.call_count();
        assert_eq!([gateway.chat(&request).await.content(), gateway.chat(&request).await.content()], ["ok", "ok"]);
        assert_eq!(backend.call_count() - before, calls);
        gateway.chat(with(request.clone(), json!({"store": true}))).await.content();
        assert_eq!(backend.last_call().json()["metadata"]["plan"], "gold");
    }
}
