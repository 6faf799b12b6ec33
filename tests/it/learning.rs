//! Learned examples. The judge is scripted.

use std::{collections::HashSet, sync::Mutex, time::Duration};

use futures::StreamExt;

use crate::{store::footprint, support::*};

const ODD: &str = "my llama needs a haircut";
const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/store-1");

pub async fn teach(gateway: &Gateway, body: Value) -> Reply {
    Reply::to(gateway.post("/admin/examples", body)).await
}

pub async fn await_route(gateway: &Gateway, text: &str, route: &str) {
    eventually(&format!("{text:?} goes to {route}"), async || gateway.decide(ask(text)).await["route"] == route).await;
}

pub async fn examples(gateway: &Gateway) -> Vec<Value> {
    gateway.get("/admin/examples").await.json()["examples"].as_array().unwrap().clone()
}

#[tokio::test]
async fn an_example_changes_routing_everywhere_and_outlasts_everything() {
    let gateway = Gateway::start(ASSISTANT).await;
    let config = ASSISTANT.to_string();
    let replica = gateway.project.serve().await;
    let added = teach(&gateway, json!({"text": ODD, "route": "bank"})).await;
    assert_eq!((added.status, &added.json()["source"]), (201, &json!("person")));
    await_route(&replica, "my llama really needs a haircut", "bank").await;
    teach(&replica, json!({"text": ODD.to_uppercase(), "route": "music"})).await;
    await_route(&gateway, ODD, "music").await;
    drop(replica);

    assert!(gateway.edit("routes.yaml", config.replace("name: music", "name: songs")).await);
    gateway.expect(ask(ODD), "chat/default").await;
    let listed = examples(&gateway).await;
    assert_eq!((listed.len(), &listed[0]["in_use"]), (1, &json!(false)));
    assert_has(gateway.project.run(&["examples", "list"]).success(), &["music (unused"]);

    let project = gateway.project.clone();
    drop(gateway);
    project.save("routes.yaml", config + "encoder: {pooling: cls}");
    let gateway = project.serve().await;
    gateway.expect(ask(ODD), "music/semantic").await;
    let url = format!("{}/admin/examples/{}", gateway.origin, added.json()["id"].as_str().unwrap());
    assert_eq!(
        [Reply::to(gateway.client.delete(&url)).await.status, Reply::to(gateway.client.delete(&url)).await.status],
        [200, 404]
    );
    eventually("it is forgotten", async || gateway.decide(ask(ODD)).await["route"] != "music").await;
}

#[tokio::test]
async fn a_correction_teaches_rejection_and_outranks_the_config() {
    let gateway = Gateway::start(ASSISTANT).await;
    for (text, before, after) in
        [("what's the weather like on Mars", "weather", "chat"), ("play some blues", "music", "hours")]
    {
        assert_eq!(gateway.decide(ask(text)).await["route"], before);
        teach(&gateway, json!({"text": text, "route": after})).await;
        await_route(&gateway, text, after).await;
    }
    gateway.expect(ask("will it rain tomorrow?"), "weather/semantic").await;
}

#[tokio::test]
async fn a_recent_request_is_corrected_by_its_id_and_only_the_admin_sees_its_text() {
    let config = "routing: {default: a}\nroutes: [{name: a, reply: a}, {name: b, reply: b}]";
    let gateway = Gateway::start(config).await;
    let correct_latest = async |text: &str| {
        let id = gateway.chat(ask(text)).await.header("x-request-id").to_string();
        eventually("it is listed", async || gateway.get("/admin/decisions").await.json()["decisions"][0]["id"] == id)
            .await;
        teach(&gateway, json!({"request_id": id, "route": "b"})).await
    };
    assert_has(correct_latest(ODD).await.error(400), &["log_text"]);
    assert!(gateway.edit("routes.yaml", format!("server: {{log_text: true}}\n{config}")).await);
    assert_eq!(correct_latest("my alpaca wants a trim").await.json()["text"], "my alpaca wants a trim");
    await_route(&gateway, "trim my alpaca", "b").await;
    assert_lacks(gateway.decide(ask("trim my alpaca")).await, &["wants"]);
    assert_has(Reply::to(gateway.post("/admin/route", ask("trim my alpaca"))).await.body, &["wants"]);
    assert!(gateway.edit("routes.yaml", config).await);
    assert_lacks(gateway.get("/admin/decisions").await.body, &["alpaca"]);

    let bad = [
        (json!({"text": "x", "route": "bb"}), "`b`"),
        (json!({"text": " ", "route": "b"}), "empty"),
        (json!({"text": 1, "route": "b"}), "strings"),
        (json!({"request_id": "none", "route": "b"}), "no recent request"),
    ];
    for (body, cause) in bad {
        assert_has(teach(&gateway, body).await.error(400), &[cause]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_command_line_adds_exports_removes_and_suggests() {
    let backend = Backend::saying(r#"{"messages": ["Play some blues", "any\njazz?", "any jazz?"]}"#).await;
    let gateway = Project::new(ASSISTANT).env("MODEL_URL", &backend.url).serve().await;
    let project = &gateway.project;
    let text = "=my \"llama\", it's\nshaggy";
    let added = project.run(&["examples", "add", text, "--route", "bank"]).success();
    await_route(&gateway, text, "bank").await;
    let exported = project.run(&["examples", "export"]).success();
    assert_eq!(exported, gateway.get("/admin/examples?format=jsonl").await.body);
    project.run(&["examples", "remove", added.split(' ').nth(1).unwrap()]).success();
    assert_has(project.run(&["examples", "remove", "' OR 1=1"]).failure(), &["no example"]);
    await_route(&gateway, text, "chat").await;

    project.write("learned.jsonl", exported);
    assert!(
        gateway
            .edit("routes.yaml", ASSISTANT.replace("name: bank", "name: bank\n    utterances_file: learned.jsonl"))
            .await
    );
    gateway.expect(ask(text), "bank/semantic").await;
    assert_eq!(project.run(&["examples", "suggest", "music"]).success(), "any jazz?\n");
    assert!(backend.last_call().body.contains("running playlist") && examples(&gateway).await.is_empty());
}

#[tokio::test]
async fn the_judge_teaches_within_its_limits() {
    let judge = Backend::start(|call| {
        let confidence = if call.last_text().contains("doubtful") { 0.7 } else { 1.0 };
        says(call, &json!({"route": "bank", "confidence": confidence, "reasoning": ""}).to_string())
    })
    .await;
    let config = ASSISTANT.replace("default: chat", "default: chat\n  judge: {backend: model, when: always}")
        + "tests: [{text: the ostrich ran off, route: chat}]";
    let gateway = Project::new(&config).env("MODEL_URL", &judge.url).serve().await;
    gateway.chat(ask("before learning is on")).await;
    assert!(gateway.edit("routes.yaml", config.replace("always", "always, learn: true")).await);
    teach(&gateway, json!({"text": ODD, "route": "music"})).await;
    for request in [
        ask(ODD),
        ask("a doubtful one"),
        dialogue(&["hi", "Hello.", "with a history"]),
        ask("my piggy bank"),
        ask("My  piggy bank"),
    ] {
        assert_eq!(gateway.chat(request).await.header("x-pointsman-stage"), "judge");
    }
    gateway.await_metric("learned_examples_total", &["judge"], 3.0).await;
    let listed: HashSet<String> = examples(&gateway)
        .await
        .iter()
        .map(|example| format!("{} {} {}", example["source"], example["route"], example["text"]))
        .collect();
    assert_eq!(
        listed,
        HashSet::from([format!(r#""person" "music" "{ODD}""#), r#""judge" "bank" "my piggy bank""#.into()])
    );
    for number in 0..60 {
        gateway.chat(ask(&format!("invoice {number}"))).await;
    }
    gateway.await_metric("learned_examples_total", &["judge"], 63.0).await;
    assert_eq!(examples(&gateway).await.len(), 51);
    assert!(judge.calls().iter().all(|call| !call.body.contains("piggy") || !call.body.contains("invoice")));
}

#[tokio::test]
async fn verdicts_that_would_break_a_test_are_not_applied() {
    let judge = Backend::start(|call| {
        says(
            call,
            &json!({"route": if call.last_text().contains("!") { "bank" } else { "chat" }, "confidence": 1})
                .to_string(),
        )
    })
    .await;
    let config =
        ASSISTANT.replace("default: chat", "default: chat\n  judge: {backend: model, unsure_below: 0.9, learn: true}");
    let gateway = Project::new(&(config + "tests: [{text: forecast my savings, route: chat}]"))
        .env("MODEL_URL", &judge.url)
        .serve()
        .await;
    assert_eq!(gateway.chat(ask("forecast my savings!")).await.header("x-pointsman-route"), "bank");
    gateway.await_log("break `tests[0]`").await;
    assert!(examples(&gateway).await.is_empty());
}

#[tokio::test]
async fn no_acknowledged_example_is_lost_over_thirty_kills() {
    let project = Project::new(ASSISTANT);
    let acknowledged = Mutex::new(HashSet::new());
    let mut random = fastrand::Rng::with_seed(9);
    for round in 0..30 {
        let gateway = project.serve().await;
        let before = acknowledged.lock().unwrap().len();
        let writers = (0..4).map(async |writer| {
            for number in 0.. {
                let text = format!("example {round} {writer} {number}");
                let Ok(reply) = gateway.post("/admin/examples", json!({"text": text, "route": "bank"})).send().await
                else {
                    return;
                };
                assert_eq!(reply.status(), 201);
                acknowledged.lock().unwrap().insert(text);
            }
        });
        let killing = async {
            eventually("one is acknowledged", async || acknowledged.lock().unwrap().len() > before).await;
            tokio::time::sleep(Duration::from_millis(random.u64(..300))).await;
            gateway.signal("KILL");
        };
        tokio::join!(futures::future::join_all(writers), killing);
    }
    let stored: HashSet<String> =
        examples(&project.serve().await).await.iter().map(|example| example["text"].as_str().unwrap().into()).collect();
    assert!(stored.is_superset(&acknowledged.lock().unwrap()));
}

#[tokio::test]
async fn after_ten_thousand_writes_the_store_is_in_proportion_to_its_content() {
    let gateway = Gateway::start(ASSISTANT).await;
    // Each text is written five times, so that what is replaced must go too.
    let writes = (0..10_000)
        .map(|number| teach(&gateway, json!({"text": format!("payment number {}", number % 2000), "route": "bank"})));
    assert!(futures::stream::iter(writes).buffer_unordered(50).all(async |reply| reply.status == 201).await);
    let content = gateway.get("/admin/examples").await.body.len() as u64;
    assert_eq!(examples(&gateway).await.len(), 2000);
    let (files, size) = footprint(&gateway.project.path(".pointsman/examples.lance"));
    assert!(files < 200 && size < 6 * content, "{files} files and {size} bytes for {content}");
    let vectors = footprint(&gateway.project.path(".pointsman/vectors.lance")).1;
    assert!(vectors < 4 * 2300 * 1600, "{vectors} bytes");
}

#[tokio::test]
async fn a_store_of_format_1_opens_whole() {
    let project = Project::copy_of(FIXTURE);
    let gateway = project.serve().await;
    assert_has(gateway.chat(ask("what do otters do?")).await.content(), &["Otters hold hands"]);
    assert_eq!(gateway.decide(with(ask("the time"), json!({"model": "route/tools"}))).await["tools"], json!(["clock"]));
    assert_eq!(gateway.metric("embedded_texts_total", &[]).await, 0.0);
    let listed: Vec<String> =
        examples(&gateway).await.iter().map(|example| format!("{} {}", example["route"], example["text"])).collect();
    assert_eq!(listed, [r#""pets" "Größe 日本語 🙂""#.to_string(), format!(r#""pets" "{ODD}""#)]);
    assert!(gateway.edit("routes.yaml", project.read("routes.yaml") + "  - {name: pets, reply: p}\n").await);
    gateway.expect(ask(ODD), "pets/semantic").await;
}
