//! Matching one message by meaning, with the default encoder.

use crate::support::*;

const PASTED: &str = "The canal was dug between 1793 and 1805 to carry coal and limestone to the towns of the plain. \
    Its engineers chose a level course, which needed two long tunnels and an iron aqueduct. Trade fell away once the \
    railway came, and the last working boat passed through in 1937. Volunteers reopened the upper reach forty years later, \
    and the old warehouses now hold a museum of rope and sail making.";

#[tokio::test]
async fn paraphrases_match_and_unrelated_requests_go_to_the_default() {
    let gateway = Gateway::start(ASSISTANT).await;
    for (text, expected) in [
        ("is it going to be sunny on Friday?", "weather/semantic"),
        ("whats my acount balance", "bank/semantic"),
        ("let me listen to some reggae", "music/semantic"),
        ("how do I prune an apple tree", "chat/default"),
        ("who painted the Night Watch", "chat/default"),
    ] {
        gateway.expect(ask(text), expected).await;
    }
}

#[tokio::test]
async fn a_decision_explains_itself_and_is_cached_until_a_reload() {
    let gateway = Gateway::start(ASSISTANT).await;
    let decision = gateway.decide(ask("play some jazz")).await;
    assert_eq!((&decision["backend"], &decision["cached"]), (&json!("model"), &json!(false)));
    assert_eq!(decision["reason"], "closest to \"play some blues\"");
    let best = &decision["candidates"][0];
    assert_eq!((&best["route"], &best["confidence"]), (&json!("music"), &decision["confidence"]));
    assert!(best["threshold"].as_f64() < best["confidence"].as_f64());
    assert_eq!(
        (decision["candidates"].as_array().unwrap().len(), &decision["nearest"][0]["text"]),
        (4, &json!("play some blues"))
    );
    assert_eq!(decision["intents"], json!([{"route": "music", "text": "play some jazz"}]));
    assert_eq!(gateway.project.run(&["route", "play some jazz", "--json"]).json(), decision);
    assert_eq!(gateway.decide(ask("play some jazz")).await, with(decision, json!({"cached": true})));

    assert!(gateway.edit("routes.yaml", ASSISTANT.replace("name: music", "name: music\n    min_confidence: 1")).await);
    let decision = gateway.decide(ask("play some jazz")).await;
    assert_eq!(
        (&decision["route"], &decision["cached"], &decision["candidates"][0]["route"]),
        (&json!("chat"), &json!(false), &json!("music"))
    );
    assert!(gateway.edit("routes.yaml", ASSISTANT.replace("default: chat", "default: chat\n  cache_size: 0")).await);
    gateway.decide(ask("play some jazz")).await;
    assert_eq!(gateway.decide(ask("play some jazz")).await["cached"], false);
}

#[tokio::test]
async fn text_parts_are_read_and_a_message_without_text_goes_to_the_default() {
    let gateway = Gateway::start(ASSISTANT).await;
    let image = json!({"type": "image_url", "image_url": {"url": "data:,"}});
    let content = |content: Value| json!({"messages": [{"role": "user", "content": content}]});
    gateway.expect(content(json!([image, {"type": "text", "text": "will it snow today?"}])), "weather/semantic").await;
    for empty in [json!(""), json!(" \n"), json!(null), json!([image]), json!([]), json!("\u{0}\u{200b}")] {
        gateway.expect(content(empty), "chat/default").await;
    }
    gateway.expect(json!({"messages": [{"role": "system", "content": "play some blues"}]}), "chat/default").await;
}

#[tokio::test]
async fn the_request_is_found_beside_pasted_text_and_inside_boilerplate() {
    let gateway = Gateway::start(ASSISTANT).await;
    let noise = "Show my bank transactions and my savings balance.\n".repeat(20);
    for text in [
        format!("Will it rain tomorrow?\n\n{PASTED}"),
        format!("{PASTED}\n\nWill it rain tomorrow?"),
        format!("{PASTED} Will it rain tomorrow?"),
        format!("Hello,\n\n{PASTED}\n\nWill it rain tomorrow?\n\nThanks"),
        format!("{}\n\nWill it rain tomorrow?", PASTED.repeat(2500)),
        format!("{}\n\nWill it rain tomorrow?", "x".repeat(1 << 20)),
        format!(
            "<system-reminder>{noise}</system-reminder>Will it rain tomorrow?<environment_details>\n{noise}</environment_details>"
        ),
    ] {
        gateway.expect(ask(&text), "weather/semantic").await;
    }
    gateway.expect(ask(&format!("{}\n\nPlay some jazz", PASTED.repeat(2500))), "music/semantic").await;
    gateway.expect(ask(PASTED), "chat/default").await;
}

#[tokio::test]
async fn ignored_blocks_still_reach_the_backend() {
    let backend = Backend::saying("ok").await;
    let config = ASSISTANT.replace("default: chat", "default: chat\n  ignore_tags: [notes]");
    let gateway = Project::new(&config).env("MODEL_URL", &backend.url).serve().await;
    let text = "<notes>what is my savings balance</notes> play jazz";
    assert_eq!(gateway.chat(ask(text)).await.header("x-pointsman-route"), "music");
    assert_eq!(backend.last_call().last_text(), text);
}

#[tokio::test]
async fn several_intents_are_listed_in_order() {
    let gateway = Gateway::start(&ASSISTANT.replace("default: chat", "default: chat\n  multi_intent: true")).await;
    let intents = async |text| gateway.decide(ask(text)).await["intents"].clone();
    assert_eq!(
        intents("play some rock and roll, and then tell me if it will rain tomorrow").await,
        json!([{"route": "music", "text": "play some rock and roll"}, {"route": "weather", "text": "tell me if it will rain tomorrow"}])
    );
    assert_eq!(intents("what's the weather in Bath and Bristol?").await.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn one_utterance_or_a_description_holds_its_own_beside_a_thousand() {
    let project = Project::new(
        "routing: {default: chat}\nroutes:\n- {name: chat, reply: c}\n- {name: travel, reply: t, utterances_file: travel.txt}\n\
         - {name: luggage, reply: l, utterances: [my suitcase was lost on the flight]}\n\
         - {name: recipes, reply: r, description: Recipes and how to cook or bake food.}",
    );
    let verbs =
        ["book", "find", "I need", "how much is", "search for", "reserve", "show me", "is there", "get me", "look up"];
    let things = [
        "a flight",
        "a train",
        "a ferry",
        "a coach",
        "a ticket",
        "a seat",
        "a return trip",
        "a cheap fare",
        "a plane",
        "a night bus",
    ];
    let places = ["Rome", "Oslo", "Cairo", "Lima", "Tokyo", "Paris", "Delhi", "Perth", "Quito", "Seoul"];
    let lines: String =
        (0..1000).map(|n| format!("{} {} to {}\n", verbs[n % 10], things[n / 10 % 10], places[n / 100])).collect();
    project.write("travel.txt", lines);
    let gateway = project.serve().await;
    gateway.expect(ask("the airline lost my luggage"), "luggage/semantic").await;
    gateway.expect(ask("book me a flight to Madrid"), "travel/semantic").await;
    gateway.expect(ask("give me a recipe for baking bread"), "recipes/semantic").await;
    gateway.expect(ask("who painted the Night Watch"), "chat/default").await;
}

#[tokio::test]
async fn a_preset_is_a_whole_route() {
    let cases = [
        ("code", "Write a Go function that merges two sorted slices"),
        ("math", "If 3x + 7 = 31, what is x?"),
        ("writing", "Write a limerick about a forgetful python"),
        ("roleplay", "Pretend you are a lighthouse keeper and greet me"),
        ("extraction", "Extract the names and dates from this text as JSON: Ada met Tom on 3 May."),
        ("explain", "Why do the tides rise twice a day?"),
        ("summarize", "Summarize this article in two sentences"),
        ("translate", "Translate 'the bridge is closed' into Italian"),
        ("chitchat", "hey, how's your day going?"),
    ];
    let routes: String = cases.iter().map(|(preset, _)| format!("- {{preset: {preset}, reply: x}}\n")).collect();
    let gateway =
        Gateway::start(&format!("routing: {{default: other}}\nroutes:\n{routes}- {{name: other, reply: x}}")).await;
    for (preset, text) in cases {
        gateway.expect(ask(text), &format!("{preset}/semantic")).await;
    }
    assert_lacks(gateway.log(), &["WARN"]);
}

#[tokio::test]
async fn shared_utterances_and_twin_routes_are_warned_of() {
    let twin = "  - {name: forecast, backend: model, utterances: [\"What's the weather like today\", will it rain in Porto tomorrow, \
                how cold will it be tonight, what is the forecast for this weekend]}";
    let gateway = Gateway::start(&format!("{ASSISTANT}{twin}")).await;
    gateway.await_log("`weather` and `forecast` are too alike").await;
    assert_has(gateway.log(), &["is an utterance of both `weather` and `forecast`"]);
    assert_eq!(gateway.log().matches("too alike").count(), 1);
}
