//! An error means the same in a status, in a body and in a stream.

use std::time::{Duration, SystemTime};

use crate::{
    outcomes::{error, pair},
    protocols::send_to,
    support::*,
};

const PRICED: &str = "api: responses, model: m, price: {input: 1, output: 1}";

fn failed_response(code: &str) -> Script {
    let begun = json!({"id": "resp_1", "status": "in_progress", "output": []});
    let failed = with(begun.clone(), json!({"status": "failed", "error": {"code": code, "message": "No."}}));
    let events = [("response.created", begun), ("response.failed", failed)];
    let events = events.map(|(kind, response)| event(json!({"type": kind, "response": response})));
    [event_stream()].into_iter().chain(events).collect()
}

#[tokio::test]
async fn an_error_after_a_200_is_what_its_status_would_be_and_costs_nothing() {
    let second = Backend::saying("second").await;
    let quota = json!({"type": "error", "error": {"type": "insufficient_quota", "code": "insufficient_quota", "message": "No."}});
    for (script, status, outcome, moves_on) in [
        (vec![event_stream(), event(quota)], 429, "no_credit", true),
        (failed_response("insufficient_quota"), 429, "no_credit", true),
        (failed_response("rate_limit_exceeded"), 429, "rate_limited", true),
        (failed_response("invalid_prompt"), 400, "rejected", false),
        (failed_response("context_length_exceeded"), 400, "rejected", false),
    ] {
        let first = Backend::playing(script).await;
        let alone = Gateway::before(&first, PRICED).await;
        let reply = alone.respond(json!({"input": "hi", "stream": true})).await;
        assert_eq!((reply.status, first.call_count()), (status, 1), "{reply:?}");
        assert_eq!(reply.json()["error"]["code"] == "insufficient_quota", outcome == "no_credit");
        assert_eq!(alone.metric("upstream_attempts_total", &[outcome]).await, 1.0);
        assert_eq!(alone.metric("tokens_total", &[]).await, 0.0);

        let reply = pair(&first, PRICED, &second).await.chat(ask_stream("hi")).await;
        assert_eq!(reply.status, if moves_on { 200 } else { status }, "{reply:?}");
    }
}

#[tokio::test]
async fn a_pause_is_as_long_as_the_provider_asks_in_any_form() {
    let retry_info = json!([{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "40s"}]);
    let gemini = replies(429, error("Quota exceeded", json!({"status": "RESOURCE_EXHAUSTED", "details": retry_info})));
    let reply = Gateway::before(&Backend::playing(gemini.clone()).await, "").await.chat(ask("hi")).await;
    assert_eq!((reply.status, reply.header("retry-after")), (429, "40"));

    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(200));
    let second = Backend::saying("second").await;
    for script in [gemini, vec![Step::Head(429, vec![("retry-after", date)])]] {
        let first = Backend::playing(script).await;
        let gateway = pair(&first, "", &second).await;
        gateway.chat(ask("hi")).await.content();
        // Longer than the pause after a 429 that names none.
        tokio::time::sleep(Duration::from_millis(1200)).await;
        gateway.chat(ask("hi")).await.content();
        assert_eq!(first.call_count(), 1);
    }
}

#[tokio::test]
async fn a_monthly_cap_is_no_rate_limit() {
    let details = json!({"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}});
    let backend =
        Backend::playing(replies(429, error("Your organization has crossed its monthly cap.", details))).await;
    let gateway = Gateway::before(&backend, "api: messages").await;
    assert_eq!(gateway.chat(ask("hi")).await.header("retry-after"), "");
    assert_eq!(gateway.metric("upstream_attempts_total", &["no_credit"]).await, 1.0);
}

#[tokio::test]
async fn an_overflow_is_known_in_each_servers_words() {
    let said = |message: &str| error(message, json!({}));
    for body in [
        json!({"error": "The number of tokens to keep from the initial prompt is greater than the context length."}),
        json!({"error": "Trying to keep the first 9000 tokens when context the overflows. However, the model is loaded with context length of only 4096 tokens"}),
        said(
            "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4097. Given: 9000 `inputs` tokens and 1 `max_new_tokens`",
        ),
        json!({"object": "error", "message": "The input (9000 tokens) is longer than the model's context length (4096 tokens)."}),
        error("Provider returned error", json!({"metadata": {"error_type": "context_length_exceeded"}})),
    ] {
        let backend = Backend::playing(replies(400, &body)).await;
        let gateway = Gateway::before(&backend, "").await;
        assert_eq!(gateway.chat(ask("hi")).await.json()["error"]["code"], "context_length_exceeded", "{body}");
        assert_has(
            send_to(&gateway, "messages", with(ask("hi"), json!({"max_tokens": 9}))).await.body,
            &["prompt is too long"],
        );
    }
}

#[tokio::test]
async fn a_limit_on_output_that_leaves_the_prompt_no_room_is_lowered() {
    let refusals: [fn(u64) -> String; 4] = [
        |limit| {
            format!(
                "This model's maximum context length is 32768 tokens. However, you requested {} tokens (3000 in the messages, {limit} in the completion).",
                limit + 3000
            )
        },
        |limit| {
            format!(
                "'max_tokens' or 'max_completion_tokens' is too large: {limit}. This model's maximum context length is 32768 tokens and your request has 3000 input tokens ({limit} > 32768 - 3000)."
            )
        },
        |limit| {
            format!(
                "input length and `max_tokens` exceed context limit: 3000 + {limit} > 32768, decrease input length or `max_tokens` and try again"
            )
        },
        |limit| {
            format!(
                "Unable to submit request because it has a maxOutputTokens value of {limit} but the supported range is from 1 (inclusive) to 29769 (exclusive)."
            )
        },
    ];
    for refusal in refusals {
        let backend = Backend::start(move |call| match call.json()["max_tokens"].as_u64() {
            Some(limit) if limit + 3000 > 32768 => replies(400, error(&refusal(limit), json!({}))),
            _ => says(call, "ok"),
        })
        .await;
        let gateway = Gateway::before(&backend, "model: m").await;
        for api in ["chat", "messages"] {
            let reply = send_to(&gateway, api, with(ask("hi"), json!({"max_tokens": 32000}))).await;
            assert_eq!((reply.status, reply.header("x-pointsman-dropped")), (200, "max_tokens"), "{reply:?}");
            assert!(backend.last_call().json()["max_tokens"].as_u64() > Some(29000), "{}", refusal(0));
        }
    }
}

#[tokio::test]
async fn a_refusal_inside_a_stream_teaches_as_one_with_a_status_does() {
    let backend = Backend::start(|call| match call.json()["seed"].is_null() {
        true => says(call, "ok"),
        false => vec![
            event_stream(),
            event(error("Unsupported parameter: 'seed'", json!({"type": "invalid_request_error"}))),
        ],
    })
    .await;
    let gateway = Gateway::before(&backend, "model: m").await;
    for calls in [2, 3] {
        let reply = gateway.chat(with(ask_stream("hi"), json!({"seed": 1}))).await;
        assert_eq!(
            (&*reply.content(), reply.header("x-pointsman-dropped"), backend.call_count()),
            ("ok", "seed", calls)
        );
    }
}
