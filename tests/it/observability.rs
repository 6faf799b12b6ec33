//! Metrics and the log.

use crate::support::*;

#[tokio::test]
async fn clients_cannot_add_metric_series() {
    let backend = Backend::saying("ok").await;
    let gateway = Gateway::before(&backend, "").await;
    let vary = async |number: usize| {
        gateway.get(&format!("/path/{number}")).await;
        gateway.chat(with(ask("hi"), json!({"model": format!("model-{number}")}))).await;
        gateway.chat(with(ask("hi"), json!({"model": format!("route/{number}")}))).await;
    };
    vary(0).await;
    gateway.await_metric("requests_total", &[], 2.0).await;
    let series = gateway.get("/metrics").await.body.lines().count();
    for number in 1..1000 {
        vary(number).await;
    }
    assert_eq!(gateway.get("/metrics").await.body.lines().count(), series);
}

#[tokio::test]
async fn each_request_is_one_log_line_without_its_text() {
    let backend = Backend::saying("ok").await;
    let gateway = Gateway::before(&backend, "stream_usage: true").await;
    let reply = Reply::to(gateway.chat_request(ask_stream("my private words")).header("x-request-id", "abc-1")).await;
    gateway.await_log("abc-1").await;
    let [line] = &gateway.logged("request")[..] else { panic!("{}", gateway.log()) };
    let expected = json!({"status": 200, "route": "main", "stage": "default", "backend": "model", "prompt_tokens": 7, "completion_tokens": 3});
    assert_eq!(&with(line.clone(), expected), line);
    assert!(
        ["confidence", "reason", "routing_ms", "first_token_ms", "duration_ms"].iter().all(|key| !line[key].is_null()),
        "{line}"
    );
    assert_eq!((reply.header("x-request-id"), &*backend.last_call().headers["x-request-id"]), ("abc-1", "abc-1"));
    assert_lacks(gateway.log(), &["private words"]);

    assert!(gateway.edit("routes.yaml", gateway.project.read("routes.yaml") + "\nserver: {log_text: true}").await);
    gateway.chat(ask("two\nlines \"quoted\"")).await;
    gateway.await_log("quoted").await;
    assert_eq!(gateway.logged("request")[1]["text"], "two\nlines \"quoted\"");
}
