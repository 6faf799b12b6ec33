//! The ledger has each call once, whatever becomes of the request, the gateway or the store.

use std::{fs, time::Duration};

use futures::{StreamExt, stream};

use crate::{store::footprint, support::*};

fn total(project: &Project) -> Value {
    project.run(&["report", "--json"]).json()["total"].clone()
}

/// Acts as the last user message says.
fn moody(call: &Call) -> Script {
    match &*call.last_text() {
        "fail" => replies(500, "{}"),
        "hang" => vec![event_stream(), delta("half "), Step::Hang],
        _ if call.body.contains("\"tools\"") && call.tool_results().is_empty() => {
            calls_tools(call, &[("find", json!({}))])
        }
        _ => says(call, "a fine answer"),
    }
}

#[tokio::test]
async fn agrees_with_the_backends_on_mixed_traffic() {
    let first = Backend::start(moody).await;
    let spare = Backend::saying("spare").await;
    let judge = Backend::saying(r#"{"route": "chat", "confidence": 1}"#).await;
    let tool = Backend::playing(replies(200, "ok")).await;
    let gateway = Gateway::start(&format!(
        "backends:\n  first: {{url: '{}', stream_usage: true, fallback: [gone, spare], price: {{input: 1000, output: 1000}}}}\n  \
           spare: {{url: '{}', stream_usage: true}}\n  judge: {{url: '{}'}}\n  gone: {{url: 'http://127.0.0.1:1'}}\n\
         tools: {{find: {{description: Finds, http: {{url: '{}'}}}}}}\nrouting: {{default: chat, judge: {{backend: judge, when: always}}}}\n\
         routes: [{{name: chat, backend: first}}, {{name: tools, backend: first, tools: [find]}}, {{name: fixed, reply: hi}}]",
        first.url, spare.url, judge.url, tool.url
    ))
    .await;
    let send = async |number: usize| {
        let (text, model) = [
            ("hello", "route/chat"),
            ("fail", "route/chat"),
            ("look", "route/tools"),
            ("hi", "route/fixed"),
            ("", "auto"),
            ("hang", "route/chat"),
        ][number % 6];
        let text = if text.is_empty() { format!("secret question {number}") } else { text.into() };
        let request = with(ask(&text), json!({"model": model, "stream": text == "hang" || number % 12 < 6}));
        let mut response = gateway.chat_request(request).send().await.unwrap();
        assert_eq!(response.status(), 200);
        while response.chunk().await.unwrap().is_some() && text != "hang" {}
    };
    stream::iter(0..120).for_each_concurrent(12, send).await;
    gateway.await_metric("requests_total", &[], 120.0).await;
    let mut gateway = gateway;
    gateway.signal("TERM");
    assert_eq!(gateway.exit_code().await, Some(0));

    let report = gateway.project.run(&["report", "--json", "--by", "backend,purpose"]).json();
    let sum = |backend: &str, field: &str| -> usize {
        let own = report["groups"].as_array().unwrap().iter().filter(|group| group["backend"] == backend);
        own.map(|group| group[field].as_u64().unwrap() as usize).sum()
    };
    assert_eq!(report["total"]["requests"], 120);
    assert_eq!(
        ["first", "spare", "judge", "gone"].map(|it| sum(it, "calls")),
        [first.call_count(), spare.call_count(), judge.call_count(), 0]
    );
    for (name, backend) in [("spare", &spare), ("judge", &judge)] {
        let calls = backend.call_count();
        assert_eq!(
            ["prompt_tokens", "completion_tokens", "unpriced_calls"].map(|it| sum(name, it)),
            [7 * calls, 3 * calls, calls]
        );
    }
    // A hang-up is estimated at one token of prompt and two of answer, and a refusal has none.
    let reported = first.calls().iter().filter(|call| !["fail", "hang"].contains(&&*call.last_text())).count();
    assert_eq!(
        ["prompt_tokens", "completion_tokens", "estimated_calls"].map(|it| sum("first", it)),
        [7 * reported + 20, 3 * reported + 40, 20]
    );
    assert_has(&report, &["tool_round", r#""purpose":"judge""#]);
    for text in ["secret question", "fine answer"] {
        assert_eq!(gateway.project.stored_with(text), Vec::<std::path::PathBuf>::new());
    }
}

#[tokio::test]
async fn a_stop_loses_no_row_even_of_a_client_that_has_stalled() {
    let flood = [vec![event_stream()], vec![delta(&"word ".repeat(20_000)); 300], vec![Step::Hang]].concat();
    let backend = Backend::start(move |call| if call.streams() { flood.clone() } else { says(call, "hi") }).await;
    let config = format!(
        "server: {{shutdown: {{timeout: 100ms}}}}\nbackends: {{m: {{url: '{}'}}}}\nroutes: [{{name: a, backend: m}}]",
        backend.url
    );
    let mut gateway = Gateway::start(&config).await;
    let _unread = gateway.chat_request(ask_stream("hi")).send().await.unwrap();
    for _ in 0..20 {
        gateway.chat(ask("hi")).await.content();
    }
    gateway.signal("TERM");
    assert_eq!(gateway.exit_code().await, Some(0));
    assert_eq!(total(&gateway.project)["calls"], 21);
}

#[tokio::test]
async fn rows_are_written_unasked_so_they_outlast_a_kill() {
    let backend = Backend::saying("hi").await;
    let mut gateway = Gateway::before(&backend, "").await;
    gateway.chat(ask("hi")).await.content();
    eventually("the row is written", async || total(&gateway.project)["calls"] == 1).await;
    gateway.signal("KILL");
    gateway.exit_code().await;
    let next = gateway.project.serve().await;
    next.chat(ask("hi")).await.content();
    assert_eq!(next.get("/admin/spend").await.json()["total"]["calls"], 2);
}

#[tokio::test]
async fn a_store_that_cannot_be_written_fails_no_request_and_what_is_dropped_is_counted() {
    let gateway = Gateway::start("routes: [{name: a, reply: hi}]").await;
    gateway.project.write(".pointsman/ledger.lance", "a file, where the table's folder would be");
    gateway.chat(ask("hi")).await.content();
    gateway.await_log("wait in memory").await;
    // Pipelined, because the queue is long.
    let request = ask("hi").to_string();
    let count = 100_500;
    let raw = format!(
        "POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n{request}",
        request.len()
    );
    let (mut reading, mut writing) =
        tokio::net::TcpStream::connect(&gateway.origin["http://".len()..]).await.unwrap().into_split();
    tokio::spawn(async move { tokio::io::copy(&mut reading, &mut tokio::io::sink()).await });
    tokio::io::copy(&mut raw.repeat(count).as_bytes(), &mut writing).await.unwrap();
    gateway.await_metric("requests_total", &["status=\"200\""], count as f64 + 1.0).await;
    assert_eq!(gateway.metric("ledger_dropped_total", &[]).await, 500.0);
    fs::remove_file(gateway.project.path(".pointsman/ledger.lance")).unwrap();
    gateway.await_log("written again").await;
    assert_eq!(total(&gateway.project)["requests"], 100_001);
}

#[tokio::test]
async fn replicas_merge_its_files_and_lose_or_repeat_nothing() {
    let backend = Backend::saying("hi").await;
    let project = Project::new(&format!(
        "server: {{admin_key: sesame, api_keys: [{{name: a, key: k, budget: {{amount: 1000, per: month}}}}]}}\n\
         backends: {{m: {{url: '{}', price: {{input: 100000, output: 100000}}}}}}\nroutes: [{{name: a, backend: m}}]",
        backend.url
    ));
    let gateways = [project.serve().await, project.serve().await];
    let spend = async |it: &Gateway| it.admin("spend").await;
    let each = gateways.iter().map(async |gateway| {
        for _ in 0..12 {
            Reply::to(gateway.chat_request(ask("hi")).bearer_auth("k")).await.content();
            spend(gateway).await;
        }
    });
    futures::future::join_all(each).await;
    let data = project.path(".pointsman/ledger.lance/data");
    let written = 24;
    // Each tidies as it starts.
    let (late, later) = tokio::join!(project.serve(), project.serve());
    eventually("the files are merged", async || footprint(&data).0 > written).await;
    Reply::to(late.chat_request(ask("hi")).bearer_auth("k")).await.content();
    for gateway in gateways.iter().chain([&late, &later]) {
        gateway.await_metric("budget_used_ratio", &[], 0.025).await;
        assert_eq!(spend(gateway).await["total"]["calls"], 25);
        assert_lacks(gateway.log(), &["cannot"]);
    }
}

#[tokio::test]
async fn rows_are_pruned_after_their_time_and_off_writes_none() {
    let gateway = Gateway::start("ledger: {keep: 1h}\nroutes: [{name: a, reply: hi}]").await;
    gateway.chat(ask("hi")).await.content();
    assert_eq!(gateway.get("/admin/spend").await.json()["total"]["requests"], 1);
    tokio::time::sleep(Duration::from_millis(50)).await;
    gateway.project.write("routes.yaml", "ledger: {keep: 10ms}\nroutes: [{name: a, reply: hi}]");
    let next = gateway.project.serve().await;
    eventually("it is pruned", async || next.get("/admin/spend").await.json()["total"]["requests"] == 0).await;

    let mut gateway = Gateway::start("ledger: off\nroutes: [{name: a, reply: hi}]").await;
    gateway.chat(ask("hi")).await.content();
    assert_has(
        Reply::to(gateway.post("/v1/feedback", json!({"request_id": "a", "score": 1}))).await.error(409),
        &["ledger"],
    );
    gateway.signal("TERM");
    gateway.exit_code().await;
    assert!(!gateway.project.path(".pointsman/ledger.lance").exists());
}

#[tokio::test]
async fn a_merge_that_a_power_cut_caught_is_undone() {
    let project = Project::new("routes: [{name: a, reply: hi}]");
    let gateway = project.serve().await;
    for _ in 0..16 {
        gateway.chat(ask("hi")).await.content();
        gateway.get("/admin/spend").await;
    }
    let merging = project.serve().await;
    let versions = || crate::healing::files(&project, "ledger", "_versions").len();
    // The table's making, the writes, and the merge.
    eventually("the files are merged", async || versions() == 1 + 16 + 1).await;
    drop((gateway, merging));
    crate::healing::cut(&crate::healing::files(&project, "ledger", "data").pop().unwrap(), 5);
    assert_has(project.run(&["report"]).failure(), &["damaged", "pointsman serve"]);
    drop(project.serve().await);
    assert_eq!(total(&project)["requests"], 16);
}

#[tokio::test]
async fn after_a_power_cut_only_the_last_write_is_lost() {
    for folder in ["data", "_versions"] {
        let gateway = Gateway::start("routes: [{name: a, reply: hi}]").await;
        for _ in 0..3 {
            gateway.chat(ask("hi")).await.content();
            gateway.get("/admin/spend").await;
        }
        let project = gateway.project.clone();
        drop(gateway);
        crate::healing::cut(&crate::healing::files(&project, "ledger", folder).pop().unwrap(), 0);
        let gateway = project.serve().await;
        assert_has(&gateway.get("/admin/status").await.json()["store_repairs"], &["`ledger` was damaged"]);
        gateway.chat(ask("hi")).await.content();
        assert_eq!(gateway.get("/admin/spend").await.json()["total"]["requests"], 3, "{folder}");
    }
}
