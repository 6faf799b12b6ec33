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
async fn nothing_is_kept_against_the_clients_word_or_past_its_time() {
    let backend = Backend::saying("Yes.").await;
    let gateway = keyed(&backend, "keep_responses: 2s").await;
    let unstored = respond(&gateway, "a", json!({"input": "a zebra", "store": false})).await.json();
    assert_eq!(stored(&gateway, "GET", "a", &unstored["id"]).await.status, 404);
    assert!(gateway.project.stored_with("zebra").is_empty());

    let brief = respond(&gateway, "a", json!({"input": "an okapi"})).await.json();
    assert!(!gateway.project.stored_with("okapi").is_empty());
    eventually("it has left the files", async || gateway.project.stored_with("okapi").is_empty()).await;
    assert_eq!(stored(&gateway, "GET", "a", &brief["id"]).await.status, 404);
}

#[tokio::test]
async fn a_response_that_could_not_be_kept_is_refused_before_a_model_is_asked() {
    let backend = Backend::saying("Yes.").await;
    let gateway = keyed(&backend, "responses_size: 2KiB").await;
    let long = json!({"input": "word ".repeat(1000)});
    assert_has(respond(&gateway, "a", long.clone()).await.error(413), &["store.responses_size", "store: false"]);
    assert_eq!(backend.call_count(), 0);
    assert_eq!(respond(&gateway, "a", with(long, json!({"store": false}))).await.status, 200);
}

#[tokio::test]
async fn while_the_store_cannot_be_written_to_no_response_is_answered_and_then_forgotten() {
    let backend = Backend::saying("Yes.").await;
    let gateway = keyed(&backend, "").await;
    let break_store = || gateway.project.write(".pointsman/inbox", "a file, where the folder would be");
    let mend_store = || std::fs::remove_file(gateway.project.path(".pointsman/inbox")).unwrap();
    break_store();
    let streamed = respond(&gateway, "a", json!({"input": "one", "stream": true})).await;
    assert_eq!(streamed.events().last().unwrap()["type"], "response.failed");
    assert_lacks(&streamed.body, &["response.completed"]);
    assert_has(respond(&gateway, "a", json!({"input": "two"})).await.error(503), &["store: false"]);
    assert_eq!(backend.call_count(), 1);
    assert_eq!(respond(&gateway, "a", json!({"input": "three", "store": false})).await.status, 200);
    assert_eq!(gateway.get("/readyz").await.body, "ready, but the store cannot be written to\n");
    assert_eq!(gateway.metric("store_trouble", &["unwritable"]).await, 1.0);

    mend_store();
    let id = respond(&gateway, "a", json!({"input": "four"})).await.json()["id"].clone();
    assert_eq!(stored(&gateway, "GET", "a", &id).await.status, 200);
    assert_eq!(gateway.get("/readyz").await.body, "ready\n");
    std::fs::remove_dir_all(gateway.project.path(".pointsman/inbox")).unwrap();
    break_store();
    respond(&gateway, "a", json!({"input": "five"})).await.error(503);
}

#[tokio::test]
async fn a_keys_limits_come_before_any_lookup() {
    let gateway = Gateway::start(
        "server: {api_keys: [{name: a, key: a, requests_per_minute: 4}, {name: b, key: b, budget: {amount: 0, per: day}}]}\n\
         routes: [{name: a, reply: hi}]",
    )
    .await;
    let first = respond(&gateway, "a", json!({"input": "one"})).await.json();
    let known = json!({"input": "two", "previous_response_id": first["id"]});
    assert_eq!(respond(&gateway, "a", known).await.status, 200);
    let unknown = json!({"input": "x", "previous_response_id": "resp_0"});
    respond(&gateway, "a", unknown.clone()).await.error(400);
    stored(&gateway, "GET", "a", &json!("resp_0")).await.error(404);

    assert_has(respond(&gateway, "a", unknown.clone()).await.error(429), &["4 requests a minute"]);
    stored(&gateway, "GET", "a", &json!("resp_0")).await.error(429);
    Reply::to(gateway.post("/v1/feedback", json!({"request_id": "x", "score": 1})).bearer_auth("a")).await.error(429);
    assert_has(respond(&gateway, "b", unknown).await.error(429), &["budget"]);
}

#[tokio::test]
async fn the_history_that_requests_refer_to_counts_against_the_memory_for_bodies() {
    let gate = Gate::closed();
    let held = gate.clone();
    let backend = Backend::start(move |call| {
        let wait = (call.last_text() == "wait").then(|| Step::Wait(held.clone()));
        wait.into_iter().chain(says(call, "Yes.")).collect()
    })
    .await;
    let gateway = Gateway::start(&format!(
        "server: {{max_body: 2MiB, limits: {{buffered_bodies: 4MiB}}}}\nbackends: {{m: {{url: '{}'}}}}\n\
         routes: [{{name: a, backend: m}}]",
        backend.url
    ))
    .await;
    let id = gateway.respond(json!({"input": "word ".repeat(200_000)})).await.id();
    let following = |text| gateway.respond(json!({"input": text, "previous_response_id": id}));
    let one_more = async {
        eventually("three are being answered", async || backend.call_count() == 4).await;
        assert_has(following("now").await.error(503), &["bodies in memory"]);
        gate.open();
    };
    let (waiting, ()) = tokio::join!(futures::future::join_all(["wait"; 3].map(following)), one_more);
    assert!(waiting.iter().all(|reply| reply.status == 200));
    assert_eq!(following("now").await.status, 200);
}
