//! `POST /v1/embeddings`.

use crate::{protocols::send_to, support::*};

#[tokio::test]
async fn a_backend_is_chosen_by_name_and_fails_over_only_to_the_same_model() {
    let answer = r#"{"data":[{"embedding":[1.50]}],"usage":{"prompt_tokens":4}}"#;
    let down = Backend::playing(replies(500, "{}")).await;
    let other = Backend::playing(replies(200, answer)).await;
    let twin = Backend::playing(replies(200, answer)).await;
    let entry = |backend: &Backend, more: &str| format!("{{url: '{}', api: embeddings, {more}}}", backend.url);
    let gateway = Gateway::start(&format!(
        "backends:\n  main: {}\n  other: {}\n  twin: {}\n  lone: {}\nroutes: [{{name: a, reply: ok}}]",
        entry(&down, "model: small, fallback: [other, twin]"),
        entry(&other, "model: large"),
        entry(&twin, "model: small"),
        entry(&down, "model: tiny, fallback: [other]"),
    ))
    .await;
    for model in ["main", "small"] {
        let reply = send_to(&gateway, "embeddings", json!({"model": model, "input": [[1, 2]], "dimensions": 8})).await;
        assert_eq!((&*reply.body, reply.header("x-pointsman-backend")), (answer, "twin"));
        assert_eq!(twin.last_call().json(), json!({"model": "small", "input": [[1, 2]], "dimensions": 8}));
    }
    send_to(&gateway, "embeddings", json!({"model": "tiny", "input": "a"})).await.error(500);
    assert_has(send_to(&gateway, "embeddings", json!({"model": "auto", "input": "a"})).await.error(404), &["local"]);
    assert_eq!((other.call_count(), gateway.metric("tokens_total", &["route=\"embeddings\""]).await), (0, 8.0));
}

#[tokio::test]
async fn the_built_in_encoder_serves_as_local() {
    let gateway = Gateway::start("routes: [{name: a, reply: ok}]").await;
    let local = async |fields: Value| send_to(&gateway, "embeddings", with(json!({"model": "local"}), fields)).await;
    let reply = local(json!({"input": ["a small dog", "a little puppy", "quarterly taxes"]})).await.json();
    let vector =
        |index: usize| reply["data"][index]["embedding"].as_array().unwrap().iter().map(|it| it.as_f64().unwrap());
    let cosine = |other| vector(0).zip(vector(other)).map(|(a, b)| a * b).sum::<f64>();
    assert!(vector(0).count() == 384 && cosine(1) > cosine(2) + 0.3);
    assert_eq!(
        local(json!({"input": "a", "encoding_format": "base64"})).await.json()["data"][0]["embedding"]
            .as_str()
            .unwrap()
            .len(),
        2048
    );
    assert_has(local(json!({"input": [[1, 2, 3]]})).await.error(400), &["check_embedding_ctx_length"]);
    for wrong in [
        json!({"input": []}),
        json!({"input": [""]}),
        json!({"input": "a", "dimensions": 3}),
        json!({"input": vec!["a"; 3000]}),
    ] {
        local(wrong).await.error(400);
    }
}
