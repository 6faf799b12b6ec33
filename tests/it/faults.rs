//! Ten thousand requests while scripted backends are killed, stalled, restarted and rate-limited.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures::StreamExt;

use crate::support::*;

const REQUESTS: usize = 10_000;
const ANSWER: &str = "one two three";

fn moody(mood: Arc<AtomicUsize>) -> impl Fn(&Call) -> Script {
    move |call| match mood.load(SeqCst) % 7 {
        1 => vec![Step::Hang],
        2 => vec![Step::Head(429, vec![("retry-after-ms", "50".into())])],
        3 => replies(500, "{}"),
        4 if call.streams() => vec![event_stream(), delta("one "), Step::Drop],
        4 => vec![head(200, "application/json"), send("{\"cho"), Step::Drop],
        _ => says(call, ANSWER),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_request_fails_but_streams_cut_after_their_first_content() {
    let moods = [Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0))];
    let done = AtomicUsize::new(0);
    let mut replicas = [Backend::start(moody(moods[0].clone())).await, Backend::start(moody(moods[1].clone())).await];
    let steady = Backend::saying(ANSWER).await;
    let urls = [replicas[0].url.clone(), replicas[1].url.clone()];
    let config = |version: usize| {
        format!(
            "backends:\n  moody: {{urls: {urls:?}, fallback: [steady], timeouts: {{first_byte: 200ms, idle: 200ms}}}}\n  steady: {{url: '{}'}}\n\
             routing: {{failover: {{after_timeout: true, retry_ratio: 3, retry_reserve: 1000}}}}\nroutes: [{{name: v{version}, backend: moody}}]",
            steady.url
        )
    };
    let gateway = Gateway::start(&config(0)).await;
    let traffic = futures::stream::iter(0..REQUESTS).map(async |number| {
        // Paced, so that the run outlasts the pauses for which a replica is set aside.
        tokio::time::sleep(Duration::from_millis(30)).await;
        let reply = gateway.chat(if number % 2 == 0 { ask("hi") } else { ask_stream("hi") }).await;
        done.fetch_add(1, SeqCst);
        let events = reply.events();
        let was_cut = events.last().is_some_and(|event| event.get("error").is_some());
        match was_cut {
            true => assert!(reply.body.contains("one ") && !reply.body.contains("[DONE]"), "{reply:?}"),
            false => assert_eq!(reply.content(), ANSWER),
        }
        usize::from(was_cut)
    });
    let havoc = async {
        for step in 1..40 {
            eventually("the traffic moves on", async || done.load(SeqCst) >= step * REQUESTS / 40).await;
            let which = step % 2;
            if moods[which].fetch_add(1, SeqCst) % 7 == 5 {
                replicas[which].kill().await;
            } else {
                replicas[which].revive();
            }
            if step % 5 == 0 {
                assert!(gateway.edit("routes.yaml", config(step)).await);
            }
        }
    };
    let (cut, ()) = tokio::join!(traffic.buffer_unordered(24).collect::<Vec<_>>(), havoc);
    assert!(cut.iter().sum::<usize>() < REQUESTS / 5);
    for outcome in ["timeout", "rate_limited", "server_error", "broken"] {
        assert!(gateway.metric("upstream_attempts_total", &[outcome]).await > 0.0, "{outcome} never happened");
    }
    gateway.await_metric("requests_in_flight", &[], 0.0).await;
}
