//! Limits on connections, requests, bytes and time.

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::*;

async fn limited(backend: &Backend, server: &str) -> Gateway {
    Gateway::start(&format!(
        "server: {{{server}}}\nbackends: {{m: {{url: '{}'}}}}\nroutes: [{{name: a, backend: m}}]",
        backend.url
    ))
    .await
}

async fn begin(gateway: &Gateway, sent: &str) -> TcpStream {
    let mut stream = TcpStream::connect(gateway.origin.trim_start_matches("http://")).await.unwrap();
    stream.write_all(sent.as_bytes()).await.unwrap();
    stream
}

fn announcing(length: usize) -> String {
    format!("POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n\r\n{{")
}

/// What the gateway sends first. Empty if it only hangs up.
async fn first_words(mut stream: TcpStream) -> String {
    let mut bytes = vec![0; 4096];
    let length = tokio::time::timeout(PATIENCE, stream.read(&mut bytes)).await.unwrap().unwrap_or(0);
    String::from_utf8_lossy(&bytes[..length]).into()
}

fn hangs_on_streams(call: &Call) -> Script {
    if call.streams() { vec![event_stream(), delta("a"), Step::Hang] } else { says(call, "hi") }
}

#[tokio::test]
async fn requests_past_the_limit_are_refused_until_there_is_room() {
    let backend = Backend::start(hangs_on_streams).await;
    let gateway = limited(&backend, "limits: {requests: 2}").await;
    let _slow = [begin(&gateway, &announcing(100)).await, begin(&gateway, &announcing(100)).await];
    let open = [
        gateway.chat_request(ask_stream("hi")).send().await.unwrap(),
        gateway.chat_request(ask_stream("hi")).send().await.unwrap(),
    ];
    let refused = gateway.chat(ask("hi")).await;
    assert_has(refused.error(503), &["requests in flight"]);
    assert_eq!((refused.header("retry-after"), gateway.get("/readyz").await.status), ("1", 200));
    drop(open);
    eventually("there is room", async || gateway.chat(ask("hi")).await.status == 200).await;
}

#[tokio::test]
async fn idle_connections_make_room_and_busy_ones_do_not() {
    let backend = Backend::start(hangs_on_streams).await;
    let gateway = limited(&backend, "limits: {connections: 2, slow_client: 1h}").await;
    let oldest = begin(&gateway, "GET /").await;
    let _newer = begin(&gateway, "").await;
    let _first = gateway.chat_request(ask_stream("hi")).send().await.unwrap();
    assert_eq!(first_words(oldest).await, "");
    let second = gateway.chat_request(ask_stream("hi")).send().await.unwrap();
    assert_eq!(second.status(), 200);
    assert_has(first_words(begin(&gateway, "").await).await, &["503", "too many connections"]);
}

#[tokio::test]
async fn large_bodies_share_a_budget_that_leaves_room_for_small_ones() {
    let backend = Backend::saying("hi").await;
    let gateway = limited(&backend, "max_body: 1MiB, limits: {buffered_bodies: 2MiB, slow_client: 1h}").await;
    let holder = begin(&gateway, &announcing(1 << 20)).await;
    let large = ask(&"x".repeat(900_000));
    gateway.await_metric("requests_in_flight", &[], 1.0).await;
    assert_has(gateway.chat(&large).await.error(503), &["bodies in memory"]);
    assert_eq!(gateway.chat(ask("hi")).await.content(), "hi");
    drop(holder);
    gateway.await_metric("requests_in_flight", &[], 0.0).await;
    for _ in 0..5 {
        assert_eq!(gateway.chat(&large).await.content(), "hi");
    }
}

#[tokio::test]
async fn slow_clients_long_headers_and_deep_json_are_refused() {
    let backend = Backend::saying("hi").await;
    let gateway = limited(&backend, "limits: {slow_client: 300ms}").await;
    for start in ["", "PRI * HT", "POST /v1/chat/completions HTTP/1.1\r\nhost: l"] {
        assert_eq!(first_words(begin(&gateway, start).await).await, "");
    }
    assert_has(first_words(begin(&gateway, &announcing(100)).await).await, &["408"]);
    assert_has(
        first_words(begin(&gateway, &format!("GET /healthz HTTP/1.1\r\nx: {}", "x".repeat(33_000))).await).await,
        &["431"],
    );
    let nested =
        |depth| format!(r#"{{"messages": [{{"role": "user"}}], "x": {}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    assert_has(gateway.chat(nested(100)).await.error(400), &["100 levels"]);
    assert_eq!(gateway.chat(nested(99)).await.status, 200);
}
