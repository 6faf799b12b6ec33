//! `/admin/traffic` and `/admin/review`.

use crate::support::*;

fn ids(page: &Value) -> Vec<String> {
    page["requests"].as_array().unwrap().iter().map(|request| request["id"].as_str().unwrap().into()).collect()
}

async fn all_pages(gateway: &Gateway, query: &str) -> Vec<String> {
    let mut all = Vec::new();
    let mut next = Some(String::new());
    while let Some(before) = next {
        let page = gateway.admin(&format!("traffic?limit=7&before={before}&{query}")).await;
        all.extend(ids(&page));
        next = page["next"].as_str().map(String::from);
    }
    all
}

#[tokio::test]
async fn pages_cover_every_replica_and_outlast_a_restart() {
    let routes = "routing: {default: a}\nroutes: [{name: a, reply: hi}, {name: b, when: {keywords: bee}, reply: hi}]";
    let project = Project::new(&format!("ledger: {{record: {{}}}}\n{routes}"));
    let mut replicas = [project.serve().await, project.serve().await];
    let forgetful = Gateway::start(&format!("ledger: off\n{routes}")).await;
    let mut sent = Vec::new();
    for number in 0..60 {
        sent.insert(0, format!("id-{number:02}"));
        for gateway in [&replicas[number % 2], &forgetful] {
            let text = if number % 3 == 0 { format!("bee {number}") } else { "hello".into() };
            Reply::to(gateway.chat_request(ask(&text)).header("x-request-id", &sent[0])).await.content();
        }
        if number % 10 == 0 {
            replicas[0].admin("traffic").await;
        }
    }
    for replica in &mut replicas {
        replica.signal("TERM");
        replica.exit_code().await;
    }
    let restarted = project.serve().await;
    for gateway in [&restarted, &forgetful] {
        assert_eq!(all_pages(gateway, "").await, sent);
        assert_eq!(
            all_pages(gateway, "route=b&stage=rule&status=200").await,
            sent[2..].iter().step_by(3).cloned().collect::<Vec<_>>()
        );
        assert_eq!(all_pages(gateway, "id=id-09").await, ["id-09"]);
        assert!(
            all_pages(gateway, "id=x'%20OR%20'1'='1").await.is_empty()
                && all_pages(gateway, "confidence_below=0.7").await.is_empty()
        );
    }
    let found = &restarted.admin("traffic?id=id-09").await["requests"][0];
    assert_eq!([&found["text"], &found["reason"], &found["api"]], ["bee 9", "matched the keyword \"bee\"", "chat"]);
    for query in ["limit=0", "before=x", "colour=red"] {
        restarted.get(&format!("/admin/traffic?{query}")).await.error(400);
    }
}

#[tokio::test]
async fn the_least_sure_come_first_until_they_are_taught() {
    let backend = Backend::saying("fine").await;
    let project = Project::new(&format!("ledger: {{record: {{}}}}\n{ASSISTANT}")).env("MODEL_URL", &backend.url);
    let gateway = project.serve().await;
    for text in [
        "will it rain in Lisbon tomorrow",
        "play the weather",
        "Play the  weather",
        "is the bank open",
        "my llama needs a haircut",
    ] {
        gateway.chat(ask(text)).await.content();
    }
    gateway.chat(with(ask("pinned"), json!({"model": "route/bank"}))).await.content();
    gateway.await_recorded(6).await;
    let gateway = project.serve().await;
    let queue = gateway.admin("review").await["requests"].as_array().unwrap().clone();
    assert!(queue.len() >= 3 && queue.is_sorted_by_key(|it| it["confidence"].as_f64()), "{queue:?}");
    assert_eq!(queue.iter().filter(|it| it["count"] == 2).count(), 1);
    assert_lacks(json!(queue), &["pinned"]);

    let taught = Reply::to(gateway.post("/admin/examples", json!({"request_id": queue[0]["id"], "route": "music"})))
        .await
        .json();
    assert_eq!(taught["text"], queue[0]["text"]);
    assert_eq!(gateway.admin("review").await["requests"], json!(queue[1..]));
    let row = format!("traffic?id={}", queue[0]["id"].as_str().unwrap());
    eventually("the row has its example", async || {
        gateway.admin(&row).await["requests"][0]["example"]["id"] == taught["id"]
    })
    .await;
}
