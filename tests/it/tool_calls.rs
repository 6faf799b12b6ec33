//! How a scripted model's calls are checked and run.

use crate::support::*;

/// The route `a` has the tools `find`, `orders` and `ping`, on a service that echoes what it gets.
pub struct Rig {
    pub gateway: Gateway,
    pub model: Backend,
    pub service: Backend,
}

pub fn echo(call: &Call) -> Script {
    replies(200, format!("{}{}", call.target, call.body))
}

impl Rig {
    pub async fn new(route: &str, model: impl Fn(&Call) -> Script + Send + Sync + 'static) -> Self {
        Self::with_service(route, model, echo).await
    }

    pub async fn with_service(
        route: &str,
        model: impl Fn(&Call) -> Script + Send + Sync + 'static,
        service: impl Fn(&Call) -> Script + Send + Sync + 'static,
    ) -> Self {
        let model = Backend::start(model).await;
        let service = Backend::start(service).await;
        let config = format!(
            "backends: {{m: {{url: '{0}'}}, plain: {{url: '{0}', tool_calling: json}}}}
prompts: {{writer: Write it.}}
tools:
  find:
    parameters: {{type: object, properties: {{q: {{type: string}}, limit: {{type: integer}}}}, required: [q]}}
    http: {{url: '{1}/find', headers: {{authorization: Bearer tool-secret}}}}
    timeout: 8s
  orders:
    parameters: {{type: object, properties: {{customer: {{type: string}}, id: {{type: string}}, tags: {{type: array}}}}, required: [customer]}}
    http: {{url: '{1}/customers/{{customer}}/orders/{{id}}', method: GET}}
    bind: {{customer: request.headers.x-user-id}}
  ping: {{http: {{url: '{1}/ping'}}, timeout: 500ms}}
routing: {{default: a}}
routes:
- {{name: sorry, reply: Sorry.}}
- {{name: again, backend: m, tools: [ping], params: {{seed: 1}}}}
- {{name: a, {2}{route}}}",
            model.url,
            service.origin,
            if route.contains("tools: [") { "" } else { "backend: m, tools: [find, orders, ping], " },
        );
        Self { gateway: Gateway::start(&config).await, model, service }
    }
}

#[tokio::test]
async fn calls_run_side_by_side_and_their_results_keep_their_order() {
    let gate = Gate::closed();
    let service = move |call: &Call| {
        if call.body.contains("second") {
            gate.open();
        }
        [vec![Step::Wait(gate.clone())], echo(call)].concat()
    };
    let calls = vec![
        ("find", json!({"q": "first", "limit": null, "admin": true})),
        ("find", json!({"q": "second"})),
        ("ping", json!("junk {")),
    ];
    let rig = Rig::with_service("", calls_then_reports(calls), service).await;
    let reply = rig.gateway.chat(ask("hi")).await;
    assert_eq!(reply.content(), r#"/find{"q":"first"}|/find{"q":"second"}|/ping{}"#);
    assert_eq!(reply.json()["usage"]["total_tokens"], 20);
    assert_lacks(reply.body, &["tool_calls"]);
}

#[tokio::test]
async fn streamed_calls_are_assembled_whole_and_the_answer_streams() {
    let part = |call: Value| event(chunk(json!({"tool_calls": [call]}), None));
    let opening = |index: u8, id: &str| {
        part(json!({"index": index, "id": id, "function": {"name": "find", "arguments": "{\"q\":"}}))
    };
    let rest = |mut call: Value, text: &str| {
        call["function"] = json!({"arguments": format!("\"{text}\"}}")});
        part(call)
    };
    let at = |index: u8| json!({"index": index});
    for parts in [
        [opening(0, "x"), rest(at(0), "a"), opening(0, "y"), rest(at(0), "b")],
        [opening(0, "x"), opening(1, "y"), rest(at(0), "a"), rest(at(1), "b")],
        [
            opening(0, "x"),
            opening(0, "y"),
            rest(json!({"index": 0, "id": "x"}), "a"),
            rest(json!({"index": 0, "id": "y"}), "b"),
        ],
    ] {
        let gate = Gate::closed();
        let answer = vec![event_stream(), delta("Found "), Step::Wait(gate.clone()), delta("both."), finish()];
        let choice = [&[event_stream()][..], &parts, &[finish()]].concat();
        let rig =
            Rig::new("", move |call| if call.tool_results().is_empty() { choice.clone() } else { answer.clone() })
                .await;
        let mut response = rig.gateway.chat_request(ask_stream("hi")).send().await.unwrap();
        while !String::from_utf8_lossy(&response.chunk().await.unwrap().unwrap()).contains("Found ") {}
        gate.open();
        assert_has(response.text().await.unwrap(), &["both.", "[DONE]"]);
        assert_eq!(rig.model.last_call().tool_results(), [r#"/find{"q":"a"}"#, r#"/find{"q":"b"}"#]);
    }
}

#[tokio::test]
async fn invalid_arguments_get_one_repair_and_nothing_runs_before_it() {
    for (second_try, runs) in [(json!({"q": "x"}), 2), (json!({"q": [2]}), 1)] {
        let rig = Rig::new("", move |call| match call.tool_results().len() {
            0 => calls_tools(call, &[("ping", json!({})), ("find", json!({"limit": "many"}))]),
            2 => calls_tools(call, &[("ping", json!({})), ("find", second_try.clone())]),
            _ => says(call, "done"),
        })
        .await;
        assert_eq!(rig.gateway.chat(ask("hi")).await.content(), "done");
        assert_has(&rig.model.calls()[1].tool_results()[1], &["\"q\" is a required property", "/limit"]);
        assert_eq!((rig.service.calls().len(), rig.model.calls().len()), (runs, 3));
    }
}

#[tokio::test]
async fn bound_arguments_come_from_the_request_and_others_cannot_leave_the_path() {
    let rig = Rig::new("", |call| match call.tool_results().pop() {
        Some(result) => says(call, &result),
        None => {
            calls_tools(call, &[("orders", json!({"customer": "42", "id": call.last_text(), "tags": ["a&b", "c"]}))])
        }
    })
    .await;
    let order = async |id: &str| Reply::to(rig.gateway.chat_request(ask(id)).header("x-user-id", "7")).await.content();
    assert_eq!(
        order("a/b?c#d@e %2e{id}").await,
        "/customers/7/orders/a%2Fb%3Fc%23d%40e%20%252e%7Bid%7D?tags=a%26b&tags=c"
    );
    assert_lacks(&rig.model.calls()[0].json()["tools"], &["customer"]);
    for id in ["..", "../../42/orders", ""] {
        assert_has(order(id).await, &["not usable in a path"]);
    }
    assert_has(rig.gateway.chat(ask("1")).await.content(), &["does not supply its `customer`"]);
    assert_eq!(rig.service.calls().len(), 1);
}

#[tokio::test]
async fn a_tools_failure_is_shown_to_the_model() {
    let elsewhere = Backend::saying("x").await;
    let flood = [vec![head(200, "text/plain")], vec![send(vec![b'x'; 1 << 20]); 100]].concat();
    let cases = [
        ("ping", vec![Step::Hang], "did not answer within 500ms", "timeout"),
        ("find", flood, "larger than the limit", "too_large"),
        ("find", replies(500, "no disk for tool-secret"), "500 Internal Server Error. no disk for [hidden]", "error"),
        ("find", vec![Step::Head(307, vec![("location", elsewhere.url.clone())])], "another host", "error"),
    ];
    for (tool, script, told, outcome) in cases {
        let rig =
            Rig::with_service("", calls_then_reports(vec![(tool, json!({"q": "x"}))]), move |_| script.clone()).await;
        assert_has(rig.gateway.chat(ask("hi")).await.content(), &[told]);
        assert_eq!(rig.gateway.metric("tool_calls_total", &[outcome]).await, 1.0);
    }
    assert!(elsewhere.calls().is_empty());
}

#[tokio::test]
async fn rounds_and_calls_are_limited() {
    let model = |call: &Call| match call.json()["tools"].is_array() {
        true => calls_tools(call, &vec![("find", json!({"q": "x"})); 20]),
        false => says(call, "enough"),
    };
    let rig = Rig::new("max_rounds: 2", model).await;
    assert_eq!(rig.gateway.chat(ask("hi")).await.content(), "enough");
    assert_eq!((rig.model.calls().len(), rig.service.calls().len()), (3, 32));
}

#[tokio::test]
async fn once_a_tool_has_run_nothing_runs_it_again() {
    let model = |call: &Call| match call.json() {
        body if body["seed"] == 1 => says(call, &format!("tools: {}", body["tools"])),
        _ if call.tool_results().is_empty() => calls_tools(call, &[("ping", json!({}))]),
        _ => replies(500, "{}"),
    };
    let rig = Rig::new("", model).await;
    for request in [ask("hi"), ask_stream("hi")] {
        let reply = rig.gateway.chat(request).await;
        assert_eq!((reply.status, reply.header("x-should-retry")), (500, "false"));
    }
    let rig = Rig::new("on_error: again", model).await;
    let reply = rig.gateway.chat(ask("hi")).await;
    assert_eq!(
        (&*reply.content(), reply.header("x-pointsman-on-error"), rig.service.calls().len()),
        ("tools: null", "again", 1)
    );
}

#[tokio::test]
async fn comments_keep_a_stream_alive_during_tool_work() {
    let gate = Gate::closed();
    let held = gate.clone();
    let service = move |call: &Call| [vec![Step::Wait(held.clone())], echo(call)].concat();
    let rig = Rig::with_service("", calls_then_reports(vec![("find", json!({"q": "x"}))]), service).await;
    let mut response = rig.gateway.chat_request(ask_stream("hi")).send().await.unwrap();
    assert!(response.chunk().await.unwrap().unwrap().starts_with(b":"));
    gate.open();
    assert_has(response.text().await.unwrap(), &["[DONE]"]);
}
