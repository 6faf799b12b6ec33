//! `api_keys`.

use std::collections::HashSet;

use crate::{outcomes::error, support::*};

const POOL: &str = "model: m, api_keys: [first-key, second-key, '${UNSET:-}', third-key, fourth-key, fifth-key]";

fn key_of(call: &Call) -> String {
    call.headers["authorization"].replace("Bearer ", "")
}

#[tokio::test]
async fn conversations_are_spread_and_each_keeps_to_its_key_on_any_gateway() {
    let backend = Backend::start(|call| says(call, &key_of(call))).await;
    let gateway = Gateway::before(&backend, POOL).await;
    let other =
        Gateway::before(&backend, "model: m, api_keys: [fifth-key, fourth-key, third-key, second-key, first-key]")
            .await;
    let mut used = HashSet::new();
    for number in 0..60 {
        let opening = format!("Question {number}");
        let key = gateway.chat(ask(&opening)).await.content();
        assert_eq!(other.chat(dialogue(&[&opening, "Yes.", "Why?"])).await.content(), key);
        used.insert(key);
    }
    assert_eq!(used.len(), 5);
}

#[tokio::test]
async fn a_key_that_is_limited_or_refused_is_set_aside_alone() {
    let backend = Backend::start(|call| match &*key_of(call) {
        "first-key" => vec![Step::Head(429, vec![("retry-after", "200".into())])],
        "second-key" => replies(401, error("Incorrect API key: second-key", json!({}))),
        "third-key" => replies(429, error("No more for third-key", json!({"code": "insufficient_quota"}))),
        "fourth-key" => replies(400, error("On hold", json!({"code": "organization_on_hold"}))),
        _ => says(call, "ok"),
    })
    .await;
    let gateway = Gateway::before(&backend, POOL).await;
    for number in 0..40 {
        assert_eq!(gateway.chat(ask(&format!("Question {number}"))).await.content(), "ok");
    }
    let of_clients = backend.calls().into_iter().filter(|call| call.last_text() != "ping");
    assert_eq!(of_clients.filter(|call| key_of(call) != "fifth-key").count(), 4);
    let status = gateway.admin("status").await;
    let keys = status["backends"][0]["replicas"].as_array().unwrap().iter();
    let states: Vec<String> =
        keys.map(|key| format!("{} {}", key["api_key"], key["state"].as_str().unwrap())).collect();
    assert_eq!(states, ["0 limited", "1 down", "3 down", "4 down", "5 up"]);
    assert_lacks(format!("{status}{}", gateway.log()), &["-key"]);
}

#[tokio::test]
async fn a_servers_failure_is_not_tried_with_every_key() {
    let (first, second) = (Backend::playing(replies(500, "{}")).await, Backend::saying("second").await);
    let gateway = crate::outcomes::pair(&first, POOL, &second).await;
    assert_eq!((&*gateway.chat(ask("hi")).await.content(), first.call_count()), ("second", 1));
}

#[test]
fn a_doubtful_way_of_signing_in_is_an_error_that_names_its_cause() {
    for (settings, cause) in [
        ("url: 'http://h', api_keys: []", "at least one key"),
        ("url: 'http://h', api_keys: [a-long-secret, a-long-secret]", "in the list already"),
        ("url: 'http://h', api_key: a-long-secret, api_keys: [b]", "not both"),
        ("url: 'http://h', api_key: a-long-secret, auth: client", "not both"),
        ("url: 'http://h', retries: 99", "retries"),
        ("provider: openai, api_key: k, region: eu", "only with the provider"),
        ("provider: bedrock, model: m", "needs a `region`"),
        ("provider: bedrock, model: m, region: 'evil.example/'", "letters, digits and hyphens"),
        ("provider: bedrock, region: eu-west-1", "give a `model`"),
        ("provider: bedrock, region: eu-west-1, model: m, auth: entra", "is for Azure"),
        ("provider: vertex, model: gemini-3-pro", "needs a `project`"),
        ("provider: vertex, project: p, model: m, api: embeddings", "the gateway speaks"),
    ] {
        let project = Project::new(&format!("backends: {{m: {{{settings}}}}}\nroutes: [{{name: a, reply: hi}}]"));
        let unset = ["AWS_REGION", "AWS_DEFAULT_REGION", "GOOGLE_CLOUD_PROJECT"];
        let message = unset.iter().fold(project, |project, name| project.env(name, "")).run(&["check"]).failure();
        assert_has(&message, &[cause]);
        assert_lacks(&message, &["a-long-secret"]);
    }
}
