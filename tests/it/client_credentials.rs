//! `auth: client`.

use crate::{outcomes::error, support::*};

const OWN: &str = "sk-the-clients-own";

async fn keyed(backends: &str, routes: &str) -> Gateway {
    Gateway::start(&format!(
        "server: {{admin_key: sesame, api_keys: [{{name: dev, key: gateway-key}}]}}\nbackends: {{{backends}}}\n\
         routing: {{default: a}}\nroutes: [{routes}]"
    ))
    .await
}

async fn send_with(gateway: &Gateway, key: &str, body: Value) -> Reply {
    Reply::to(gateway.chat_request(body).header("x-pointsman-key", "gateway-key").bearer_auth(key)).await
}

#[tokio::test]
async fn the_gateways_own_keys_are_never_passed_on() {
    let backend = Backend::saying("ok").await;
    let gateway = keyed(&format!("own: {{url: '{}', auth: client}}", backend.url), "{name: a, backend: own}").await;
    for key in ["gateway-key", "sesame"] {
        assert_has(send_with(&gateway, key, ask("hi")).await.error(401), &["client's own key", "x-pointsman-key"]);
    }
    Reply::to(gateway.chat_request(ask("hi")).bearer_auth(OWN)).await.error(401);
    assert_eq!(backend.call_count(), 0);

    let request = gateway.chat_request(ask("hi")).header("x-api-key", "gateway-key").header("openai-project", "p1");
    assert_eq!(Reply::to(request.bearer_auth(OWN).header("cookie", "c=1")).await.content(), "ok");
    let headers = backend.last_call().headers;
    assert_eq!([&headers["authorization"], &headers["openai-project"]], [&format!("Bearer {OWN}"), "p1"]);
    assert_lacks(format!("{headers:?}"), &["gateway-key", "cookie"]);
}

#[tokio::test]
async fn one_clients_refusal_or_limit_is_that_clients_alone() {
    let own = Backend::start(|call| match &call.headers["authorization"][7..] {
        "sk-revoked-key" => replies(401, error("The key sk-revoked-key is revoked", json!({}))),
        "sk-limited-key" => vec![Step::Head(429, vec![("retry-after", "200".into())])],
        _ => says(call, "own"),
    })
    .await;
    let ours = Backend::saying("ours").await;
    let backends =
        format!("own: {{url: '{}', auth: client, fallback: [ours]}}, ours: {{url: '{}'}}", own.url, ours.url);
    let gateway = keyed(&backends, "{name: a, backend: own}").await;
    for _ in 0..5 {
        assert_has(send_with(&gateway, "sk-revoked-key", ask("hi")).await.body, &["The key [hidden] is revoked"]);
        assert_eq!(send_with(&gateway, "sk-limited-key", ask("hi")).await.content(), "ours");
        assert_eq!(send_with(&gateway, OWN, ask("hi")).await.content(), "own");
    }
    assert_eq!((own.call_count(), ours.call_count()), (15, 5));
    assert_lacks(format!("{:?}{}", ours.calls(), gateway.log()), &["sk-"]);
}

#[tokio::test]
async fn it_comes_back_after_an_outage_without_a_probe() {
    let (mut own, ours) = (Backend::saying("own").await, Backend::saying("ours").await);
    let backends =
        format!("own: {{url: '{}', auth: client, fallback: [ours]}}, ours: {{url: '{}'}}", own.url, ours.url);
    let gateway = keyed(&backends, "{name: a, backend: own}").await;
    own.kill().await;
    for _ in 0..3 {
        assert_eq!(send_with(&gateway, OWN, ask("hi")).await.content(), "ours");
    }
    assert_eq!(gateway.metric("backend_replicas_up", &["own"]).await, 0.0);
    own.revive();
    eventually("it is back", async || send_with(&gateway, OWN, ask("hi")).await.content() == "own").await;
    assert!(own.calls().iter().all(|call| call.last_text() == "hi"));
}

#[tokio::test]
async fn a_key_never_reaches_a_backend_that_lacks_its_clients_protocol() {
    let backend = Backend::saying("ok").await;
    for (speaks, path) in [
        ("provider: anthropic", "/v1/chat/completions"),
        ("provider: anthropic", "/v1/responses"),
        ("provider: openai", "/v1/messages"),
        ("provider: deepseek", "/v1/responses"),
    ] {
        let own = format!("own: {{{speaks}, url: '{}', auth: client}}", backend.url);
        let gateway = keyed(&own, "{name: a, backend: own}").await;
        let body = match path {
            "/v1/responses" => json!({"model": "auto", "input": "hi"}),
            _ => with(ask("hi"), json!({"max_tokens": 9})),
        };
        let reply = Reply::to(gateway.post(path, body).header("x-pointsman-key", "gateway-key").bearer_auth(OWN)).await;
        assert_eq!(reply.status, 401, "{speaks} at {path}");
        assert_has(reply.body, &["another provider"]);
    }
    assert_eq!(backend.call_count(), 0);
}

#[tokio::test]
async fn the_account_that_pays_goes_along_to_each_of_the_hosts_endpoints() {
    let backend = Backend::playing(replies(400, "{}")).await;
    let own = format!("url: '{}', auth: client", backend.url);
    let backends = format!(
        "own: {{provider: openai, model: gpt-5.3-codex, {own}}}, vectors: {{api: embeddings, model: e, {own}}}"
    );
    let gateway = keyed(&backends, "{name: a, backend: own}").await;
    let embedding = gateway.post("/v1/embeddings", json!({"model": "e", "input": "hi"}));
    for (request, path) in [(gateway.chat_request(ask("hi")), "/responses"), (embedding, "/embeddings")] {
        let request = request.header("x-pointsman-key", "bearer gateway-key").header("openai-project", "p1");
        Reply::to(request.bearer_auth(OWN)).await;
        let call = backend.last_call();
        assert!(call.target.ends_with(path), "{}", call.target);
        assert_eq!([&call.headers["authorization"], &call.headers["openai-project"]], [&format!("Bearer {OWN}"), "p1"]);
    }
}

#[tokio::test]
async fn a_cached_answer_stays_with_the_account_that_paid_for_it() {
    let backend = Backend::saying("ok").await;
    let gateway =
        keyed(&format!("own: {{url: '{}', auth: client}}", backend.url), "{name: a, backend: own, cache: {}}").await;
    for (key, outcome) in [(OWN, "miss"), (OWN, "hit"), ("sk-somebody-elses", "miss")] {
        assert_eq!(send_with(&gateway, key, ask("hi")).await.header("x-pointsman-cache"), outcome);
    }
}

#[test]
fn a_config_that_would_send_them_elsewhere_is_refused() {
    for (backends, rest, cause) in [
        ("", "routes: [{name: a, backend: ours, fallback: [own]}]", "never go to a fallback"),
        ("", "routes: [{name: a, backend: ours, shadow: {backend: own}}]", "never go to a shadow"),
        ("", "routes: [{name: a, reply: hi}]\nrouting: {judge: {backend: own}}", "never go to a judge"),
        ("", "routes: [{name: a, reply: hi}]\nrouting: {teacher: own}", "never go to a teacher"),
        ("", "routes: [{name: a, reply: hi}]\nencoder: {backend: own}", "never go to an encoder"),
        ("b: {url: 'http://b', auth: client}", "routes: [{name: a, reply: hi}]", "could reach the other"),
        (
            "b: {url: 'http://b', api: responses, auth: client}",
            "routes: [{name: a, reply: hi}]",
            "could reach the other",
        ),
        (
            "b: {url: 'http://b', api: embeddings, auth: client}",
            "routes: [{name: a, reply: hi}]",
            "could reach the other",
        ),
        (
            "b: {provider: gemini, model: m, auth: client}",
            "routes: [{name: a, reply: hi}]",
            "no client speaks `gemini`",
        ),
        ("b: {urls: ['http://a', 'http://b'], auth: client}", "routes: [{name: a, reply: hi}]", "one `url`"),
    ] {
        let config = format!(
            "backends: {{own: {{url: 'http://a', model: m, auth: client}}, ours: {{url: 'http://a'}}, {backends}}}\n{rest}"
        );
        assert_has(Project::new(&config).run(&["check"]).failure(), &[cause]);
    }
}
