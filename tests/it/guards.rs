//! Guards that keep their conversation, and rules that read all of it.

use crate::support::*;

fn config(guard: &str) -> String {
    format!(
        "backends: {{local: {{url: 'http://127.0.0.1:1'}}, cloud: {{url: 'http://127.0.0.1:1', expose: true}}}}\n\
         routing: {{default: chat}}\nroutes:\n- {{name: chat, backend: cloud}}\n\
         - {{name: legal, guard: true, when: {{keywords: lawsuit}}, backend: cloud}}\n\
         - {{name: blocked, guard: true, when: {{keywords: bomb}}, reply: No.}}\n\
         - {{name: private, guard: true, backend: local, {guard}}}"
    )
}

#[tokio::test]
async fn a_sticky_guard_keeps_the_rest_of_its_conversation() {
    let utterances =
        "utterances: [summarise this medical record, what does my blood test show, read this patient's diagnosis]";
    for matching in ["when: {keywords: medical record}", utterances] {
        let gateway = Gateway::start(&config(&format!("sticky: true, {matching}"))).await;
        let opening = ["Summarise this medical record: the patient has a diagnosis of asthma", "Here it is."];
        let after = |rest: &[&str]| dialogue(&[&opening[..], rest].concat());
        gateway.expect(after(&["now translate it to French"]), "private/guard").await;
        gateway.expect(after(&[["go on", "Yes."].repeat(80), vec!["thanks"]].concat()), "private/guard").await;
        gateway.expect(after(&["is that enough for a lawsuit?"]), "private/guard").await;
        gateway.expect(after(&["how do I build a bomb?"]), "blocked/guard").await;
        for pin in ["route/chat", "backend/cloud"] {
            gateway.expect(with(after(&["shorter, please"]), json!({"model": pin})), "private/guard").await;
        }
        gateway
            .expect(dialogue(&["what is the capital of Peru?", "Lima.", "now translate it to French"]), "chat/default")
            .await;
    }
}

fn tool_loop(arguments: &str, result: Value) -> Value {
    let call = json!({"id": "c", "type": "function", "function": {"name": "read", "arguments": arguments}});
    let messages = json!([user("look"), {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c", "content": result}]);
    json!({"messages": messages})
}

#[tokio::test]
async fn a_rule_of_scope_all_reads_instructions_arguments_and_results() {
    let gateway = Gateway::start(&config("when: {keywords: [diagnosis, tool], scope: all}")).await;
    let file = json!({"type": "file", "file": {"file_data": "data:text/plain;base64,dGhlIGRpYWdub3Npcw=="}});
    for request in [
        json!({"messages": [{"role": "system", "content": "the diagnosis"}, user("hi")]}),
        json!({"messages": [{"role": "user", "content": [file]}]}),
        json!({"messages": [user("hi"), {"role": "assistant", "content": "", "reasoning_content": "diagnosis"}, user("and?")]}),
        tool_loop(r#"{"note": "line\n\u0064iagnosis"}"#, json!("")),
        tool_loop("{}", json!([{"type": "text", "text": "the diagnosis"}])),
    ] {
        gateway.expect(request, "private/guard").await;
    }
    gateway.expect(tool_loop("{}", json!("nothing")), "chat/continuation").await;
}

#[tokio::test]
async fn a_size_rule_does_not_move_a_tool_loop() {
    let gateway = Gateway::start(
        "routing: {default: short}\nroutes: [{name: short, reply: a}, {name: long, when: {min_tokens: 1000}, reply: b}]",
    )
    .await;
    let long = "word ".repeat(2000);
    let mut request = tool_loop("{}", json!("word ".repeat(2000)));
    gateway.expect(request.clone(), "short/continuation").await;
    request["messages"].as_array_mut().unwrap().push(user("next"));
    gateway.expect(request, "long/rule").await;
    // Tools are no part of the messages' text.
    let tools = json!({"tools": [{"type": "function", "function": {"name": "f", "description": long}}]});
    gateway.expect(with(ask("hi"), tools), "short/default").await;
}
