//! The response cache.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

/// No two of its answers are the same.
async fn counting() -> Backend {
    let count = AtomicUsize::new(0);
    Backend::start(move |call| match &*call.last_text() {
        "fail" => replies(500, "{}"),
        "break" => vec![event_stream(), delta("half"), Step::Drop],
        "long" => replies(200, completion(json!({"content": "cut"})).to_string().replace("stop", "length")),
        _ => says(call, &format!("answer {}", count.fetch_add(1, Ordering::SeqCst))),
    })
    .await
}

async fn gateway(backend: &Backend, route: &str) -> Gateway {
    let project = Project::new(&format!(
        "server: {{admin_key: admin, api_keys: [{{name: a, key: a}}, {{name: b, key: b}}]}}\n\
         backends: {{m: {{url: '{}', stream_usage: true, price: {{input: 100000, output: 100000}}}}}}\nknowledge: {{notes: {{paths: notes.md}}}}\n\
         tools: {{find: {{description: Finds, http: {{url: 'http://127.0.0.1:1'}}}}}}\nroutes: [{{name: r, backend: m, {route}}}]",
        backend.url
    ));
    project.write("notes.md", "Otters hold hands.");
    project.serve().await
}

async fn send(gateway: &Gateway, request: &Value, key: &str) -> Reply {
    Reply::to(gateway.chat_request(request).bearer_auth(key)).await
}

async fn outcome(gateway: &Gateway, request: &Value) -> String {
    send(gateway, request, "a").await.header("x-pointsman-cache").into()
}

#[tokio::test]
async fn the_same_request_gets_the_same_answer_streamed_or_not_in_every_protocol() {
    let backend = counting().await;
    let gateway = gateway(&backend, "cache: {}").await;
    let bodies =
        [("/v1/chat/completions", ask("@")), ("/v1/messages", ask("@")), ("/v1/responses", json!({"input": "@"}))];
    for ((path, body), streams) in bodies.iter().flat_map(|it| [(it, true), (it, false)]) {
        let mut seen = Vec::new();
        for streams_now in [streams, streams, !streams] {
            let body =
                with(body.clone(), json!({"stream": streams_now})).to_string().replace('@', &streams.to_string());
            let reply = Reply::to(gateway.post(path, body).bearer_auth("a")).await;
            assert_eq!(reply.header("content-type").contains("event-stream"), streams_now);
            if !seen.is_empty() {
                assert_has(&reply.body, &[&format!("answer {}", backend.call_count() - 1)]);
            }
            seen.push(reply.header("x-pointsman-cache").to_string());
        }
        assert_eq!(seen, ["miss", "hit", "hit"], "{path}");
    }
    assert_eq!((backend.call_count(), gateway.metric("response_cache_total", &["outcome=\"hit\""]).await), (6, 12.0));
    let spend =
        Reply::to(gateway.client.get(format!("{}/admin/spend", gateway.origin)).bearer_auth("admin")).await.json();
    assert_eq!(["requests", "cost", "saving"].map(|it| spend["total"][it].as_f64().unwrap()), [18.0, 6.0, 12.0]);
}

#[tokio::test]
async fn it_is_private_to_a_key_unless_shared_and_off_by_default() {
    let backend = counting().await;
    for (route, expected) in
        [("cache: {}", ["miss", "miss"]), ("cache: {shared: true}", ["miss", "hit"]), ("", ["", ""])]
    {
        let gateway = gateway(&backend, route).await;
        let replies = [send(&gateway, &ask("hi"), "a").await, send(&gateway, &ask("hi"), "b").await];
        assert_eq!(replies.each_ref().map(|reply| reply.header("x-pointsman-cache")), expected);
        assert_eq!(replies[0].content() == replies[1].content(), expected[1] == "hit");
    }
}

#[tokio::test]
async fn only_a_whole_plain_answer_to_the_very_same_request_is_given_again() {
    let backend = counting().await;
    let gateway = gateway(&backend, "cache: {match: meaning}").await;
    assert_eq!(outcome(&gateway, &ask("good day")).await, "miss");
    let image = json!([{"type": "text", "text": "good day"}, {"type": "image_url", "image_url": {"url": "data:,1"}}]);
    for other in [
        json!({"temperature": 1}),
        json!({"user": "someone"}),
        json!({"messages": [{"role": "system", "content": "Be curt"}, user("good day")]}),
        json!({"messages": [{"role": "user", "content": image}]}),
        dialogue(&["hello", "yes", "good day"]),
    ] {
        assert_eq!(outcome(&gateway, &with(ask("good day"), other)).await, "miss");
    }
    let tools = json!({"tools": [{"type": "function", "function": {"name": "f"}}]});
    let unrepeatable = [tools, json!({"n": 2}), json!({"logprobs": true})].map(|more| with(ask("hi"), more));
    for request in unrepeatable.into_iter().chain([ask("fail"), ask("long"), ask_stream("break")]) {
        assert_eq!([outcome(&gateway, &request).await, outcome(&gateway, &request).await], ["miss"; 2], "{request}");
    }
    let fresh =
        Reply::to(gateway.chat_request(ask("good day")).bearer_auth("a").header("cache-control", "no-cache")).await;
    assert_eq!(
        (fresh.header("x-pointsman-cache"), fresh.content()),
        ("miss", send(&gateway, &ask("good day"), "a").await.content())
    );
}

#[tokio::test]
async fn by_meaning_a_rewording_hits_and_another_number_name_or_negation_does_not() {
    let backend = counting().await;
    let exact = gateway(&backend, "cache: {}").await;
    let gateway = gateway(&backend, "cache: {match: meaning}").await;
    let first = ask("How do I buy 2 tickets to Oslo?");
    let reworded = ask("how can I purchase 2 tickets to Oslo, please");
    for (gateway, expected) in [(&gateway, "hit"), (&exact, "miss")] {
        assert_eq!([outcome(gateway, &first).await, outcome(gateway, &reworded).await], ["miss", expected]);
    }
    for other in
        ["How do I buy 3 tickets to Oslo?", "How do I buy 2 tickets to Bergen?", "How do I not buy 2 tickets to Oslo?"]
    {
        assert_eq!(outcome(&gateway, &ask(other)).await, "miss");
    }
    assert_eq!(
        [outcome(&gateway, &ask("What is a doctor?")).await, outcome(&gateway, &ask("I need a doctor")).await],
        ["miss"; 2]
    );
}

#[tokio::test]
async fn an_answer_ends_with_its_time_or_its_documents_and_tools_always_run() {
    let backend = counting().await;
    let brief = gateway(&backend, "cache: {ttl: 200ms}").await;
    outcome(&brief, &ask("hi")).await;
    eventually("it has expired", async || outcome(&brief, &ask("hi")).await == "miss").await;

    let grounded = gateway(&backend, "cache: {}, knowledge: {source: notes}").await;
    assert_eq!([outcome(&grounded, &ask("otters")).await, outcome(&grounded, &ask("otters")).await], ["miss", "hit"]);
    assert_has(&send(&grounded, &ask("otters"), "a").await.json()["sources"], &["notes.md"]);
    grounded.project.save("notes.md", "Otters float.");
    eventually("the edit is followed", async || outcome(&grounded, &ask("otters")).await == "miss").await;

    let with_tools = gateway(&backend, "cache: {}, tools: [find]").await;
    assert_ne!(send(&with_tools, &ask("hi"), "a").await.content(), send(&with_tools, &ask("hi"), "a").await.content());
    with_tools.await_log("the cache is not used, because this route runs tools").await;
}

#[tokio::test]
async fn by_meaning_no_swap_and_no_near_name_hits() {
    let backend = counting().await;
    let gateway = gateway(&backend, "cache: {match: meaning}").await;
    for (first, second) in [
        ("copy photos from my phone to my laptop", "copy photos to my phone from my laptop"),
        ("Tell me about Turkey", "Tell me about a turkey"),
        ("What is a letter to Ann about Bob?", "What is a letter about Ann to Bob?"),
        ("Describe Ann's photo", "Describe the photo of Ann"),
        ("What is the tallest mountain?", "What is the highest mountain?"),
    ] {
        assert_eq!(
            [outcome(&gateway, &ask(first)).await, outcome(&gateway, &ask(second)).await],
            ["miss"; 2],
            "{second}"
        );
    }
}

#[tokio::test]
async fn a_fallbacks_answer_is_not_kept() {
    let mut pair = Pair::start().await;
    let gateway = Gateway::start(&format!(
        "backends: {{main: {{url: '{}', fallback: [spare]}}, spare: {{url: '{}'}}}}\nroutes: [{{name: a, backend: main, cache: {{}}}}]",
        pair.large.url, pair.small.url
    ))
    .await;
    pair.large.kill().await;
    assert_eq!(gateway.chat(ask("hi")).await.content(), "small");
    pair.large.revive();
    for expected in ["miss", "hit"] {
        let reply = gateway.chat(ask("hi")).await;
        assert_eq!((&*reply.content(), reply.header("x-pointsman-cache")), ("large", expected));
    }
}
