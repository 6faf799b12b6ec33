//! What the gateway accepts from clients, and what it passes on.

use crate::support::*;

#[tokio::test]
async fn bodies_pass_through_byte_for_byte_in_both_directions() {
    let answer = r#"{"z":1.50,"choices":[{"message":{"content":"\u00e9","reasoning_content":"r"}}],"a":1e2}"#;
    let backend = Backend::playing(replies(200, answer)).await;
    let request = concat!(
        r#"{"top_k":40,"model":"m","messages":[{"role":"assistant","content":null,"reasoning_content":"\u00e9"},"#,
        r#"{"role":"user","content":"half \ud83d"}],"chat_template_kwargs":{"b": 1.0,"a":12345678901234567890123},"#,
        r#""tools":[{"type":"function","function":{"name":"f"}}],"#,
        r#""response_format":{"json_schema":{"schema":{"properties":{"why":{},"answer":{"maximum":1E3}}}}}}"#
    );
    let reply = Gateway::before(&backend, "").await.chat(request).await;
    assert_eq!((backend.last_call().body, reply.body), (request.into(), answer.into()));
}

#[tokio::test]
async fn a_routes_prompt_and_params_join_the_request() {
    let backend = Backend::saying("ok").await;
    let gateway = Gateway::start(&format!(
        "backends: {{m: {{url: '{}', model: big}}}}\nprompts: {{brief: Be brief.}}\n\
         routes: [{{name: main, backend: m, prompt: brief, params: {{temperature: 0.2, max_tokens: 9}}}}]",
        backend.url
    ))
    .await;
    let part = json!({"type": "text", "text": "Mine.", "cache_control": {"type": "ephemeral"}});
    let cases = [
        (None, json!("Be brief.")),
        (Some(json!("Mine.")), json!("Be brief.\n\nMine.")),
        (Some(json!([part])), json!([{"type": "text", "text": "Be brief."}, part])),
    ];
    for (own, expected) in cases {
        let messages: Vec<Value> =
            own.map(|own| json!({"role": "system", "content": own})).into_iter().chain([user("hi")]).collect();
        gateway
            .chat(json!({"model": "auto", "messages": messages, "temperature": 1, "max_completion_tokens": 500}))
            .await
            .content();
        let messages = json!([{"role": "system", "content": expected}, user("hi")]);
        assert_eq!(
            backend.last_call().json(),
            json!({"model": "big", "messages": messages, "temperature": 0.2, "max_tokens": 9})
        );
    }
}

#[tokio::test]
async fn a_malformed_request_gets_a_400_that_names_the_cause() {
    let gateway = Gateway::start("routes: [{name: a, reply: ok}]").await;
    let cases = [
        (r#"{"model":"auto"}"#, "`messages`"),
        (r#"{"messages":[]}"#, "`messages`"),
        (r#"{"messages":["hi"]}"#, "messages[0]"),
        (r#"{"messages":[["role","user"]]}"#, "messages[0]"),
        (r#"{"messages":{"role":"user"}}"#, "`messages`"),
        (r#"{"messages":[{"role":"user"},{"role":7}]}"#, "messages[1]"),
        (r#"{"messages":[{"role":"user","content":"a","c\u006fntent":"b"}]}"#, "at most one `content`"),
        (r#"{"messages":[{"role":"user","content":7}]}"#, "neither a string nor a list"),
        (r#"{"messages":[{"role":"user"}],"stream":"yes"}"#, "`stream`"),
        (r#"{"messages":[{"role":"user"}],"messages":[]}"#, "repeated"),
        ("[1]", "must be an object"),
        ("{", "not a valid JSON"),
    ];
    for (body, cause) in cases {
        let reply = gateway.chat(body).await;
        assert_has(reply.error(400), &[cause]);
        assert!(reply.header("x-request-id").starts_with("req_"));
    }
}

#[tokio::test]
async fn a_large_image_passes_and_a_body_past_the_limit_gets_413() {
    let backend = Backend::saying("a cat").await;
    let config = format!(
        "server: {{max_body: 6MiB}}\nbackends: {{m: {{url: '{}'}}}}\nroutes: [{{name: a, backend: m}}]",
        backend.url
    );
    let gateway = Gateway::start(&config).await;
    let image = |size: usize| {
        let url = format!("data:image/png;base64,{}", "A".repeat(size));
        json!({"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]})
            .to_string()
    };
    assert_eq!(gateway.chat(image(5 << 20)).await.content(), "a cat");
    assert!(backend.last_call().body == image(5 << 20));
    assert_has(gateway.chat(image(20 << 20)).await.error(413), &["server.max_body"]);
    let undeclared =
        reqwest::Body::wrap_stream(futures::stream::iter((0..8).map(|_| Ok::<_, std::io::Error>(vec![b' '; 1 << 20]))));
    Reply::to(gateway.chat_request("").body(undeclared)).await.error(413);
}

#[tokio::test]
async fn routes_and_exposed_backends_are_listed_and_can_be_pinned() {
    let backend = Backend::saying("direct").await;
    let config = format!(
        "backends: {{open: {{url: '{0}', expose: true}}, hidden: {{url: '{0}'}}}}\nrouting: {{default: a}}\n\
         routes: [{{name: a, reply: A}}, {{name: 'über b', reply: B}}]",
        backend.url
    );
    let gateway = Gateway::start(&config).await;
    let pin = |model: &str| with(ask("hi"), json!({"model": model}));
    let listed = gateway.get("/v1/models").await.json();
    let ids: Vec<&Value> = listed["data"].as_array().unwrap().iter().map(|model| &model["id"]).collect();
    assert_eq!(ids, ["auto", "route/a", "route/über b", "backend/open"]);
    assert_eq!(gateway.get("/v1/models/route%2Fa").await.json(), listed["data"][1]);
    gateway.get("/v1/models/backend/hidden").await.error(404);

    let reply = gateway.chat(pin("route/über b")).await;
    assert_eq!(
        (&*reply.content(), reply.header("x-pointsman-route"), reply.header("x-pointsman-stage")),
        ("B", "%C3%BCber b", "pin")
    );
    assert_eq!(gateway.chat(pin("backend/open")).await.header("x-pointsman-backend"), "open");
    assert_lacks(gateway.chat(pin("backend/hidden")).await.error(404), &["hidden"]);
    assert_eq!(gateway.chat(pin("meta-llama/Llama-3")).await.content(), "A");

    assert!(gateway.edit("routes.yaml", config.replace("default: a", "default: a, allow_pinning: false")).await);
    assert_eq!(gateway.chat(pin("route/über b")).await.content(), "A");
    assert_eq!(gateway.get("/v1/models").await.json()["data"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn other_paths_and_methods_say_what_is_served() {
    let gateway = Gateway::start("routes: [{name: a, reply: ok}]").await;
    assert_has(gateway.get("/v1/responses").await.error(404), &["/v1/chat/completions"]);
    assert_has(gateway.get("/v1/chat/completions").await.error(405), &["POST"]);
    assert_eq!(Reply::to(gateway.post("/chat/completions", ask("hi"))).await.content(), "ok");
    assert_eq!((gateway.get("/healthz").await.status, gateway.get("/readyz").await.status), (200, 200));
}
