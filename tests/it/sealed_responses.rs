//! A private response never reaches the store in the clear, and its client can still go on from it.

use crate::support::*;

const CONFIG: &str = "server: {api_keys: [{name: open, key: open}, {name: shy, key: shy, record: false}]}
backends: {m: {url: '${MODEL_URL}'}}
routing: {default: chat}
routes:
  - {name: chat, backend: m}
  - {name: cards, guard: true, when: {contains: card}, backend: m}
  - {name: medical, guard: true, when: {keywords: diagnosis}, backend: m}
  - {name: diary, when: {keywords: diary}, backend: m, record: false}";

async fn respond(gateway: &Gateway, key: &str, body: Value) -> Reply {
    Reply::to(gateway.post("/v1/responses", body).bearer_auth(key)).await
}

#[tokio::test]
async fn it_can_be_continued_on_another_gateway_fetched_deleted_and_forgotten() {
    let echo = Backend::start(|call| says(call, &call.last_text())).await;
    let project = Project::new(CONFIG).env("MODEL_URL", &echo.url);
    let first = project.serve().await;
    let second = project.serve().await;
    let mut replies = Vec::new();
    for (key, text) in [("open", "4111111111111111"), ("open", "diagnosis"), ("open", "diary"), ("shy", "")] {
        let opening = respond(&first, key, json!({"input": format!("walrus {text}")})).await;
        let item = opening.json()["output"][0]["id"].clone();
        let id = opening.json()["id"].clone();
        let later = respond(&second, key, json!({"input": "go on", "previous_response_id": id})).await;
        assert_has(echo.last_call().body, &["walrus", "go on"]);
        respond(&second, key, json!({"input": [{"type": "item_reference", "id": item}, user("and?")]})).await;
        assert_has(echo.last_call().body, &["walrus", "and?"]);
        let url = format!("{}/v1/responses/{}", first.origin, later.json()["id"].as_str().unwrap());
        assert_has(Reply::to(first.client.get(&url).bearer_auth(key)).await.body, &["go on"]);
        for secret in ["walrus", id.as_str().unwrap(), item.as_str().unwrap()] {
            assert_eq!(project.stored_with(secret), Vec::<std::path::PathBuf>::new(), "{key} {text}");
        }
        replies.push((opening, url));
    }
    respond(&first, "open", json!({"input": "an open giraffe"})).await;
    eventually("others are stored as they are", async || !project.stored_with("an open giraffe").is_empty()).await;

    let (opening, _) = &replies[0];
    respond(&first, "shy", json!({"input": "mine?", "previous_response_id": opening.json()["id"]})).await.error(400);
    let forgotten = project.run_beside(&["forget", "--request", opening.header("x-request-id")]).await.success();
    assert_has(forgotten, &["3 stored responses"]);
    let (_, url) = &replies[1];
    assert_eq!(Reply::to(first.client.delete(url).bearer_auth("open")).await.status, 200);
    Reply::to(first.client.get(url).bearer_auth("open")).await.error(404);
}

#[tokio::test]
async fn one_whose_id_could_be_guessed_opens_only_where_it_was_made() {
    let response = json!({"id": "resp_7", "object": "response", "status": "completed", "output": []});
    let backend = Backend::playing(replies(200, response)).await;
    let project = Project::new(&CONFIG.replace("'${MODEL_URL}'", &format!("'{}', api: responses", backend.url)));
    let own = project.serve().await;
    let other = project.serve().await;
    respond(&own, "shy", json!({"input": "walrus"})).await;
    let later = json!({"input": "go on", "previous_response_id": "resp_7"});
    respond(&other, "shy", later.clone()).await.error(400);
    assert_eq!(respond(&own, "shy", later).await.status, 200);
    assert_has(backend.last_call().body, &["walrus"]);
}
