//! `previous_response_id`, `item_reference`, and `GET` and `DELETE /v1/responses/{id}`.

use crate::support::*;

async fn keyed(backend: &Backend, store: &str) -> Gateway {
    Gateway::start(&format!(
        "server: {{api_keys: [{{name: a, key: a}}, {{name: b, key: b}}]}}\nstore: {{{store}}}\nbackends: {{m: {{url: '{}'}}}}\n\
         routing: {{default: a}}\nroutes: [{{name: a, backend: m}}, {{name: no, guard: true, when: {{keywords: stop, scope: all}}, reply: No.}}]",
        backend.url
    ))
    .await
}

async fn respond(gateway: &Gateway, key: &str, body: Value) -> Reply {
    Reply::to(gateway.post("/v1/responses", body).bearer_auth(key)).await
}

async fn stored(gateway: &Gateway, method: &str, key: &str, id: &Value) -> Reply {
    let url = format!("{}/v1/responses/{}", gateway.origin, id.as_str().unwrap());
    Reply::to(gateway.client.request(method.parse().unwrap(), url).bearer_auth(key)).await
}

fn texts(backend: &Backend) -> Vec<String> {
    backend.last_call().json()["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["content"].as_str().unwrap().into())
        .collect()
}

#[tokio::test]
async fn a_response_can_be_referred_to_by_its_own_key_alone_also_after_a_restart() {
    let backend = Backend::saying("Yes.").await;
    let mut gateway = keyed(&backend, "").await;
    let first = respond(&gateway, "a", json!({"input": "one", "instructions": "Old."})).await.json();
    let streamed =
        respond(&gateway, "a", json!({"input": "two", "previous_response_id": first["id"], "stream": true})).await;
    let second = streamed.events().last().unwrap()["response"].clone();
    assert_eq!(
        (texts(&backend), &second["previous_response_id"]),
        (vec!["one".into(), "Yes.".into(), "two".to_string()], &first["id"])
    );
    gateway.signal("TERM");
    gateway.exit_code().await;

    let gateway = gateway.project.serve().await;
    respond(&gateway, "a", json!({"input": "three", "previous_response_id": second["id"]})).await;
    assert_eq!(texts(&backend), ["one", "Yes.", "two", "Yes.", "three"]);
    let by_item = json!({"input": [user("a"), {"type": "item_reference", "id": first["output"][0]["id"]}, user("b")]});
    respond(&gateway, "a", by_item.clone()).await;
    assert_eq!(texts(&backend), ["a", "Yes.", "b"]);
    assert_eq!(stored(&gateway, "GET", "a", &first["id"]).await.json(), first);

    let following = json!({"input": "x", "previous_response_id": first["id"]});
    let (previous, item) = tokio::join!(respond(&gateway, "b", following), respond(&gateway, "b", by_item.clone()));
    assert_eq!((&previous.json()["error"]["code"], item.status), (&json!("previous_response_not_found"), 400));
    assert_eq!(stored(&gateway, "DELETE", "b", &first["id"]).await.status, 404);
    assert_eq!(stored(&gateway, "DELETE", "a", &first["id"]).await.json()["deleted"], true);
    let (response, item) = tokio::join!(stored(&gateway, "GET", "a", &first["id"]), respond(&gateway, "a", by_item));
    assert_eq!((response.status, item.status), (404, 400));
}

#[tokio::test]
async fn a_guard_reads_the_history_that_is_referred_to() {
    let backend = Backend::saying("I say stop.").await;
    let gateway = keyed(&backend, "").await;
    let first = respond(&gateway, "a", json!({"input": "one"})).await.json();
    let second = respond(&gateway, "a", json!({"input": "two", "previous_response_id": first["id"]})).await;
    assert_eq!(second.header("x-pointsman-stage"), "guard");
}

#[tokio::test]
async fn nothing_is_kept_against_the_clients_word_or_past_the_limits() {
    let backend = Backend::saying("Yes.").await;
    let long = "word ".repeat(1000);
    for (settings, request) in [
        ("", json!({"input": "private", "store": false})),
        ("keep_responses: 1s", json!({"input": "one"})),
        ("responses_size: 2KiB", json!({"input": long})),
    ] {
        let gateway = keyed(&backend, settings).await;
        let response = respond(&gateway, "a", request).await.json();
        eventually("it is gone", async || stored(&gateway, "GET", "a", &response["id"]).await.status == 404).await;
        assert_eq!(gateway.project.path(".pointsman/responses.lance").exists(), !settings.is_empty());
    }
}
