//! A request explains itself, in the log and to the console.

use crate::support::*;

#[tokio::test]
async fn the_line_lists_each_attempt_and_tool_call_without_the_users_text() {
    let failing = |id: &'static str| {
        let headers = vec![("content-type", "application/json".into()), ("x-request-id", id.into())];
        Backend::playing(vec![
            Step::Head(500, headers),
            send(r#"{"error": {"message": "CUDA out of memory reading 'Okafor'"}}"#),
        ])
    };
    let first = failing("gpu-1").await;
    let second = failing("gpu-2").await;
    let tool = Backend::playing(replies(503, "{}")).await;
    let cloud = Backend::start(calls_then_reports(vec![("find", json!({}))])).await;
    let gateway = Gateway::start(&format!(
        "backends: {{gpu: {{urls: ['{}', '{}'], fallback: [cloud]}}, cloud: {{url: '{}'}}}}\n\
         tools: {{find: {{description: Finds, http: {{url: '{}'}}}}}}\nroutes: [{{name: a, backend: gpu, tools: [find]}}]",
        first.url, second.url, cloud.url, tool.url
    ))
    .await;
    let reply = gateway.chat(ask("Is Okafor out of town?")).await;
    let line = gateway.line_of(&reply).await;
    for listed in [&line, &gateway.get("/admin/decisions").await.json()["decisions"][0]] {
        let attempts = listed["attempts"].as_array().unwrap();
        let outcomes: Vec<String> =
            attempts[..3].iter().map(|it| format!("{} {} {}", it["backend"], it["status"], it["outcome"])).collect();
        assert_eq!(outcomes, [r#""gpu" 500 "server_error""#, r#""gpu" 500 "server_error""#, r#""cloud" 200 "ok""#]);
        for attempt in &attempts[..2] {
            assert_eq!(attempt["provider_request_id"], format!("gpu-{}", attempt["replica"].as_u64().unwrap() + 1));
            assert_has(attempt, &["CUDA out of memory", "duration_ms", "connect_ms"]);
        }
        assert_has(&listed["tool_calls"][0], &["find", "503", "duration_ms"]);
        assert_lacks(listed, &["Okafor"]);
    }
}

#[tokio::test]
async fn refusals_are_logged_with_the_clients_address_at_a_bounded_rate() {
    for (path, message) in [("/v1/chat/completions", "request"), ("/wp-login.php", "refused")] {
        let gateway = Gateway::start("server: {api_keys: [{name: a, key: k}]}\nroutes: [{name: a, reply: ok}]").await;
        let started = std::time::Instant::now();
        let sent = std::cell::Cell::new(0);
        eventually("some lines have been left out", async || {
            for _ in 0..100 {
                Reply::to(gateway.post(&format!("{path}?token=private"), ask("hi")).bearer_auth("wrong")).await;
            }
            sent.set(sent.get() + 100);
            gateway.log().contains("unlogged")
        })
        .await;
        let lines = gateway.logged(message);
        assert!(lines.len() as u64 <= 10 * (started.elapsed().as_secs() + 2) && lines.len() < sent.get());
        assert!(lines.iter().all(|line| line["client"] == "127.0.0.1") && !lines.is_empty());
        assert_lacks(gateway.log(), &["private", "wrong"]);
    }
}

#[tokio::test]
async fn decisions_can_be_filtered() {
    let gateway = Gateway::start(
        "server: {api_keys: [{name: a, key: ka}, {name: b, key: kb}], admin_key: admin}\nrouting: {default: ok}\n\
         backends: {m: {url: 'http://127.0.0.1:1'}}\nroutes: [{name: ok, reply: ok}, {name: down, when: {keywords: down}, backend: m}]",
    )
    .await;
    for (id, key, text) in [("1", "ka", "hi"), ("2", "ka", "down"), ("3", "kb", "hi")] {
        gateway
            .line_of(&Reply::to(gateway.chat_request(ask(text)).bearer_auth(key).header("x-request-id", id)).await)
            .await;
    }
    let get = async |query: &str| {
        Reply::to(gateway.client.get(format!("{}/admin/decisions?{query}", gateway.origin)).bearer_auth("admin")).await
    };
    for (query, ids) in [
        ("key=a", "21"),
        ("id=3", "3"),
        ("route=ok", "31"),
        ("status=502", "2"),
        ("key=a&route=ok", "1"),
        ("key=c", ""),
    ] {
        let found = get(query).await.json()["decisions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["id"].as_str().unwrap())
            .collect::<String>();
        assert_eq!(found, ids, "{query}");
    }
    assert_has(get("colour=a").await.error(400), &["filtered by"]);
    get("status=bad").await.error(400);
}
