//! Replicas, fallbacks and backends' health.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use crate::support::*;

async fn pair(first: &Backend, settings: &str, second: &Backend, more: &str) -> Gateway {
    Gateway::start(&format!(
        "backends:\n  first: {{url: '{}', fallback: [second], {settings}}}\n  second: {{url: '{}', flavor: ollama, model: two}}\n\
         routes: [{{name: a, backend: first}}]\n{more}",
        first.url, second.url
    ))
    .await
}

#[tokio::test]
async fn a_failure_before_any_content_moves_on_with_a_rebuilt_request() {
    let second = Backend::saying("from the second").await;
    let role = event(chunk(json!({"role": "assistant", "content": ""}), None));
    let limited = vec![Step::Head(429, vec![("retry-after", "30".into())])];
    let error = event(json!({"error": {"message": "x"}}));
    for script in [
        replies(500, "{}"),
        limited,
        replies(401, "{}"),
        vec![event_stream(), role.clone(), Step::Drop],
        vec![event_stream(), role, error],
    ] {
        let first = Backend::playing(script).await;
        let gateway = pair(&first, "model: o3, api_key: first-key", &second, "").await;
        let reply = gateway.chat(with(ask_stream("hi"), json!({"max_tokens": 5}))).await;
        assert_eq!(
            (&*reply.content(), reply.header("x-pointsman-backend"), reply.header("retry-after")),
            ("from the second", "second", "")
        );
        assert_eq!(reply.body.matches("\"role\"").count(), 1);
        assert_has(first.last_call().body, &["o3", "max_completion_tokens"]);
        assert_lacks(format!("{:?}", second.last_call()), &["o3", "max_completion_tokens", "first-key"]);
    }
}

#[tokio::test]
async fn content_a_bad_request_or_a_time_out_is_not_retried() {
    let second = Backend::saying("second").await;
    for script in [vec![event_stream(), delta("a"), Step::Drop], replies(400, "{}"), vec![Step::Hang]] {
        let first = Backend::playing(script).await;
        assert_has(
            pair(&first, "timeouts: {first_byte: 500ms}", &second, "").await.chat(ask_stream("hi")).await.body,
            &["\"error\""],
        );
    }
    assert!(second.calls().is_empty());
    let first = Backend::playing(vec![Step::Hang]).await;
    let gateway =
        pair(&first, "timeouts: {first_byte: 200ms}", &second, "routing: {failover: {after_timeout: true}}").await;
    assert_eq!(gateway.chat(ask("hi")).await.content(), "second");
}

#[tokio::test]
async fn a_backend_that_cannot_take_a_request_is_skipped() {
    let first = Backend::saying("first").await;
    let second = Backend::saying("second").await;
    let gateway = pair(&first, "vision: false, context_window: 100, expose: true", &second, "").await;
    let image = json!({"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}, user("and?")]});
    for (request, cause) in [(image, "cannot read images"), (ask(&"word ".repeat(200)), "context window")] {
        assert_eq!(gateway.chat(&request).await.content(), "second");
        assert_has(gateway.chat(with(request, json!({"model": "backend/first"}))).await.error(400), &[cause]);
    }
    assert!(first.calls().is_empty());
}

#[tokio::test]
async fn a_route_can_replace_the_fallbacks_or_hand_over_to_another() {
    let first = Backend::playing(replies(503, "{}")).await;
    let second = Backend::saying("second").await;
    let gateway = pair(&first, "", &second, "routing: {default: a}").await;
    let config = gateway.project.read("routes.yaml");
    assert!(gateway.edit("routes.yaml", config.replace("backend: first}", "backend: first, fallback: []}")).await);
    gateway.chat(ask("hi")).await.error(503);
    assert!(
        gateway
            .edit(
                "routes.yaml",
                config
                    .replace("backend: first}", "backend: first, fallback: [], on_error: b}, {name: b, reply: Sorry.}")
            )
            .await
    );
    assert_eq!(gateway.chat(ask_stream("hi")).await.content(), "Sorry.");
    assert!(second.calls().is_empty());
}

#[tokio::test]
async fn replicas_share_requests_by_weight_and_load() {
    let light = Backend::saying("light").await;
    let heavy = Backend::saying("heavy").await;
    let config = |other: &Backend, weight| {
        format!(
            "backends: {{m: {{urls: ['{}', {{url: '{}', weight: {weight}}}]}}}}\nroutes: [{{name: a, backend: m}}]",
            light.url, other.url
        )
    };
    let gateway = Gateway::start(&config(&heavy, 3)).await;
    for _ in 0..600 {
        gateway.chat(ask("hi")).await.content();
    }
    assert!((90..210).contains(&light.calls().len()), "{}", light.calls().len());

    let stuck = Backend::playing(vec![event_stream(), delta("a"), Step::Hang]).await;
    assert!(gateway.edit("routes.yaml", config(&stuck, 1)).await);
    let mut open = Vec::new();
    for _ in 0..200 {
        open.push(gateway.chat_request(ask_stream("hi")).send().await.unwrap());
    }
    assert!(stuck.calls().len() < 50, "{}", stuck.calls().len());
}

#[tokio::test]
async fn a_failing_backend_is_set_aside_across_reloads_and_probed_back_in() {
    for status in [503, 500] {
        let is_up = Arc::new(AtomicBool::new(false));
        let seen = is_up.clone();
        let first =
            Backend::start(
                move |call| if seen.load(Ordering::SeqCst) { says(call, "first") } else { replies(status, "{}") },
            )
            .await;
        let second = Backend::saying("second").await;
        let gateway = pair(&first, "", &second, "").await;
        eventually("it is set aside", async || {
            gateway.chat(ask("hi")).await.content() == "second" && gateway.log().contains("keeps failing")
        })
        .await;
        let clients_calls = || first.calls().iter().filter(|call| call.last_text() == "hi").count();
        let before = clients_calls();
        assert!(gateway.reload_after(|| gateway.signal("HUP")).await);
        for _ in 0..20 {
            assert_eq!(gateway.chat(ask("hi")).await.content(), "second");
        }
        assert_eq!(clients_calls(), before);
        is_up.store(true, Ordering::SeqCst);
        eventually("it is back", async || gateway.chat(ask("hi")).await.content() == "first").await;
    }
}

#[tokio::test]
async fn one_clients_bad_requests_do_not_cost_others_their_backend() {
    let first =
        Backend::start(|call| if call.last_text() == "poison" { replies(500, "{}") } else { says(call, "first") })
            .await;
    let second = Backend::saying("second").await;
    let gateway = pair(&first, "", &second, "").await;
    for _ in 0..30 {
        gateway.chat(ask("poison")).await;
    }
    assert_eq!(gateway.chat(ask("hi")).await.content(), "first");
}

#[tokio::test]
async fn retry_after_is_obeyed_and_is_no_outage() {
    let first = Backend::start(|call| match call.last_text().parse::<u32>() {
        Ok(pause) => vec![Step::Head(429, vec![("retry-after-ms", pause.to_string())])],
        Err(_) => says(call, "first"),
    })
    .await;
    let second = Backend::saying("second").await;
    let gateway = pair(&first, "", &second, "").await;
    for _ in 0..5 {
        assert_eq!(gateway.chat(ask("1")).await.content(), "second");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    assert_eq!(gateway.chat(ask("hi")).await.content(), "first");
    gateway.chat(ask("200000")).await;
    assert_eq!((gateway.chat(ask("hi")).await.content(), first.calls().len()), ("second".into(), 7));
}

#[tokio::test]
async fn when_every_backend_fails_attempts_stay_within_the_budget() {
    let first = Backend::playing(replies(503, "{}")).await;
    let second = Backend::playing(replies(500, "{}")).await;
    let gateway = pair(&first, "", &second, "routing: {failover: {retry_ratio: 0.1, retry_reserve: 5}}").await;
    for _ in 0..300 {
        assert!(gateway.chat(ask("hi")).await.status >= 500);
    }
    assert!((305..=335).contains(&(first.calls().len() + second.calls().len())));
}
