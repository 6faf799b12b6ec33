//! A store that the last release made, with rows in every table, opens whole.

use crate::support::*;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/store-1-traffic");
/// The second of a chain of two.
const RESPONSE: &str = "resp_pm2469dd1f1facc75c9ae4707bc15cb191";

#[tokio::test]
async fn its_ledger_scores_recordings_responses_and_origins_are_all_there() {
    let backend = Backend::saying("Noted.").await;
    is_whole(&Project::copy_of(FIXTURE).env("MODEL_URL", &backend.url), &backend).await;
}

#[tokio::test]
async fn so_they_are_after_gateways_have_migrated_it_together() {
    let backend = Backend::saying("Noted.").await;
    let project = Project::copy_of(FIXTURE).env("MODEL_URL", &backend.url);
    drop(futures::future::join_all((0..4).map(|_| project.serve())).await);
    let rows = crate::healing::files_under(&project.path("store/exchanges.lance/data"));
    assert_eq!(rows.len(), 1, "each response is copied once");
    is_whole(&project, &backend).await;
}

#[tokio::test]
async fn a_command_that_reads_leaves_it_to_the_last_release_and_forget_upgrades_it() {
    let project = Project::copy_of(FIXTURE).env("MODEL_URL", "http://127.0.0.1:1");
    project.run(&["report"]).success();
    assert_has(project.run(&["report", "--by", "model"]).failure(), &["Start `pointsman serve` once"]);
    assert!(project.path("store/responses.lance").exists() && !project.path("store/exchanges.lance").exists());
    assert_has(project.run(&["forget", "--request", "second"]).success(), &["2 stored responses"]);
    let has_text = |file| String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains("okapi");
    assert!(!crate::healing::files_under(&project.path("store")).into_iter().any(has_text));
}

#[tokio::test]
async fn a_command_adds_its_calls_to_the_ledger_without_upgrading_it() {
    let backend = Backend::saying("4").await;
    let project = Project::copy_of(FIXTURE).env("MODEL_URL", &backend.url);
    project.write("prompts.csv", "prompt,reference\nDouble 2,4\n");
    project.run_beside(&["grade", "prompts.csv", "--output", "outcomes.jsonl"]).await.success();
    assert_eq!(project.run(&["report", "--json"]).json()["total"]["calls"], 8 + 2);
    assert_has(project.run(&["report", "--by", "model"]).failure(), &["Start `pointsman serve` once"]);
}

async fn is_whole(project: &Project, backend: &Backend) {
    let report = project.run(&["report", "--by", "key", "--json"]).json();
    let figures = ["requests", "calls", "cost", "baseline_cost", "prompt_tokens"].map(|name| &report["total"][name]);
    assert_eq!(json!(figures), json!([6, 8, 0.455, 0.65, 56]));
    assert_eq!(json!([report["groups"][2]["key"], report["groups"][2]["cost"]]), json!(["red", 0.039]));
    let side = &project.run(&["report", "--compare", "--json"]).json()["comparisons"][0]["sides"][0];
    assert_eq!(json!([side["feedback"]["value"], side["quality"]["value"]]), json!([1.0, 0.75]));
    assert_eq!(project.run(&["replay", "routes.yaml", "--json"]).json()["requests"], 6);

    let gateway = project.serve().await;
    let status = gateway.admin("status").await;
    assert_eq!(json!([status["store_repairs"], status["learned_examples"]]), json!([[], 1]));
    assert!(!project.path("store/responses.lance").exists());
    let as_red = async |path: &str, body: Value| Reply::to(gateway.post(path, body).bearer_auth("red-key")).await;
    assert_has(&as_red("/v1/route", ask("please choose a river")).await.json()["reason"], &["and feedback"]);
    as_red("/v1/responses", json!({"input": "how old?", "previous_response_id": RESPONSE})).await;
    let by_model = gateway.admin("spend?by=model").await["groups"].clone();
    assert_eq!(json!([by_model[0]["model"], by_model[0]["requests"]]), json!([null, 7]));
    as_red("/v1/chat/completions", with(ask("hello"), json!({"model": "gpt-4o"}))).await.content();
    assert_eq!(gateway.admin("traffic?model=gpt-4o").await["requests"].as_array().unwrap().len(), 1);
    assert_has(
        backend.calls().iter().find(|call| call.body.contains("how old?")).unwrap().body.clone(),
        &["my okapi is called Pip", "Noted.", "and she is three", "how old?"],
    );

    let forget = async |id| project.run_beside(&["forget", "--request", id]).await.success();
    assert_has(forget("second").await, &["3 recorded requests, 3 stored responses"]);
    assert_has(forget("taught").await, &["1 recorded request", "1 learned example"]);
}
