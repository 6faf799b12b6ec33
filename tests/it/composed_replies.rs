//! A tool or knowledge route keeps what a plain route keeps, or refuses it by name.

use crate::{support::*, tool_calls::Rig};

const ROUTES: [&str; 3] = ["route/tools", "route/gated", "route/ungated"];

/// A thinking model that first calls a tool, if it has one. Like Gemini, it wants its signature back.
fn thinker(finish_reason: &'static str) -> impl Fn(&Call) -> Script {
    move |call| {
        let signature = json!({"google": {"thought_signature": "c2lnbmVk"}});
        let request = call.json();
        let (message, reason) = if request["tools"].is_array() && call.tool_results().is_empty() {
            let function = json!({"name": "ping", "arguments": "{}"});
            let own =
                json!({"index": 0, "id": "c", "type": "function", "function": function, "extra_content": signature});
            (json!({"role": "assistant", "tool_calls": [own]}), "tool_calls")
        } else if !call.tool_results().is_empty()
            && request["messages"][1]["tool_calls"][0]["extra_content"] != signature
        {
            return replies(400, json!({"error": {"message": "Function call is missing a thought_signature."}}));
        } else {
            (
                json!({"role": "assistant", "reasoning_content": "Hmm.", "content": "They need long walks"}),
                finish_reason,
            )
        };
        let details = json!({"prompt_tokens_details": {"cached_tokens": 4}, "completion_tokens_details": {"reasoning_tokens": 2}});
        let mut reply = if call.streams() { chunk(message, Some(reason)) } else { completion(message) };
        reply["usage"] = with(usage(), details);
        reply["choices"][0]["finish_reason"] = reason.into();
        if call.streams() { vec![event_stream(), event(reply), event("[DONE]")] } else { replies(200, reply) }
    }
}

async fn serve(finish_reason: &'static str) -> (Gateway, Backend, Backend) {
    let model = Backend::start(thinker(finish_reason)).await;
    let service = Backend::saying("pong").await;
    let project = Project::new(&format!(
        "backends: {{m: {{url: '{}'}}}}
tools: {{ping: {{http: {{url: '{}'}}}}}}
knowledge: {{all: {{paths: pets.md}}}}
routing: {{default: plain}}
routes:
- {{name: plain, backend: m}}
- {{name: tools, backend: m, tools: [ping]}}
- {{name: gated, backend: m, knowledge: {{source: all, long_context: m}}}}
- {{name: ungated, backend: m, knowledge: {{source: all}}}}",
        model.url, service.origin
    ));
    project.write("pets.md", "Dogs need walks.");
    (project.serve().await, model, service)
}

fn asking(route: &str, streams: bool) -> Value {
    let options = streams.then(|| json!({"include_usage": true}));
    with(ask("What do dogs need?"), json!({"model": route, "stream": streams, "stream_options": options}))
}

#[tokio::test]
async fn reasoning_signatures_usage_details_and_finish_reasons_are_kept() {
    for reason in ["stop", "length", "content_filter"] {
        let (gateway, _model, _service) = serve(reason).await;
        for (route, streams) in ROUTES.into_iter().flat_map(|route| [(route, false), (route, true)]) {
            let reply = gateway.chat(asking(route, streams)).await;
            let calls = 1 + usize::from(route == ROUTES[0]);
            assert_eq!(reply.content(), "They need long walks");
            let kept = [
                r#""reasoning_content":"Hmm.""#.into(),
                format!(r#""finish_reason":"{reason}""#),
                format!(r#""cached_tokens":{}"#, 4 * calls),
                format!(r#""reasoning_tokens":{}"#, 2 * calls),
            ];
            assert_has(&reply.body, &kept.each_ref().map(String::as_str));
        }
    }
}

#[tokio::test]
async fn a_reply_that_ends_in_an_error_is_not_passed_off_as_finished() {
    for (route, streams) in ROUTES.into_iter().flat_map(|route| [(route, false), (route, true)]) {
        let (gateway, _model, _service) = serve("error").await;
        let reply = gateway.chat(asking(route, streams)).await;
        let last = if reply.status == 200 { reply.events().pop().unwrap() } else { reply.json() };
        assert!(last["error"]["message"].is_string() && (streams || reply.status == 502), "{reply:?}");
        assert_lacks(&reply.body, &[r#""finish_reason":"stop""#]);
    }
}

#[tokio::test]
async fn what_one_composed_text_cannot_hold_is_refused_by_name() {
    let (gateway, model, _service) = serve("stop").await;
    for (field, value) in [("n", json!(2)), ("logprobs", json!(true)), ("audio", json!({"voice": "alloy"}))] {
        for (route, streams) in ROUTES.into_iter().flat_map(|route| [(route, false), (route, true)]) {
            let reply = gateway.chat(with(asking(route, streams), json!({field: value}))).await;
            assert_has(reply.error(400), &[&format!("`{field}`")]);
            assert_eq!(reply.json()["error"]["param"], field);
        }
    }
    assert_eq!(model.call_count(), 0);
    for (route, fields) in [("route/plain", json!({"n": 2})), (ROUTES[0], json!({"n": 1, "logprobs": false}))] {
        assert_eq!(gateway.chat(with(asking(route, false), fields)).await.content(), "They need long walks");
    }
}

#[tokio::test]
async fn an_argument_is_converted_only_if_nothing_is_lost() {
    for (given, sent) in [
        (json!({"q": "a", "limit": "5"}), Some(json!({"q": "a", "limit": 5}))),
        (json!({"q": 7, "limit": "5.0"}), Some(json!({"q": "7", "limit": 5}))),
        (json!({"q": "007"}), Some(json!({"q": "007"}))),
        (json!({"q": "a", "limit": "5.5"}), None),
        (json!({"q": "a", "limit": "007"}), None),
        (json!({"q": "a", "limit": "123456789012345678901234567890"}), None),
    ] {
        let rig = Rig::new("", calls_then_reports(vec![("find", given)])).await;
        rig.gateway.chat(ask("hi")).await.content();
        assert_eq!(rig.service.calls().first().map(Call::json), sent);
        assert_eq!(rig.model.call_count(), 2);
    }
}
