//! What providers' replies and stop reasons mean, and what particular providers are sent.

use crate::{protocols::send_to, support::*};

const GEMINI: &str = "provider: gemini, model: gemini-3-pro, retries: 0";

async fn heard(settings: &str, script: Script, request: Value) -> Reply {
    let backend = Backend::playing(script).await;
    Gateway::before(&backend, settings).await.chat(request).await
}

fn gemini_says(part: Value, reason: &str) -> Script {
    replies(200, json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": reason}]}))
}

#[tokio::test]
async fn a_reply_that_failed_or_was_cut_short_is_no_normal_stop() {
    let unenforced = json!({"type": "message", "role": "assistant", "content": [{"type": "text", "text": "{"}],
        "stop_reason": "schema_enforcement_failed", "usage": {"input_tokens": 1, "output_tokens": 1}});
    let reply = heard("api: messages, retries: 0", replies(200, unenforced), ask("hi")).await;
    assert_has(reply.error(502), &["schema_enforcement_failed"]);

    let reply = heard(GEMINI, gemini_says(json!({"text": "So far"}), "CONTINUATION"), ask("hi")).await;
    assert_eq!(reply.json()["choices"][0]["finish_reason"], "length");

    let last = with(chunk(json!({}), Some("stop")), json!({"x_groq": {"error": "over_capacity"}}));
    let reply =
        heard("provider: groq", vec![event_stream(), delta("So far"), event(last), event("[DONE]")], ask_stream("hi"))
            .await;
    assert_has(&reply.events().pop().unwrap()["error"], &["over_capacity"]);
}

#[tokio::test]
async fn a_picture_in_geminis_reply_is_named() {
    let picture = json!({"inlineData": {"mimeType": "image/png", "data": "AAAA"}});
    assert_has(heard(GEMINI, gemini_says(picture, "STOP"), ask("draw")).await.content(), &["a picture"]);
}

#[tokio::test]
async fn openrouter_gets_cache_marks_for_claude_alone() {
    let marked = json!([{"type": "text", "text": "Long.", "cache_control": {"type": "ephemeral"}}]);
    let request = json!({"max_tokens": 9, "system": marked, "messages": [{"role": "user", "content": marked}]});
    let backend = Backend::saying("ok").await;
    for (model, marks) in [("anthropic/claude-sonnet-5", 2), ("qwen/qwen3", 0)] {
        let gateway = Gateway::before(&backend, &format!("provider: openrouter, model: {model}")).await;
        assert_eq!(send_to(&gateway, "messages", &request).await.status, 200);
        assert_eq!(backend.last_call().body.matches("cache_control").count(), marks);
    }
}

#[tokio::test]
async fn ollama_is_told_not_to_think() {
    let backend = Backend::saying("ok").await;
    let gateway = Gateway::before(&backend, "provider: ollama, model: qwen3").await;
    send_to(&gateway, "messages", with(ask("hi"), json!({"max_tokens": 9, "thinking": {"type": "disabled"}}))).await;
    assert_eq!(backend.last_call().json()["reasoning_effort"], "none");
}

/// Such a server is often given a hosted model's name, for the sake of a client that knows no other.
#[tokio::test]
async fn a_self_hosted_model_is_not_taken_for_the_one_whose_name_it_bears() {
    let backend = Backend::saying("ok").await;
    let request = with(ask("hi"), json!({"temperature": 0.5, "stop": ["END"]}));
    for settings in ["provider: llama.cpp, model: gpt-5.5", "flavor: vllm, model: claude-opus-5"] {
        assert_eq!(Gateway::before(&backend, settings).await.chat(request.clone()).await.content(), "ok");
        let sent = backend.last_call().json();
        assert_eq!((&sent["temperature"], &sent["stop"]), (&request["temperature"], &request["stop"]), "{settings}");
    }
}

/// Work that grew with the square of their number would outlast the client's patience many times over.
#[tokio::test]
async fn very_many_pieces_of_reasoning_details_are_relayed() {
    const PIECES: usize = 400_000;
    let piece = json!({"choices": [{"delta": {"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "so on "}]}}]});
    let script = vec![event_stream(), send(format!("data: {piece}\n\n").repeat(PIECES)), finish(), event("[DONE]")];
    let request = with(ask_stream("hi"), json!({"tools": [{"type": "function", "function": {"name": "f"}}]}));
    let reply = tokio::time::timeout(PATIENCE, heard("provider: openrouter", script, request)).await.unwrap();
    assert_eq!(reply.body.matches("so on").count(), PIECES);
}
