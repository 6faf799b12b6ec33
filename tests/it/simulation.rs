//! 10,000 seeded requests through replicas that fail in every way, before a fallback that does not.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::StreamExt;

use crate::support::*;

const REQUESTS: u64 = 10_000;
const WAVE: u64 = 500;

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Answers,
    AnswersAndCloses,
    Refuses(u16),
    Stalls,
    StallsAfterHeaders,
    DropsAtOnce,
    CutsBeforeContent,
    CutsAfterContent,
}

fn fate(request: u64, replica: u64) -> Fate {
    let mut dice = fastrand::Rng::with_seed(request * 2 + replica);
    match dice.u8(..100) {
        0..12 => Fate::Refuses(dice.choice([402, 404, 408, 429, 500, 503]).unwrap()),
        12 => Fate::Stalls,
        13 => Fate::StallsAfterHeaders,
        14..18 => Fate::DropsAtOnce,
        18..22 => Fate::CutsBeforeContent,
        22..25 => Fate::CutsAfterContent,
        25..45 => Fate::AnswersAndCloses,
        _ => Fate::Answers,
    }
}

fn client_leaves(request: u64) -> bool {
    fastrand::Rng::with_seed(!request).u8(..20) == 0
}

/// In one piece, so that a busy machine cannot make a pause in it.
fn answer(call: &Call) -> Script {
    let mut steps = says(call, &format!("answer to {}", call.last_text())).into_iter();
    let head = steps.next().unwrap();
    vec![
        head,
        send(steps.flat_map(|step| if let Step::Send(bytes) = step { bytes } else { Vec::new() }).collect::<Vec<u8>>()),
    ]
}

async fn backend(replica: Option<u64>, held: Arc<Mutex<HashSet<u64>>>) -> Backend {
    Backend::start_with(false, move |call| {
        // Anything else is a probe.
        let Ok(request) = call.last_text().parse() else { return answer(call) };
        if client_leaves(request) {
            held.lock().unwrap().insert(request);
            return if request % 4 == 0 { vec![event_stream(), delta("a"), Step::Hang] } else { vec![Step::Hang] };
        }
        match replica.map_or(Fate::Answers, |replica| fate(request, replica)) {
            Fate::Answers => answer(call),
            Fate::AnswersAndCloses => [answer(call), vec![Step::Close]].concat(),
            Fate::Refuses(status) => vec![Step::Head(status, vec![("retry-after-ms", "1".into())])],
            Fate::Stalls => vec![Step::Hang],
            Fate::StallsAfterHeaders => vec![event_stream(), send(": soon\n\n"), Step::Hang],
            Fate::DropsAtOnce => vec![Step::Drop],
            Fate::CutsBeforeContent => {
                vec![event_stream(), event(chunk(json!({"role": "assistant"}), None)), Step::Drop]
            }
            Fate::CutsAfterContent => vec![event_stream(), delta("half"), Step::Drop],
        }
    })
    .await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_request_is_answered_or_told_why_and_every_call_is_accounted_for() {
    let held = Arc::new(Mutex::default());
    let mut replicas = [backend(Some(0), held.clone()).await, backend(Some(1), held.clone()).await];
    let fallback = backend(None, held.clone()).await;
    let gateway = Gateway::start(&format!(
        "backends:\n  shaky: {{urls: ['{}', '{}'], fallback: [steady], timeouts: {{first_byte: 1s}}}}\n  steady: {{url: '{}'}}\n\
         routing: {{failover: {{after_timeout: true, retry_reserve: 100000}}}}\nroutes: [{{name: a, backend: shaky}}]",
        replicas[0].url, replicas[1].url, fallback.url
    ))
    .await;
    let one = async |number: u64| {
        let request = with(ask(&number.to_string()), json!({"stream": number.is_multiple_of(2)}));
        if client_leaves(number) {
            let is_held = eventually("a backend holds it", async || held.lock().unwrap().contains(&number));
            return tokio::select! { reply = gateway.chat(&request) => panic!("{reply:?}"), () = is_held => {} };
        }
        let reply = gateway.chat(request).await;
        if reply.body.contains("half") {
            assert!((0..2).any(|replica| fate(number, replica) == Fate::CutsAfterContent));
            assert_eq!(reply.events().last().unwrap()["error"]["code"], "backend_interrupted");
        } else {
            assert_eq!(reply.content(), format!("answer to {number}"));
        }
    };
    let calls =
        |replicas: &[Backend]| replicas.iter().chain([&fallback]).map(Backend::call_count).sum::<usize>() as f64;
    for wave in 0..REQUESTS / WAVE {
        futures::stream::iter(wave * WAVE..(wave + 1) * WAVE).for_each_concurrent(48, one).await;
        eventually("the accounts equal the backends' own count", async || {
            let attempts = gateway.metric("upstream_attempts_total", &[]).await;
            attempts - gateway.metric("upstream_attempts_total", &["unreachable"]).await == calls(&replicas)
        })
        .await;
        let replica = &mut replicas[(wave / 4 % 2) as usize];
        match wave % 4 {
            1 => replica.kill().await,
            2 => replica.revive(),
            _ => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
    gateway.await_metric("requests_total", &[], REQUESTS as f64).await;
    for outcome in [
        "ok",
        "no_credit",
        "not_found",
        "rate_limited",
        "server_error",
        "timeout",
        "broken",
        "unreachable",
        "cancelled",
    ] {
        assert!(gateway.metric("upstream_attempts_total", &[outcome]).await > 0.0, "no call ended as {outcome}");
    }
    assert_eq!(gateway.metric("requests_in_flight", &[]).await, 0.0);
    assert_eq!(gateway.get("/admin/status").await.body.matches("\"in_flight\":0").count(), 3);
    eventually("no connection is left", async || {
        replicas.iter().chain([&fallback]).all(|it| it.open_connections() == 0)
    })
    .await;
}
