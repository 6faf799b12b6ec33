//! Follow-ups, changes of topic and tool results.

use crate::support::*;

#[tokio::test]
async fn follow_ups_stay_topics_switch_and_asides_leave() {
    let gateway = Gateway::start(ASSISTANT).await;
    let opening = ["Will it rain in Porto tomorrow?", "No, it stays dry, at around 20 degrees."];
    for (later, expected) in [
        (&["What about for me?"][..], "weather/context"),
        (&["and the day after?", "Dry too.", "ok, thanks"], "weather/context"),
        (&["How much is in my savings account?"], "bank/semantic"),
        (&["How much is in my savings account?", "900 pounds.", "are you sure?"], "bank/context"),
        (&["Who composed the opera Carmen and in which century?"], "chat/default"),
        (&["When do you close?", "From 9 to 5.", "ok, and the other one?"], "weather/context"),
    ] {
        gateway.expect(dialogue(&[&opening[..], later].concat()), expected).await;
    }
    gateway.expect(ask("What about for me?"), "chat/default").await;
    gateway.expect(dialogue(&["When do you close?", "From 9 to 5.", "What about for me?"]), "chat/default").await;
}

#[tokio::test]
async fn a_coding_turn_keeps_its_follow_ups_and_a_sticky_route_its_asides() {
    let config = |sticky| {
        format!("{ASSISTANT}  - {{preset: code, backend: model, sticky: {sticky}, when: {{keywords: traceback}}}}")
    };
    let gateway = Gateway::start(&config(false)).await;
    let after_code =
        |text| dialogue(&["Fix the race condition in this Rust function", "I wrapped the counter in a mutex.", text]);
    let aside = "Which river runs through Budapest and Vienna?";
    gateway.expect(after_code("ok, commit it"), "code/context").await;
    gateway.expect(dialogue(&["here is a traceback", "Try this.", "ok, do it"]), "code/context").await;
    gateway.expect(after_code(aside), "chat/default").await;
    assert!(gateway.edit("routes.yaml", config(true)).await);
    gateway.expect(after_code(aside), "code/context").await;
    gateway.expect(after_code("what's the weather like today?"), "weather/semantic").await;
}

#[tokio::test]
async fn a_tool_result_continues_its_turn_and_is_never_scored() {
    let gateway = Gateway::start(ASSISTANT).await;
    let call = json!({"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}]});
    let result = json!({"role": "tool", "tool_call_id": "1", "content": "how much money is in my account"});
    gateway.expect(json!({"messages": [user("will it rain today?"), call, result]}), "weather/continuation").await;
    gateway
        .expect(
            json!({"messages": [user("will it rain today?"), call, result, user("are you sure?")]}),
            "weather/context",
        )
        .await;
}
