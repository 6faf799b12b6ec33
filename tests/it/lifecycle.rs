//! Stopping, being killed, costs and trace context.

use std::time::Duration;

use crate::support::*;

fn config(backend: &Backend, server: &str) -> String {
    format!(
        "server: {{{server}}}\nbackends: {{m: {{url: '{}', price: {{input: 1000000, output: 2000000}}}}}}\nroutes: [{{name: a, backend: m}}]",
        backend.url
    )
}

#[tokio::test]
async fn sigterm_fails_readiness_and_lets_a_stream_finish() {
    let gate = Gate::closed();
    let backend =
        Backend::playing(vec![event_stream(), delta("a"), Step::Wait(gate.clone()), delta("z"), finish()]).await;
    let mut gateway = Gateway::start(&config(&backend, "")).await;
    let open = gateway.chat_request(ask_stream("hi")).send().await.unwrap();
    gateway.signal("TERM");
    eventually("it is not ready", async || gateway.get("/readyz").await.status == 503).await;
    eventually("it takes no more", async || gateway.chat("{}").await.status == 503).await;
    assert_eq!(gateway.get("/healthz").await.status, 200);
    gate.open();
    assert_has(open.text().await.unwrap(), &["\"z\"", "[DONE]"]);
    assert_eq!(gateway.exit_code().await, Some(0));
}

#[tokio::test]
async fn requests_are_served_during_the_delay_and_cut_at_the_deadline() {
    let backend =
        Backend::start(
            |call| if call.streams() { vec![event_stream(), delta("a"), Step::Hang] } else { says(call, "hi") },
        )
        .await;
    let gateway = Gateway::start(&config(&backend, "shutdown: {delay: 1h}")).await;
    gateway.signal("TERM");
    eventually("it is not ready", async || gateway.get("/readyz").await.status == 503).await;
    assert_eq!(gateway.chat(ask("hi")).await.content(), "hi");

    let mut gateway = Gateway::start(&config(&backend, "shutdown: {timeout: 200ms}")).await;
    let open = gateway.chat_request(ask_stream("hi")).send().await.unwrap();
    gateway.signal("TERM");
    assert!(gateway.exit_code().await == Some(0) && !open.text().await.unwrap().contains("[DONE]"));
}

#[tokio::test]
async fn cost_is_counted_and_a_valid_trace_context_is_passed_on() {
    let backend = Backend::saying("hi").await;
    let gateway = Gateway::start(&config(&backend, "")).await;
    let parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    for (sent, passed) in [(parent, Some(parent)), ("nonsense", None)] {
        Reply::to(gateway.chat_request(ask("hi")).header("traceparent", sent)).await.content();
        assert_eq!(backend.last_call().headers.get("traceparent").map(String::as_str), passed);
    }
    gateway.await_metric("cost_total", &["backend=\"m\""], 26.0).await;
}

#[tokio::test]
async fn thirty_kills_during_start_up_and_reload_leave_a_store_that_routes() {
    let mut random = fastrand::Rng::with_seed(7);
    let edited = |round: usize| {
        ASSISTANT.replace(
            "- play some blues",
            &(0..20).map(|n| format!("- play song {n} of album {round}\n      ")).collect::<String>(),
        )
    };
    let project = Project::new(ASSISTANT);
    for round in 0..30 {
        // Some rounds begin with no store, so that its creation is cut short too.
        if round % 6 == 0 {
            let _ = std::fs::remove_dir_all(project.path(".pointsman"));
        }
        project.save("routes.yaml", edited(round));
        let victim = if round % 2 == 0 { project.launch().await } else { project.serve().await };
        project.save("routes.yaml", edited(round + 100));
        tokio::time::sleep(Duration::from_millis(random.u64(..if round % 12 == 0 { 60 } else { 600 }))).await;
        drop(victim);
        let output = project.run(&["route", "--json", "will it snow this weekend?"]);
        assert_lacks(&output.stderr, &["cannot"]);
        assert_eq!(output.json()["route"], "weather", "round {round}");
    }
}
