//! Streamed replies, however the backend cuts, ends or breaks them.

use std::{io::Write, time::Duration};

use flate2::{Compression, write::GzEncoder};

use crate::support::*;

#[tokio::test]
async fn an_event_may_be_cut_at_any_byte() {
    let stream = format!("data: {}\r\n\r\ndata: [DONE]\r\n\r\n", chunk(json!({"content": "é日\"🙂"}), Some("stop")))
        .into_bytes();
    let length = stream.len();
    let backend = Backend::start(move |call| {
        let (first, second) = stream.split_at(call.last_text().parse().unwrap());
        vec![event_stream(), send(first), Step::Pause(Duration::from_millis(2)), send(second)]
    })
    .await;
    let gateway = Gateway::before(&backend, "").await;
    for cut in 0..=length {
        assert_eq!(gateway.chat(ask_stream(&cut.to_string())).await.content(), "é日\"🙂", "cut at {cut}");
    }
}

#[tokio::test]
async fn every_legal_form_of_event_is_relayed() {
    let forms = "data:{\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\r\r: ping\n\ndata: {\"choices\":\ndata: [{\"delta\":{\"content\":\"b\"}}]}\n\n";
    let azure_filter = event(json!({"id": "", "choices": [{"index": 0, "content_filter_results": {}}]}));
    let backend = Backend::playing(vec![event_stream(), send(forms), azure_filter, finish(), event("[DONE]")]).await;
    let reply = Gateway::before(&backend, "").await.chat(ask_stream("hi")).await;
    assert_eq!(reply.content(), "ab");
    assert_has(&reply.body, &[": ping\n\n", "content_filter_results"]);
}

#[tokio::test]
async fn usage_is_counted_and_shown_only_to_a_client_that_asked() {
    let backend = Backend::saying("one two").await;
    let gateway = Gateway::before(&backend, "stream_usage: true").await;
    assert_lacks(gateway.chat(ask_stream("hi")).await.body, &["usage"]);
    let events =
        gateway.chat(with(ask_stream("hi"), json!({"stream_options": {"include_usage": true}}))).await.events();
    assert_eq!(events[events.len() - 2]["usage"], usage());
    gateway.await_metric("tokens_total", &["kind=\"prompt\""], 14.0).await;

    Gateway::before(&backend, "flavor: vllm, stream_usage: false").await.chat(ask_stream("hi")).await;
    assert_lacks(backend.last_call().body, &["stream_options"]);
}

#[tokio::test]
async fn a_broken_stream_ends_in_an_error_event() {
    let quoted_error = event(json!({"error": {"message": "out of memory"}}));
    for ending in [vec![Step::Drop], vec![], vec![send("data: {\"choi")], vec![quoted_error], vec![Step::Hang]] {
        let backend = Backend::playing([vec![event_stream(), delta("half")], ending].concat()).await;
        let gateway = Gateway::before(&backend, "timeouts: {idle: 300ms}").await;
        let events = gateway.chat(ask_stream("hi")).await.events();
        assert_eq!(events.len(), 2, "{events:?}");
        assert!(events[0]["choices"][0]["finish_reason"].is_null() && events[1]["error"]["message"].is_string());
        gateway.await_metric("requests_total", &["status=\"50"], 1.0).await;
    }
}

#[tokio::test]
async fn a_finished_stream_gets_exactly_one_done() {
    for ending in [vec![], vec![event("[DONE]"), event("[DONE]")], vec![send("data: [DONE]")]] {
        let backend = Backend::playing([vec![event_stream(), delta("all"), finish()], ending].concat()).await;
        assert_eq!(Gateway::before(&backend, "").await.chat(ask_stream("hi")).await.content(), "all");
    }
}

#[tokio::test]
async fn a_stream_is_counted_before_its_client_sees_the_end() {
    let lingering = vec![event_stream(), delta("all"), finish(), event("[DONE]"), Step::Hang];
    let backend = Backend::playing(lingering).await;
    let gateway = Gateway::before(&backend, "").await;
    for count in 1..=20 {
        let mut response = gateway.chat_request(ask_stream("hi")).send().await.unwrap();
        let mut text = String::new();
        while !text.contains("[DONE]") {
            text += str::from_utf8(&response.chunk().await.unwrap().unwrap()).unwrap();
        }
        assert_eq!(gateway.metric("time_to_first_token_seconds_count", &[]).await, f64::from(count));
        assert_eq!(gateway.metric("requests_in_flight", &[]).await, 0.0);
    }
}

#[tokio::test]
async fn the_backend_sees_a_client_hang_up() {
    for (steps, awaited) in [(vec![], 0), (vec![event_stream()], 1), (vec![event_stream(), delta("a")], 2)] {
        let backend = Backend::playing([steps, vec![Step::Hang]].concat()).await;
        let gateway = Gateway::before(&backend, "").await;
        let mut sending = Box::pin(gateway.chat_request(ask_stream("hi")).send());
        if awaited == 0 {
            tokio::select! { _ = &mut sending => panic!("answered"), () = eventually("it is called", async || !backend.calls().is_empty()) => {} }
        } else {
            let mut response = (&mut sending).await.unwrap();
            assert!(awaited == 1 || response.chunk().await.unwrap().is_some());
        }
        drop(sending);
        eventually("the backend sees the close", async || backend.hang_ups() == 1).await;
        gateway.await_metric("requests_total", &["status=\"499\""], 1.0).await;
        assert_eq!(gateway.metric("requests_in_flight", &[]).await, 0.0);
    }
}

fn gzipped(status: u16, content_type: &str) -> Step {
    Step::Head(status, vec![("content-type", content_type.into()), ("content-encoding", "gzip".into())])
}

#[tokio::test]
async fn deltas_arrive_one_by_one_through_gzip() {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    write!(gzip, "data: {}\n\n", chunk(json!({"content": "first"}), None)).and_then(|()| gzip.flush()).unwrap();
    let first = std::mem::take(gzip.get_mut());
    write!(gzip, "data: {}\n\n", chunk(json!({"content": "second"}), Some("stop"))).unwrap();
    let gate = Gate::closed();
    let script =
        vec![gzipped(200, "text/event-stream"), send(first), Step::Wait(gate.clone()), send(gzip.finish().unwrap())];
    let backend = Backend::playing(script).await;
    let gateway = Gateway::before(&backend, "").await;
    let mut response = gateway.chat_request(ask_stream("hi")).header("accept-encoding", "gzip").send().await.unwrap();
    assert!(!response.headers().contains_key("content-encoding"));
    assert_has(String::from_utf8_lossy(&response.chunk().await.unwrap().unwrap()), &["first"]);
    gate.open();
    assert_has(response.text().await.unwrap(), &["second", "[DONE]"]);
}

#[tokio::test]
async fn whole_replies_and_errors_are_unzipped() {
    for (status, body) in [(200, completion(json!({"content": "hi"}))), (400, json!({"error": {"message": "no"}}))] {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        write!(gzip, "{body}").unwrap();
        let backend = Backend::playing(vec![gzipped(status, "application/json"), send(gzip.finish().unwrap())]).await;
        let reply = Gateway::before(&backend, "").await.chat(ask("hi")).await;
        assert_eq!((reply.status, reply.json(), reply.header("content-encoding")), (status, body, ""));
        assert_eq!(reply.header("content-length"), reply.body.len().to_string());
    }
}

#[tokio::test]
async fn a_fixed_reply_streams_like_a_model() {
    let gateway = Gateway::start("routes: [{name: hello, reply: Hello there.}]").await;
    let events =
        gateway.chat(with(ask_stream("hi"), json!({"stream_options": {"include_usage": true}}))).await.events();
    assert_eq!(events[0]["choices"][0]["delta"]["role"], "assistant");
    assert_eq!(events[1]["choices"][0]["delta"]["content"], "Hello there.");
    assert_eq!(events[2]["choices"][0]["finish_reason"], "stop");
    assert_eq!(
        (&events[3]["choices"], &events[3]["usage"]["total_tokens"], &events[4]),
        (&json!([]), &json!(0), &json!("[DONE]"))
    );
    assert_eq!(gateway.chat(ask_stream("hi")).await.events().len(), 4);
}

#[tokio::test]
async fn a_backend_that_ignores_stream_is_still_streamed() {
    let backend = Backend::playing(replies(200, completion(json!({"role": "assistant", "content": "whole"})))).await;
    let reply = Gateway::before(&backend, "").await.chat(ask_stream("hi")).await;
    assert_eq!((reply.content(), reply.events().len()), ("whole".into(), 2));
}

#[tokio::test]
async fn sigterm_lets_an_open_stream_finish() {
    let gate = Gate::closed();
    let backend =
        Backend::playing(vec![event_stream(), delta("a"), Step::Wait(gate.clone()), delta("b"), finish()]).await;
    let mut gateway = Gateway::before(&backend, "").await;
    let response = gateway.chat_request(ask_stream("hi")).send().await.unwrap();
    gateway.signal("TERM");
    gateway.await_log("stopping").await;
    gate.open();
    assert_has(response.text().await.unwrap(), &["\"b\"", "[DONE]"]);
    assert_eq!(gateway.exit_code().await, Some(0));
}
