//! `retries`, for a backend with nowhere else to go.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{outcomes::pair, support::*};

async fn failing(times: usize, script: Script) -> Backend {
    let calls = AtomicUsize::new(0);
    Backend::start(
        move |call| if calls.fetch_add(1, Ordering::SeqCst) < times { script.clone() } else { says(call, "ok") },
    )
    .await
}

fn refusal(status: u16, header: &'static str, value: &str) -> Script {
    vec![Step::Head(status, vec![(header, value.into())])]
}

#[tokio::test]
async fn one_error_of_the_servers_is_tried_again_after_a_pause() {
    let overloaded =
        vec![event_stream(), event(json!({"error": {"type": "overloaded_error", "message": "Overloaded"}}))];
    for script in [replies(500, "{}"), refusal(503, "retry-after", "1"), replies(529, "{}"), overloaded] {
        let backend = failing(1, script).await;
        let gateway = Gateway::before(&backend, "").await;
        let reply = gateway.chat(ask_stream("hi")).await;
        assert_eq!((&*reply.content(), backend.call_count()), ("ok", 2));
        assert!(gateway.line_of(&reply).await["attempts"][1]["start_ms"].as_f64() >= Some(250.0));
    }
}

#[tokio::test]
async fn it_is_tried_as_often_as_the_backend_says_and_only_where_that_may_help() {
    let after_output = vec![event_stream(), delta("half"), event(json!({"error": {"message": "Oops"}}))];
    for (settings, script, calls) in [
        ("", replies(500, "{}"), 2),
        ("retries: 0", replies(500, "{}"), 1),
        ("retries: 3", replies(500, "{}"), 4),
        ("", replies(400, "{}"), 1),
        ("", replies(429, "{}"), 1),
        ("", refusal(503, "retry-after", "30"), 1),
        ("", refusal(500, "x-should-retry", "false"), 1),
        ("", after_output, 1),
    ] {
        let backend = Backend::playing(script).await;
        let reply = Gateway::before(&backend, settings).await.chat(ask_stream("hi")).await;
        assert!(reply.body.contains("error") && backend.call_count() == calls, "{settings}: {reply:?}");
    }
}

#[tokio::test]
async fn a_fallback_comes_first_and_the_last_one_is_tried_again() {
    let (first, second) = (failing(9, replies(500, "{}")).await, failing(1, replies(500, "{}")).await);
    let reply = pair(&first, "", &second).await.chat(ask("hi")).await;
    assert_eq!((reply.header("x-pointsman-backend"), first.call_count(), second.call_count()), ("second", 1, 2));
}

#[tokio::test]
async fn an_outage_is_not_met_with_twice_the_load() {
    let backend = Backend::playing(replies(500, "{}")).await;
    let gateway = Gateway::start(&format!(
        "backends: {{m: {{url: '{}'}}}}\nrouting: {{failover: {{retry_reserve: 2, retry_ratio: 0}}}}\nroutes: [{{name: a, backend: m}}]",
        backend.url
    ))
    .await;
    for _ in 0..10 {
        gateway.chat(ask("hi")).await.error(500);
    }
    assert_eq!(backend.call_count(), 12);
}
