//! The store's files stay few, and within twice their caps.

use std::{fs, time::SystemTime};

use crate::{healing::files_under, store::footprint, support::*};

const MEBIBYTE: u64 = 1 << 20;

fn noise(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    String::from_iter((0..100_000).map(|_| random.alphanumeric()))
}

fn footprint_of(project: &Project, folders: &[&str]) -> (usize, u64) {
    let each = folders.iter().map(|folder| footprint(&project.path(".pointsman").join(folder)));
    each.fold((0, 0), |all, one| (all.0 + one.0, all.1 + one.1))
}

#[tokio::test]
async fn a_flood_stays_within_twice_the_caps_and_evicts_only_its_own_keys_responses() {
    let gateway = Gateway::start(
        "server: {admin_key: sesame, api_keys: [{name: quiet, key: quiet}, {name: loud, key: loud}]}\n\
         store: {responses_size: 8MiB}\nledger: {record: {size: 4MiB}}\nroutes: [{name: a, reply: hi}]",
    )
    .await;
    let respond = async |key: &str, body: Value| Reply::to(gateway.post("/v1/responses", body).bearer_auth(key)).await;
    let quiet = respond("quiet", json!({"input": noise(0)})).await.id();
    let mut loud = Vec::new();
    for seed in 1..400 {
        loud.push(respond("loud", json!({"input": noise(seed)})).await.id());
        assert!(footprint_of(&gateway.project, &["exchanges.lance", "inbox"]).1 < 16 * MEBIBYTE);
        assert!(footprint_of(&gateway.project, &["recordings.lance"]).1 < 8 * MEBIBYTE);
    }
    for (key, id, status) in [("quiet", &quiet, 200), ("loud", &loud[0], 400), ("loud", &loud[350], 200)] {
        assert_eq!(respond(key, json!({"input": "and?", "previous_response_id": id})).await.status, status);
    }
    for table in ["responses", "recordings"] {
        eventually("evictions are counted", async || {
            gateway.metric("store_evicted_total", &[table, "size"]).await > 0.0
        })
        .await;
        assert!(gateway.metric("store_bytes", &[table]).await > 0.0);
    }
}

#[tokio::test]
async fn scores_in_a_row_are_batched_and_merged() {
    let gateway = Gateway::start("routes: [{name: a, reply: hi}]").await;
    for _ in 0..1733 {
        let request_id = gateway.chat(ask("hi")).await.header("x-request-id").to_string();
        let scored = Reply::to(gateway.post("/v1/feedback", json!({"request_id": request_id, "score": 1}))).await;
        assert_eq!(scored.status, 200);
    }
    let (files, bytes) = footprint_of(&gateway.project, &["feedback.lance", "inbox"]);
    assert!(files < 400 && bytes < 2 * MEBIBYTE, "{files} files, {bytes} bytes");
}

#[tokio::test]
async fn what_a_killed_write_left_is_removed_and_a_write_in_progress_is_not() {
    let project = Project::new("ledger: {record: {}}\nroutes: [{name: a, reply: hi}]");
    let gateway = project.serve().await;
    let id = gateway.respond(json!({"input": "my lemur"})).await.id();
    gateway.await_recorded(1).await;
    project.empty_inbox().await;
    drop(gateway);
    let folders = ["exchanges.lance/data", "recordings.lance/data", "inbox/exchanges"];
    let strays = ["exchanges.lance/data/a.lance", "recordings.lance/data/a.lance"].map(String::from);
    for name in folders.map(|folder| format!("{folder}/.tmpA")).iter().chain(&strays) {
        project.write(&format!(".pointsman/{name}"), "a zebra");
    }
    let earlier = SystemTime::now() - std::time::Duration::from_secs(11 * 60);
    for file in files_under(&project.path(".pointsman")) {
        fs::File::open(file).unwrap().set_modified(earlier).unwrap();
    }
    folders.iter().for_each(|folder| project.write(&format!(".pointsman/{folder}/.tmpB"), "an okapi"));

    let gateway = project.serve().await;
    eventually("they have gone", async || project.stored_with("zebra").is_empty()).await;
    assert_eq!(project.stored_with("okapi").len(), 3);
    gateway.respond(json!({"input": "and?", "previous_response_id": id})).await.id();
    gateway.await_recorded(1).await;
}
