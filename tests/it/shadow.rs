//! A shadow gets copies, and no client can tell.

use crate::{protocols::send_to, support::*};

fn config(main: &Backend, shadow: &Backend, settings: &str, more: &str) -> String {
    format!(
        "backends:\n  main: {{url: '{}', price: {{input: 300000, output: 300000}}}}\n  \
           trial: {{url: '{}', api: [chat, responses, messages], price: {{input: 100000, output: 100000}}, fallback: [main]}}\n\
         prompts: {{p: Be brief.}}\nrouting: {{default: chat}}\n\
         routes:\n- {{name: chat, backend: main, prompt: p, shadow: {{backend: trial, {settings}}}}}\n{more}",
        main.url, shadow.url
    )
}

#[tokio::test]
async fn one_that_hangs_holds_up_no_answer_and_no_stop_and_keeps_to_its_bound() {
    let main = Backend::saying("fine").await;
    let shadow = Backend::playing(vec![Step::Hang]).await;
    let mut gateway = Gateway::start(&config(&main, &shadow, "max_in_flight: 3", "")).await;
    for number in 0..20 {
        let reply = gateway.chat(with(ask("hi"), json!({"stream": number % 2 == 0}))).await;
        assert_eq!((&*reply.content(), reply.header("x-pointsman-backend")), ("fine", "main"));
    }
    eventually("the copies have arrived", async || shadow.call_count() == 3).await;
    assert_eq!(gateway.metric("shadow_requests_total", &["busy"]).await, 17.0);
    assert_has(shadow.last_call().body, &["Be brief."]);
    gateway.signal("TERM");
    assert_eq!(gateway.exit_code().await, Some(0));
    let report = gateway.project.run(&["report", "--json", "--by", "purpose"]).json();
    assert_eq!([&report["total"]["requests"], &report["total"]["calls"]], [20, 23]);
}

#[tokio::test]
async fn one_that_fails_is_paused_is_not_retried_and_stays_up_for_clients() {
    let main = Backend::saying("fine").await;
    let shadow = Backend::playing(replies(503, "{}")).await;
    let gateway = Gateway::start(&config(&main, &shadow, "", "")).await;
    let mut sent = 0;
    while gateway.metric("shadow_requests_total", &["paused"]).await == 0.0 {
        assert_eq!(gateway.chat(ask("hi")).await.content(), "fine");
        sent += 1;
        gateway.await_metric("shadow_requests_total", &[], sent as f64).await;
    }
    assert_eq!((main.call_count(), shadow.call_count()), (sent, sent - 1));
    assert_eq!(gateway.metric("backend_replicas_up", &["trial"]).await, 1.0);
    let sides = &gateway.admin("comparisons").await["comparisons"][0]["sides"];
    assert_eq!([&sides[0]["requests"], &sides[1]["requests"]], [sent - 1; 2]);
    assert_eq!((&sides[1]["errors"]["value"], &sides[1]["errors"]["verdict"]), (&json!(1.0), &json!("worse")));
}

#[tokio::test]
async fn it_runs_no_tool_sees_no_guarded_text_and_costs_no_key() {
    let main = Backend::start(|call| {
        if call.body.contains("find") {
            calls_then_reports(vec![("find", json!({}))])(call)
        } else {
            says(call, "fine")
        }
    })
    .await;
    let shadow = Backend::start(|call| calls_tools(call, &[("find", json!({}))])).await;
    let tool = Backend::playing(replies(200, "ok")).await;
    let more = format!(
        "- {{name: tools, backend: main, tools: [find], shadow: {{backend: trial}}, when: {{keywords: look}}}}\n\
         - {{name: private, guard: true, when: {{contains: email}}, backend: main, fallback: []}}\n\
         tools: {{find: {{http: {{url: '{}'}}}}}}\nserver: {{admin_key: sesame, api_keys: [{{name: ann, key: a}}]}}",
        tool.url
    );
    let gateway = Gateway::start(&config(&main, &shadow, "", &more)).await;
    for text in ["write to ann@corp.org", "look it up"] {
        Reply::to(gateway.chat_request(ask(text)).bearer_auth("a")).await.content();
    }
    gateway.await_metric("shadow_requests_total", &[], 1.0).await;
    assert_eq!((shadow.call_count(), tool.call_count(), gateway.metric("key_cost_total", &[]).await), (1, 1, 9.0));

    let gateway =
        Gateway::start(&config(&main, &shadow, "", "").replace("main: {", "main: {api: [chat, responses, messages], "))
            .await;
    let hosted = json!({"type": "mcp", "server_url": "http://hosted"});
    let own = json!({"type": "function", "name": "own"});
    let searching = json!([{"type": "web_search_20250305", "name": "hosted"}, {"name": "own", "input_schema": {}}]);
    for (api, body) in [
        ("responses", json!({"input": "hi", "tools": [hosted, own]})),
        (
            "messages",
            json!({"messages": [user("hi")], "max_tokens": 9, "tools": searching, "mcp_servers": [{"name": "hosted"}]}),
        ),
    ] {
        let earlier = shadow.call_count();
        send_to(&gateway, api, body).await;
        eventually("the copy has arrived", async || shadow.call_count() > earlier).await;
        assert_has(main.last_call().body, &["hosted"]);
        assert_has(shadow.last_call().body, &["own"]);
        assert_lacks(shadow.last_call().body, &["hosted"]);
    }
}

#[tokio::test]
async fn graded_pairs_are_compared_and_become_outcomes() {
    let main = Backend::saying("a good answer").await;
    let shadow = Backend::saying("a poor answer").await;
    let grader = Backend::start(|call| {
        says(call, if call.body.contains("a good") { r#"{"score": 5}"# } else { r#"{"score": 2}"# })
    })
    .await;
    let config = config(&main, &shadow, "share: 0.5", "ledger: {record: {share: 0.5}}")
        .replace("backends:\n", &format!("backends:\n  grader: {{url: '{}'}}\n", grader.url));
    let gateway = Gateway::start(&config).await;
    for number in 0..120 {
        gateway
            .chat(with(ask(&format!("question {number} of ann@corp.org")), json!({"stream": number % 2 == 0})))
            .await
            .content();
        eventually("the copy is answered", async || {
            gateway.metric("shadow_requests_total", &[]).await == shadow.call_count() as f64
        })
        .await;
    }
    eventually("all are recorded", async || {
        gateway.metric("recorded_requests_total", &[]).await == shadow.call_count() as f64
    })
    .await;
    let project = &gateway.project;
    let copies = shadow.call_count();
    assert!((30..90).contains(&copies));
    gateway.admin("spend").await;
    project.run_beside(&["report", "--grader", "grader", "--most", "5"]).await.success();
    assert_eq!(grader.call_count(), 10);
    for _ in 0..2 {
        let compared =
            project.run_beside(&["report", "--grader", "grader", "--outcomes", "pairs.jsonl", "--json"]).await.json();
        let [own, copy] = [0, 1].map(|side| &compared["comparisons"][0]["sides"][side]["quality"]);
        assert_eq!(
            [&own["value"], &copy["value"], &copy["verdict"], &copy["count"]],
            [&json!(1.0), &json!(0.25), &json!("worse"), &json!(copies)]
        );
        assert_eq!((grader.call_count(), project.read("pairs.jsonl").lines().count()), (2 * copies, copies));
    }
    assert_lacks(grader.last_call().body + &project.read("pairs.jsonl"), &["ann@"]);
    project.write(
        "new.yaml",
        config.replace("backend: main, prompt", "choose: {backends: [trial, main], outcomes: pairs.jsonl}, prompt"),
    );
    assert_eq!(project.run(&["route", "-c", "new.yaml", "--json", "question 500"]).json()["backend"], "main");
}
