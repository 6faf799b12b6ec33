//! One account for each call to a backend, whatever its purpose and however it ends.

use crate::support::*;

fn with_tools(request: Value) -> Value {
    let tool = |number| json!({"type": "function", "function": {"name": format!("f{number}"), "description": "word ".repeat(200)}});
    with(request, json!({"tools": (0..100).map(tool).collect::<Vec<_>>()}))
}

async fn tokens(gateway: &Gateway, name: &str) -> [f64; 2] {
    [gateway.metric(name, &["kind=\"prompt\""]).await, gateway.metric(name, &["kind=\"completion\""]).await]
}

#[tokio::test]
async fn a_limit_counts_tools_arguments_and_schemas() {
    let backend = Backend::playing(vec![event_stream(), delta("a"), Step::Hang]).await;
    let long = "word ".repeat(2000);
    let call = json!({"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "f", "arguments": long}}]});
    let schema = json!({"response_format": {"type": "json_schema", "json_schema": {"schema": {"description": long}}}});
    for request in [
        with_tools(ask_stream("hi")),
        json!({"stream": true, "messages": [call, user("hi")]}),
        with(ask_stream("hi"), schema),
    ] {
        let gateway = Gateway::start(&format!(
            "server: {{api_keys: [{{name: a, key: k, tokens_per_minute: 1000}}]}}\n\
             backends: {{m: {{url: '{}'}}}}\nroutes: [{{name: a, backend: m}}]",
            backend.url
        ))
        .await;
        let sending = (0..20).map(|_| gateway.chat_request(&request).bearer_auth("k").send());
        let responses = futures::future::try_join_all(sending).await.unwrap();
        assert_eq!(responses.iter().filter(|response| response.status() == 200).count(), 1);
    }
}

#[tokio::test]
async fn a_window_counts_tools_and_the_backend_that_failed_is_the_one_named() {
    let first = Backend::playing(replies(500, "{}")).await;
    let second = Backend::saying("small").await;
    let gateway = Gateway::start(&format!(
        "backends: {{a: {{url: '{}', fallback: [b]}}, b: {{url: '{}', context_window: 4096}}}}\nroutes: [{{name: r, backend: a}}]",
        first.url, second.url
    ))
    .await;
    for request in [with_tools(ask("hi")), ask(&"word ".repeat(5000))] {
        let reply = gateway.chat(request).await;
        assert_eq!((reply.status, reply.header("x-pointsman-backend")), (500, "a"));
        assert_eq!(gateway.line_of(&reply).await["backend"], "a");
    }
    assert_eq!(gateway.metric("requests_total", &["backend=\"a\""]).await, 2.0);
    assert!(second.calls().is_empty());
}

#[tokio::test]
async fn usage_that_is_not_reported_is_estimated_and_marked() {
    let zeros = json!({"choices": [{"message": {"content": "word ".repeat(40)}}], "usage": {"prompt_tokens": 0, "completion_tokens": 0}});
    let backend =
        Backend::start(move |call| if call.streams() { says(call, &"word ".repeat(40)) } else { replies(200, &zeros) })
            .await;
    for request in [ask_stream(&"abc ".repeat(100)), ask(&"abc ".repeat(100))] {
        let gateway = Gateway::before(&backend, "price: {input: 1000, output: 2000}").await;
        let line = gateway.line_of(&gateway.chat(request).await).await;
        assert_eq!(
            [&line["prompt_tokens"], &line["completion_tokens"], &line["usage_estimated"]],
            [&json!(100), &json!(50), &json!(true)]
        );
        assert_eq!(
            [tokens(&gateway, "tokens_total").await, tokens(&gateway, "estimated_tokens_total").await],
            [[100.0, 50.0]; 2]
        );
        assert_eq!(gateway.metric("cost_total", &[]).await, 0.2);
    }
}

#[tokio::test]
async fn a_hang_up_and_a_time_out_are_charged_and_a_refusal_is_not() {
    let backend = Backend::start(|call| match &call.last_text()[..4] {
        "half" => vec![event_stream(), delta(&"word ".repeat(8)), Step::Hang],
        "none" => vec![Step::Hang],
        _ => replies(400, "{}"),
    })
    .await;
    let gateway = Gateway::before(&backend, "timeouts: {first_byte: 1s}").await;
    let mut response = gateway.chat_request(ask_stream(&"half".repeat(100))).send().await.unwrap();
    response.chunk().await.unwrap();
    drop(response);
    gateway.await_metric("requests_total", &["status=\"499\""], 1.0).await;
    assert_eq!(tokens(&gateway, "tokens_total").await, [100.0, 10.0]);
    gateway.chat(ask(&"none".repeat(50))).await.error(504);
    gateway.chat(ask(&"else".repeat(50))).await.error(400);
    gateway.await_metric("requests_total", &[], 3.0).await;
    assert_eq!(tokens(&gateway, "tokens_total").await, [150.0, 10.0]);
}

#[tokio::test]
async fn thinking_that_shows_only_in_the_total_is_counted_and_cached_input_has_its_own_price() {
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 1015, "prompt_tokens_details": {"cached_tokens": 8}});
    let backend =
        Backend::playing(replies(200, with(completion(json!({"content": "a"})), json!({"usage": usage})))).await;
    let gateway = Gateway::before(&backend, "").await;
    gateway.chat(ask("hi")).await.content();
    gateway.await_metric("tokens_total", &[], 1015.0).await;
    let gateway = Gateway::before(&backend, "price: {input: 1000000, output: 0, cached_input: 500000}").await;
    gateway.chat(ask("hi")).await.content();
    gateway.await_metric("cost_total", &[], 6.0).await;
    assert_eq!(gateway.metric("cached_tokens_total", &["kind=\"read\""]).await, 8.0);
}

/// One vector for each text, which says only how long it is.
fn embeddings(call: &Call) -> Script {
    let inputs = call.json()["input"].as_array().unwrap().clone();
    let data = inputs.iter().map(|text| json!({"embedding": [1.0, text.as_str().unwrap().len() as f32 / 40.0, 0.5]}));
    replies(200, json!({"data": data.collect::<Vec<_>>(), "usage": {"prompt_tokens": 3, "total_tokens": 3}}))
}

fn remote_encoder(urls: &[&Backend]) -> Project {
    let urls: Vec<&String> = urls.iter().map(|backend| &backend.url).collect();
    Project::new(&format!(
        "backends: {{e: {{urls: {urls:?}, model: embedder}}}}\nencoder: {{backend: e}}\nrouting: {{default: b}}\n\
         routes: [{{name: a, utterances: [hello there], reply: a}}, {{name: b, reply: b}}]"
    ))
}

#[tokio::test]
async fn remote_embeddings_are_counted() {
    let backend = Backend::start(embeddings).await;
    let gateway = remote_encoder(&[&backend]).serve().await;
    let line = gateway.line_of(&gateway.chat(ask("good morning")).await).await;
    assert_eq!(line["attempts"][0]["purpose"], "embedding");
    assert_eq!(gateway.metric("tokens_total", &["backend=\"e\""]).await, 3.0 * backend.call_count() as f64);
}

#[tokio::test]
async fn a_remote_encoder_is_waited_for_and_paid_vectors_are_kept() {
    let calls = std::sync::atomic::AtomicUsize::new(0);
    let backend = Backend::start(move |call| match calls.fetch_add(1, std::sync::atomic::Ordering::SeqCst) {
        1 => vec![Step::Head(429, vec![("retry-after-ms", "200".into())])],
        4 => replies(500, "{}"),
        _ => embeddings(call),
    })
    .await;
    let project = remote_encoder(&[&backend]);
    let first = project.clone();
    assert_has(tokio::task::spawn_blocking(move || first.run(&["route", "hi"]).failure()).await.unwrap(), &["500"]);
    drop(project.serve().await);
    let inputs = |call: &Call| call.json()["input"].as_array().unwrap().clone();
    let calls = backend.calls();
    let (paid, later): (Vec<_>, Vec<_>) =
        ([0, 2, 3].map(|it| inputs(&calls[it])).concat(), calls[5..].iter().flat_map(inputs).collect());
    assert!(!later.is_empty() && paid.iter().all(|text| !later.contains(text)));
}

#[tokio::test]
async fn a_remote_encoders_replica_is_used_again_once_it_recovers() {
    let steady = Backend::start(embeddings).await;
    let mut shaky = Backend::start(embeddings).await;
    let gateway = remote_encoder(&[&steady, &shaky]).serve().await;
    let mut fresh = 0..;
    let mut ask_anew = async || gateway.chat(ask(&format!("question {}", fresh.next().unwrap()))).await.content();
    shaky.kill().await;
    eventually("it is set aside", async || !ask_anew().await.is_empty() && gateway.log().contains("keeps failing"))
        .await;
    shaky.revive();
    let before = shaky.call_count();
    eventually("it is used again", async || !ask_anew().await.is_empty() && shaky.call_count() > before + 3).await;
}
