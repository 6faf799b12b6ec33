//! LanceDB as the durable index of the config.

use std::path::Path;

use crate::support::*;

fn config(extra: &str) -> String {
    format!(
        "routing: {{default: chat}}\nroutes:\n- {{name: chat, reply: c}}\n\
         - {{name: weather, reply: w, utterances: [will it rain today, how warm is it outside]}}\n{extra}"
    )
}

const PIZZA: &str = "- {name: pizza, reply: p, utterances: [order a large pizza]}";

#[tokio::test]
async fn only_new_utterances_are_embedded() {
    let project = Project::new(&config(""));
    assert!(project.serve().await.metric("embedded_texts_total", &[]).await >= 2.0);
    let gateway = project.serve().await;
    assert_eq!(gateway.metric("embedded_texts_total", &[]).await, 0.0);
    assert!(gateway.edit("routes.yaml", config(PIZZA)).await);
    assert_eq!(gateway.metric("embedded_texts_total", &[]).await, 1.0);
    gateway.expect(ask("I would like to order a pizza"), "pizza/semantic").await;
}

#[tokio::test]
async fn a_route_removed_while_stopped_is_gone() {
    let project = Project::new(&config(PIZZA));
    project.serve().await.expect(ask("order a large pizza"), "pizza/semantic").await;
    project.save("routes.yaml", config(""));
    let decision = project.serve().await.decide(ask("order a large pizza")).await;
    assert_eq!(decision["route"], "chat");
    assert_lacks(&decision["nearest"], &["pizza"]);
}

#[tokio::test]
async fn commands_with_another_config_share_a_serving_store() {
    let gateway = Gateway::start(&config("")).await;
    gateway.project.write("other.yaml", config(PIZZA));
    assert_eq!(gateway.project.run(&["route", "-c", "other.yaml", "--json", "order a pizza"]).json()["route"], "pizza");
    gateway.expect(ask("order a pizza"), "chat/default").await;
    let embedded = gateway.metric("embedded_texts_total", &[]).await;
    assert!(gateway.edit("routes.yaml", config(PIZZA)).await);
    assert_eq!(gateway.metric("embedded_texts_total", &[]).await, embedded, "the command's row is used");
}

#[test]
fn an_unwritable_store_names_the_fix() {
    let project = Project::new(&config(""));
    project.write("file", "");
    let message = project.run(&["serve", "--listen", "127.0.0.1:0", "--store", "file/store"]).failure();
    assert_has(message, &["cannot use the store file/store", "--store"]);
}

/// The number of files under a folder, and their size.
pub fn footprint(folder: &Path) -> (usize, u64) {
    let files = walkdir::WalkDir::new(folder)
        .into_iter()
        .filter_map(|entry| entry.ok()?.metadata().ok())
        .filter(|file| file.is_file());
    files.fold((0, 0), |(count, size), file| (count + 1, size + file.len()))
}

#[tokio::test]
async fn the_store_levels_off_over_hundreds_of_reloads() {
    let edited = |version: usize| {
        config(&format!("- {{name: n, reply: n, utterances: [number {version}]}}\nstore: {{keep_unused: 10s}}"))
    };
    let gateway = Gateway::start(&edited(0)).await;
    let store = gateway.project.path(".pointsman");
    for version in 1..=200 {
        assert!(gateway.edit("routes.yaml", edited(version)).await);
    }
    let (files, size) = footprint(&store);
    let versions = footprint(&store.join("vectors.lance/_versions")).0;
    assert!(versions < 45 && files < 150 && size < 1 << 20, "{versions} versions, {files} files, {size} bytes");
    assert_lacks(gateway.log(), &["cannot"]);
    assert_eq!(
        gateway.project.serve().await.metric("embedded_texts_total", &[]).await,
        0.0,
        "rows in use do not expire"
    );
}

#[tokio::test]
async fn a_new_store_is_closed_to_other_users() {
    use std::os::unix::fs::PermissionsExt;
    let project = Project::new(&config(""));
    std::fs::create_dir(project.path("made")).unwrap();
    for store in ["deep/new", "made"] {
        project.run(&["route", "hi", "--store", store]).success();
        for folder in [store.into(), format!("{store}/examples.lance")] {
            assert_eq!(project.path(&folder).metadata().unwrap().permissions().mode() & 0o777, 0o700, "{folder}");
        }
    }
}

#[tokio::test]
async fn no_gateway_removes_what_another_still_needs() {
    let backend = Backend::saying("hi").await;
    let routes = format!(
        "backends: {{m: {{url: '{}', price: {{input: 100000, output: 100000}}}}}}\nroutes: [{{name: a, backend: m}}]",
        backend.url
    );
    let key = "server: {admin_key: sesame, api_keys: [{name: a, key: a, budget: {amount: 1, per: month}}]}";
    let project = Project::new(&format!("{key}\nledger: {{record: {{}}}}\n{routes}"));
    let mut first = project.serve().await;
    let response = Reply::to(first.post("/v1/responses", json!({"input": "hi"})).bearer_auth("a")).await.json();
    first.await_recorded(1).await;
    first.signal("TERM");
    first.exit_code().await;

    let brief = format!("ledger: {{keep: 1s, record: {{keep: 1s}}}}\nstore: {{keep_responses: 1s}}\n{routes}");
    project.write("brief.yaml", &brief);
    let other = project.launch_with(&["serve", "--listen", "127.0.0.1:0", "-c", "brief.yaml"]).await;
    // The same settings on a store of their own show when the rows would have gone.
    let alone = Gateway::start(&brief).await;
    for _ in 0..2 {
        let reply = alone.chat(ask("hi")).await;
        alone.line_of(&reply).await;
        eventually("its row is pruned", async || alone.admin("spend").await["total"]["requests"] == 0).await;
    }
    drop(other);

    let again = project.serve().await;
    Reply::to(again.chat_request(ask("hi")).bearer_auth("a")).await.error(429);
    let url = format!("{}/v1/responses/{}", again.origin, response["id"].as_str().unwrap());
    assert_eq!(Reply::to(again.client.get(url).bearer_auth("a")).await.status, 200);
    assert_eq!(again.admin("traffic").await["requests"][0]["text"], "hi");
}
