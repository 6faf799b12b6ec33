//! `POST /v1/responses/compact`.

use crate::support::*;

fn history() -> Value {
    json!({"model": "auto", "tools": [{"type": "function", "name": "read", "parameters": {"type": "object"}}], "input": [
        {"role": "developer", "content": "Be brief."},
        user("fix the traceback"),
        {"type": "function_call", "call_id": "c1", "name": "read", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": "a long file"},
    ]})
}

async fn compact(gateway: &Gateway, body: Value) -> Reply {
    Reply::to(gateway.post("/v1/responses/compact", with(json!({"model": "auto"}), body))).await
}

#[tokio::test]
async fn the_routed_model_writes_a_summary_that_later_turns_and_guards_can_read() {
    let coder = Backend::start(|call| match () {
        () if call.body.contains("ramble") => {
            replies(200, completion(json!({"content": "Half"})).to_string().replace("\"stop\"", "\"length\""))
        }
        () if call.body.contains("wallet") => says(call, "The card is 4111 1111 1111 1111."),
        () => says(call, "The bug is in line 3."),
    })
    .await;
    let gateway = Gateway::start(&format!(
        "backends: {{coder: {{url: '{}', model: m, price: {{input: 1000, output: 1000}}}}}}
routing: {{default: chat}}
routes:
  - {{name: private, guard: true, when: {{contains: card}}, reply: No cards.}}
  - {{name: code, when: {{keywords: [traceback]}}, backend: coder}}
  - {{name: chat, reply: Hello.}}",
        coder.url
    ))
    .await;
    let reply = compact(&gateway, history()).await;
    let output = reply.json()["output"].clone();
    assert_eq!(
        json!([reply.json()["object"], reply.json()["usage"]["total_tokens"]]),
        json!(["response.compaction", 10])
    );
    assert_eq!(
        json!([output[0]["role"], output[1]["role"], output[2]["type"]]),
        json!(["developer", "user", "compaction"])
    );
    assert_has(coder.last_call().body, &["a long file", "Write the summary"]);
    assert_eq!(gateway.line_of(&reply).await["route"], "code");
    assert_eq!(gateway.metric("cost_total", &[]).await, 0.01);

    assert_eq!(gateway.respond(json!({"input": output})).await.header("x-pointsman-route"), "code");
    assert_has(coder.last_call().body, &["Be brief.", "fix the traceback", "The bug is in line 3."]);
    assert_lacks(coder.last_call().body, &["a long file"]);
    assert_eq!(compact(&gateway, json!({"input": output})).await.json()["output"].as_array().unwrap().len(), 3);

    let earlier = gateway.respond(json!({"input": "a traceback about my wallet"})).await.id();
    assert_has(compact(&gateway, json!({"previous_response_id": earlier})).await.error(403), &["No cards."]);
    let hidden = compact(&gateway, json!({"input": "a traceback about my wallet"})).await.json()["output"].clone();
    assert_eq!(gateway.respond(json!({"input": hidden})).await.header("x-pointsman-route"), "private");
    assert_has(compact(&gateway, json!({"input": "ramble on this traceback"})).await.error(502), &["whole summary"]);
    assert_has(compact(&gateway, json!({"input": "hello"})).await.error(400), &["no model"]);
    assert_has(compact(&gateway, with(history(), json!({"model": null}))).await.error(400), &["Name a `model`"]);
}

#[tokio::test]
async fn it_is_relayed_only_where_every_later_turn_reaches_the_same_provider() {
    let own = json!({"object": "response.compaction", "output": [{"type": "compaction", "encrypted_content": "gAAAA"}],
                     "usage": {"input_tokens": 50, "output_tokens": 5}});
    let relayed = own.clone();
    let provider = Backend::start(move |call| match (call.target.ends_with("/compact"), call.json()["model"] == "plain") {
        (true, false) => replies(200, &relayed),
        (true, true) => replies(404, "{}"),
        _ => {
            let message = json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Summary."}]});
            replies(200, json!({"id": "r", "status": "completed", "output": [message]}))
        }
    })
    .await;
    let gateway = Gateway::start(&format!(
        "backends: {{main: {{url: '{}', api: responses}}, other: {{url: 'http://127.0.0.1:1', model: m}}}}
models: {{big: {{backend: main}}, plain: {{backend: main}}}}
routing: {{default: a}}
routes: [{{name: a, backend: main}}, {{name: b, when: {{keywords: [poem]}}, backend: other}}]",
        provider.url
    ))
    .await;
    let named = with(history(), json!({"model": "big"}));
    let reply = compact(&gateway, named.clone()).await;
    assert_eq!((reply.json(), provider.last_call().json()), (own, named));
    assert_eq!(gateway.line_of(&reply).await["prompt_tokens"], 50);
    for model in ["plain", "auto"] {
        let output = compact(&gateway, with(history(), json!({"model": model}))).await.json()["output"].clone();
        gateway.respond(json!({"model": model, "input": output, "store": false})).await.id();
        assert_has(provider.last_call().body, &["Summary."]);
        assert_lacks(provider.last_call().body, &["compaction", "msg_pm"]);
    }
}
