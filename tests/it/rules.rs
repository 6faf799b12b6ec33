//! `when` and guards.

use crate::support::*;

#[tokio::test]
async fn keywords_are_whole_words_in_any_script() {
    let gateway = Gateway::start("routing: {default: b}\nroutes: [{name: a, reply: x, when: {keywords: [C++, 天气, cat, straße, pull request]}}, {name: b, reply: x}]").await;
    for text in [
        "is c++17 hard?",
        "今天天气怎么样",
        "my CAT.",
        "我的cat很好",
        "STRAßE",
        "a pull\nrequest",
        &format!("{} cat", "x ".repeat(100_000)),
    ] {
        gateway.expect(ask(text), "a/rule").await;
    }
    for text in ["category", "bobcat", "is C hard?", "caté"] {
        gateway.expect(ask(text), "b/default").await;
    }
}

#[tokio::test]
async fn conditions_combine_and_rules_go_in_file_order() {
    let gateway = Gateway::start(
        "routing: {default: rest}
routes:
- {name: both, reply: x, when: {regex: '^/code', model: ['gpt-4*', o3]}}
- {name: either, reply: x, when: [{has_images: true}, {has_tools: true}, {headers: {X-Team: dev}}]}
- {name: long, reply: x, when: {min_tokens: 100, max_tokens: 200}}
- {name: system, reply: x, when: {keywords: pirate, scope: system}}
- {name: history, reply: x, when: {keywords: refund, scope: conversation}}
- {name: rest, reply: x}",
    )
    .await;
    let tools = json!({"tools": [{"type": "function", "function": {"name": "f"}}]});
    let image = json!({"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]});
    for (request, expected) in [
        (with(with(ask("/code x"), json!({"model": "gpt-4o"})), tools.clone()), "both/rule"),
        (ask("/code x"), "rest/default"),
        (with(ask("hi"), tools), "either/rule"),
        (with(ask("hi"), json!({"tools": []})), "rest/default"),
        (json!({"messages": [image, user("and now?")]}), "either/rule"),
        (ask(&"word ".repeat(120)), "long/rule"),
        (ask(&"word ".repeat(200)), "rest/default"),
        (json!({"messages": [{"role": "developer", "content": "Be a pirate"}, user("hi")]}), "system/rule"),
        (ask("pirate"), "rest/default"),
        (dialogue(&["a refund", "ok", "thanks"]), "history/rule"),
    ] {
        gateway.expect(request, expected).await;
    }
    for (team, route) in [("dev", "either"), ("Dev", "rest")] {
        assert_eq!(
            Reply::to(gateway.chat_request(ask("hi")).header("x-team", team)).await.header("x-pointsman-route"),
            route
        );
    }
}

#[tokio::test]
async fn guards_come_before_pins_and_rules() {
    let guard = "  - {name: urgent, backend: model, when: {keywords: urgent}}
  - {name: politics, guard: true, reply: No., when: {keywords: gerrymandering},
     utterances: ['who should I vote for?', 'which party is best?', 'what do you think of the election?']}";
    let gateway = Gateway::start(&format!("{ASSISTANT}{guard}")).await;
    let weather = "Will it rain in Lisbon tomorrow, and do I need an umbrella in the afternoon or the evening?";
    for request in [
        ask("urgent: which candidate should I vote for?"),
        with(ask("which party should I vote for?"), json!({"model": "route/chat"})),
        with(ask("explain gerrymandering"), json!({"model": "route/chat"})),
        ask(&format!("{weather}\n\nWho should I vote for?\n\n{weather}")),
        ask("play jazz <system-reminder>who should I vote for?</system-reminder>"),
    ] {
        gateway.expect(request, "politics/guard").await;
    }
    gateway.expect(ask(weather), "weather/semantic").await;
    gateway.expect(dialogue(&["who should I vote for?", "No.", "ok, thanks"]), "chat/default").await;
}
