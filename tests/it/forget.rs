//! After `forget`, no file of the store has the text, and all else is still there.

use crate::support::*;

async fn serving() -> Gateway {
    Gateway::start(
        "server: {admin_key: sesame, api_keys: [{name: \"o'neil\", key: a}, {name: bob, key: b}]}\nledger: {record: {}}\n\
         routing: {default: rest}\nroutes: [{name: rest, reply: hi}, {name: music, reply: la, utterances: [play some blues]}]",
    )
    .await
}

async fn post(gateway: &Gateway, key: &str, path: &str, body: Value) -> Reply {
    let reply = Reply::to(gateway.post(path, body).bearer_auth(key)).await;
    assert!(reply.status < 300, "{reply:?}");
    reply
}

#[tokio::test]
async fn a_keys_text_leaves_every_table_and_old_version_of_a_running_gateway() {
    let gateway = serving().await;
    let project = &gateway.project;
    let mut sent = 0;
    for round in 0..3 {
        for (key, animal) in [("a", "zebra"), ("b", "giraffe")] {
            let reply =
                post(&gateway, key, "/v1/chat/completions", ask(&format!("my {animal} needs haircut {round}"))).await;
            post(&gateway, key, "/v1/responses", json!({"input": format!("a stored {animal}")})).await;
            post(
                &gateway,
                "sesame",
                "/admin/examples",
                json!({"request_id": reply.header("x-request-id"), "route": "music"}),
            )
            .await;
            sent += 2;
        }
    }
    gateway.await_recorded(sent).await;
    // As a write that failed long ago leaves it.
    let stray = project.path(".pointsman/recordings.lance/data/stray.lance");
    std::fs::write(&stray, "a zebra").unwrap();
    std::fs::File::open(stray).unwrap().set_modified(std::time::SystemTime::now() - PATIENCE).unwrap();
    assert_has(format!("{:?}", project.stored_with("zebra")), &["recordings", "exchanges", "examples"]);

    let said = project.run_beside(&["forget", "--key", "o'neil"]).await.success();
    assert_has(said, &["6 recorded requests, 3 stored responses and 3 learned examples"]);
    assert_eq!(project.stored_with("zebra"), Vec::<std::path::PathBuf>::new());
    assert_has(format!("{:?}", project.stored_with("giraffe")), &["recordings", "exchanges", "examples"]);
    eventually("the gateway has unlearned them", async || gateway.admin("status").await["learned_examples"] == 3).await;
    post(&gateway, "b", "/v1/responses", json!({"input": "more"})).await;
    gateway.await_recorded(sent + 1).await;
    assert_eq!(project.run(&["replay", "routes.yaml", "--json"]).json()["requests"], 7);
    assert_eq!(gateway.admin("spend").await["total"]["requests"], 13);
    assert_has(project.run_beside(&["forget", "--key", "nobody"]).await.success(), &["no key of that name"]);
    assert_eq!(project.run(&["forget"]).code, Some(2));
}

#[tokio::test]
async fn a_requests_text_goes_from_the_later_turns_that_repeat_it() {
    let gateway = serving().await;
    let chat = post(&gateway, "a", "/v1/chat/completions", ask("about my zebra")).await;
    post(&gateway, "a", "/v1/chat/completions", dialogue(&["about my zebra", "hi", "and then?"])).await;
    post(&gateway, "a", "/v1/chat/completions", ask("about my giraffe")).await;
    let first = post(&gateway, "a", "/v1/responses", json!({"input": "about my okapi"})).await;
    post(&gateway, "a", "/v1/responses", json!({"input": "and then?", "previous_response_id": first.json()["id"]}))
        .await;
    let other = post(&gateway, "a", "/v1/responses", json!({"input": "about my lemur"})).await;

    for (reply, animal) in [(chat, "zebra"), (first, "okapi")] {
        eventually("it is stored", async || !gateway.project.stored_with(animal).is_empty()).await;
        assert_has(
            gateway.project.run_beside(&["forget", "--request", reply.header("x-request-id")]).await.success(),
            &["2 recorded"],
        );
        assert_eq!(gateway.project.stored_with(animal), Vec::<std::path::PathBuf>::new());
    }
    assert!(!gateway.project.stored_with("giraffe").is_empty());
    post(&gateway, "a", "/v1/responses", json!({"input": "and then?", "previous_response_id": other.json()["id"]}))
        .await;
}

#[tokio::test]
async fn what_the_judge_learned_and_responses_go_with_recording_off() {
    let judge = Backend::saying(r#"{"route": "music", "confidence": 1}"#).await;
    let gateway = Gateway::start(&format!(
        "backends: {{j: {{url: '{}'}}}}\nrouting: {{default: rest, judge: {{backend: j, when: always, learn: true}}}}\n\
         routes: [{{name: rest, reply: hi}}, {{name: music, reply: la, utterances: [play some blues]}}]",
        judge.url
    ))
    .await;
    let first = post(&gateway, "a", "/v1/responses", json!({"input": "sing about a zebra"})).await;
    post(&gateway, "a", "/v1/responses", json!({"input": "louder", "previous_response_id": first.json()["id"]})).await;
    eventually("it is learned", async || gateway.admin("status").await["learned_examples"] == 1).await;
    let said = gateway.project.run_beside(&["forget", "--request", first.header("x-request-id")]).await.success();
    assert_has(said, &["2 stored responses and 1 learned example"]);
    assert!(gateway.project.stored_with("zebra").is_empty());
}

#[tokio::test]
async fn of_twenty_users_who_open_alike_only_one_is_forgotten() {
    let gateway = serving().await;
    let mut sent = Vec::new();
    for user in 0..20 {
        let first = post(&gateway, "a", "/v1/responses", json!({"input": "Hi"})).await;
        let second = json!({"input": format!("I am user {user}."), "previous_response_id": first.json()["id"]});
        let second = post(&gateway, "a", "/v1/responses", second).await;
        let mut turns = vec!["Hi".to_string()];
        let mut chats = Vec::new();
        for turn in 0..3 {
            let body = dialogue(&turns.iter().map(String::as_str).collect::<Vec<_>>());
            chats.push(post(&gateway, "a", "/v1/chat/completions", body).await);
            turns.extend(["hi".into(), format!("turn {turn} of chatter {user}.")]);
        }
        sent.push((first, second, chats));
    }
    let forget = async |reply: &Reply| {
        gateway.project.run_beside(&["forget", "--request", reply.header("x-request-id")]).await.success()
    };
    for reply in [&sent[3].0, &sent[4].1] {
        let said = forget(reply).await;
        assert_has(&said, &["2 recorded requests, 2 stored responses"]);
        assert_lacks(said, &["ambiguous"]);
    }
    // Any earlier "Hi" could be the opening of the one, and any later chatter the sequel of the other.
    assert_has(forget(&sent[5].2[2]).await, &["2 recorded requests", "ambiguous", "6 requests"]);
    assert_has(forget(&sent[6].2[0]).await, &["1 recorded request,", "ambiguous", sent[6].2[1].header("x-request-id")]);

    let left = gateway.admin("traffic?limit=100").await["requests"].as_array().unwrap().clone();
    let texts: Vec<&str> = left.iter().filter_map(|request| request["text"].as_str()).collect();
    assert_eq!(texts.len(), 100 - 7);
    assert_lacks(texts.join("\n"), &["user 3.", "user 4.", "chatter 5."]);
    post(&gateway, "a", "/v1/responses", json!({"input": "more", "previous_response_id": sent[7].1.json()["id"]}))
        .await;
}

#[tokio::test]
async fn with_recording_off_a_later_turn_takes_the_earlier_ones_with_it() {
    let gateway = Gateway::start("routes: [{name: a, reply: hi}]").await;
    let first = post(&gateway, "a", "/v1/responses", json!({"input": "about my okapi"})).await;
    let by_id = json!({"input": "and then?", "previous_response_id": first.json()["id"]});
    let by_id = post(&gateway, "a", "/v1/responses", by_id).await;
    post(&gateway, "a", "/v1/responses", json!({"input": "about my lemur"})).await;
    let in_full = json!({"input": dialogue(&["about my lemur", "hi", "and then?"])["messages"]});
    let in_full = post(&gateway, "a", "/v1/responses", in_full).await;
    for (reply, animal) in [(by_id, "okapi"), (in_full, "lemur")] {
        let said = gateway.project.run_beside(&["forget", "--request", reply.header("x-request-id")]).await.success();
        assert_has(said, &["2 stored responses"]);
        assert!(gateway.project.stored_with(animal).is_empty());
    }
}

#[tokio::test]
async fn an_id_that_two_keys_have_used_needs_the_key_too() {
    let gateway = serving().await;
    for (key, animal) in [("a", "zebra"), ("b", "giraffe")] {
        Reply::to(gateway.chat_request(ask(animal)).bearer_auth(key).header("x-request-id", "1")).await;
    }
    assert_has(gateway.project.run_beside(&["forget", "--request", "1"]).await.failure(), &["--key", "bob, o'neil"]);
    gateway.project.run_beside(&["forget", "--request", "1", "--key", "bob"]).await.success();
    assert!(gateway.project.stored_with("giraffe").is_empty() && !gateway.project.stored_with("zebra").is_empty());
}
