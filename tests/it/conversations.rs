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

#[tokio::test]
async fn a_conversation_is_not_encoded_again_after_a_reload_or_a_correction() {
    let gateway = Gateway::start(ASSISTANT).await;
    let vague = (0..20).flat_map(|turn| [format!("It depends on case {turn}."), format!("and number {turn}?")]);
    let turns: Vec<String> = ["Will it rain in Porto?".into()].into_iter().chain(vague).collect();
    let conversation = dialogue(&turns.iter().map(String::as_str).collect::<Vec<_>>());
    let encoded = async || {
        let decision = gateway.decide(&conversation).await;
        (gateway.metric("encoded_requests_total", &[]).await, decision["route"].clone())
    };
    let first = encoded().await;
    assert!(first.0 > 20.0, "{first:?}");
    let another_route = "  - {name: trains, utterances: [when does the next train leave?], backend: model}";
    assert!(gateway.edit("routes.yaml", format!("{ASSISTANT}{another_route}")).await);
    assert_eq!(encoded().await, first);
    let correction = json!({"text": "is my tram late", "route": "trains"});
    assert!(gateway.post("/admin/examples", correction).send().await.unwrap().status().is_success());
    let is_learned = async || gateway.decide(ask("is my tram late")).await["reason"].to_string().contains("a person");
    eventually("the correction applies", is_learned).await;
    let before = gateway.metric("encoded_requests_total", &[]).await;
    assert_eq!(encoded().await.0, before);
}

#[tokio::test]
async fn a_history_too_long_to_read_in_time_is_refused_and_holds_nobody_up() {
    let guard = "  - {name: health, guard: true, sticky: true, utterances: [my blood test results], backend: model}";
    let gateway = Gateway::start(&format!("{ASSISTANT}{guard}")).await;
    // A sticky guard reads every sentence of every turn, which here is minutes of work.
    let turn =
        |turn: usize| (0..16).map(|line| format!("Shelf {line} of aisle {turn} holds bolts. ")).collect::<String>();
    let turns: Vec<String> = (0..9001).map(|at| if at % 2 == 0 { turn(at) } else { "Noted.".into() }).collect();
    let long = gateway.chat(dialogue(&turns.iter().map(String::as_str).collect::<Vec<_>>()));
    let short = async {
        eventually("it is being read", async || gateway.metric("encoded_requests_total", &[]).await > 50.0).await;
        gateway.expect(ask("will it rain tomorrow?"), "weather/semantic").await;
        gateway.metric("requests_in_flight", &[]).await
    };
    let (long, in_flight_meanwhile) = tokio::join!(long, short);
    assert_eq!(in_flight_meanwhile, 1.0);
    assert_has(long.error(503), &["encoder"]);
}
