//! What each answer of a backend means: whose fault it is, whether to go elsewhere, and whether it is an outage.

use crate::support::*;

pub async fn pair(first: &Backend, settings: &str, second: &Backend) -> Gateway {
    Gateway::start(&format!(
        "backends: {{first: {{url: '{}', fallback: [second], {settings}}}, second: {{url: '{}'}}}}\nroutes: [{{name: a, backend: first}}]",
        first.url, second.url
    ))
    .await
}

pub fn error(message: &str, more: Value) -> Value {
    json!({"error": with(json!({"message": message}), more)})
}

#[tokio::test]
async fn a_backend_that_cannot_serve_anyone_is_passed_over_and_set_aside() {
    let second = Backend::saying("second").await;
    let answers = [
        (402, error("Insufficient Balance", json!({}))),
        (404, error("model 'x' not found", json!({}))),
        (408, error("Request timed out", json!({}))),
        (529, error("Overloaded", json!({"type": "overloaded_error"}))),
        (429, error("You exceeded your current quota", json!({"code": "insufficient_quota"}))),
        (400, error("Your credit balance is too low to access the Anthropic API.", json!({}))),
        (400, error("You have reached your specified API usage limits.", json!({"type": "invalid_request_error"}))),
        (400, error("Your account is on hold.", json!({"details": {"error_code": "organization_on_hold"}}))),
        (400, error("Organization has blocked API access", json!({"code": "blocked_api_access"}))),
        (400, error("User location is not supported for the API use.", json!({"status": "FAILED_PRECONDITION"}))),
        (400, error("The supported API model names are deepseek-v4-pro, but you passed x.", json!({}))),
        (400, json!({"code": "Client specified an invalid argument", "error": "Model not found: x"})),
        (400, json!([error("API key not valid. Please pass a valid API key.", json!({}))])),
    ];
    for (status, body) in answers {
        let first = Backend::playing(replies(status, &body)).await;
        let gateway = pair(&first, "model: x", &second).await;
        eventually("it is set aside", async || {
            assert_eq!(gateway.chat(ask("hi")).await.content(), "second", "{body}");
            gateway.metric("backend_replicas_up", &["first"]).await == 0.0
        })
        .await;
    }
}

#[tokio::test]
async fn a_flagged_message_costs_only_its_sender() {
    let flagged = error(
        "Your input was flagged",
        json!({"code": 403, "metadata": {"reasons": ["violence"], "flagged_input": "bad"}}),
    );
    let first = Backend::start(
        move |call| if call.last_text() == "bad" { replies(403, &flagged) } else { says(call, "first") },
    )
    .await;
    let second = Backend::saying("second").await;
    let gateway = pair(&first, "", &second).await;
    for _ in 0..5 {
        let reply = gateway.chat(ask("bad")).await;
        assert_eq!((reply.status, &reply.json()["error"]["message"]), (403, &json!("Your input was flagged")));
    }
    assert_eq!((gateway.chat(ask("hi")).await.content(), second.call_count()), ("first".into(), 0));
}

#[tokio::test]
async fn a_model_name_that_a_client_made_up_is_no_outage() {
    let first =
        Backend::start(|call| if call.json()["model"] == "auto" { says(call, "first") } else { replies(404, "{}") })
            .await;
    let second = Backend::saying("second").await;
    let gateway = pair(&first, "", &second).await;
    for _ in 0..10 {
        gateway.chat(with(ask("hi"), json!({"model": "nonsense"}))).await;
    }
    assert_eq!(gateway.chat(ask("hi")).await.content(), "first");
}
