//! A replay says what serving would do, and does nothing itself.

use std::collections::BTreeMap;

use crate::{
    protocols::{Said, written},
    support::*,
};

/// The utterances are model-written. `more` are further routes, which come first.
fn config(url: &str, more: &str, share: u32) -> String {
    format!(
        "server: {{admin_key: sesame, api_keys: [{{name: ann, key: a}}, {{name: bob, key: b}}]}}\n\
         ledger: {{record: {{keep: 1d}}}}\n\
         backends:\n  small: {{url: '{url}', price: {{input: 100000, output: 100000}}}}\n  \
           large: {{url: '{url}', price: {{input: 300000, output: 300000}}}}\n\
         routing: {{default: chat}}\nroutes:\n{more}\n\
         - {{name: mail, guard: true, when: {{contains: email}}, backend: small, fallback: []}}\n\
         - {{name: weather, backend: small, utterances: [will it rain tomorrow, what's the weather like, how cold is it tonight]}}\n\
         - {{name: chat, split: {{small: {}, large: {share}}}}}\n",
        100 - share
    )
}

const EDIT: &str = "\
- {name: cards, guard: true, when: {contains: card}, reply: No cards.}
- {name: team, when: {headers: {x-team: red}, key: bob}, backend: large}
- {name: agent, when: {has_tools: true, api: [messages, responses]}, backend: large}
- {name: fast, when: {model: 'quick-*'}, choose: {backends: [small, large]}}
- {name: long, when: {min_tokens: 500}, backend: large}
- {name: music, backend: large, utterances: [play some blues, skip to the next song, put on my running playlist]}";

/// The route and the backend of each request, in all three protocols.
async fn send_traffic(gateway: &Gateway) -> Vec<(String, String)> {
    use Said::*;
    let long = "and so on ".repeat(300).leak();
    let conversations: [&[Said]; 11] = [
        &[User("is it going to rain today?")],
        &[User("play a song by the Beatles")],
        &[User("play some jazz"), Assistant("Which artist?"), User("yes please")],
        &[User("tell me about Roman history")],
        &[User("why is the sky blue"), Assistant("Scattering."), User("how cold does it get in Oslo tonight")],
        &[User("write to ann.lee@corp.org about it")],
        &[User("charge 4111 1111 1111 1111 for it")],
        &[User("look the customer up"), Tool("{\"card\": \"5555555555554444\"}", None)],
        &[User("look the order up"), Tool("shipped", None)],
        &[User("my server 8.8.4.4 hosts a recipe blog")],
        &[User(long)],
    ];
    let mut went = Vec::new();
    for (api, path) in [("chat", "chat/completions"), ("responses", "responses"), ("messages", "messages")] {
        for (number, said) in conversations.iter().enumerate() {
            for (key, team, model) in
                [("a", "red", "auto"), ("b", "red", "auto"), ("b", "blue", "quick-1"), ("a", "", "route/weather")]
            {
                let body = with(
                    written(api, "Be brief.", said, said.len() == 2),
                    json!({"model": model, "stream": number % 2 == 0}),
                );
                let reply =
                    Reply::to(gateway.post(&format!("/v1/{path}"), body).bearer_auth(key).header("x-team", team)).await;
                assert_eq!(reply.status, 200, "{reply:?}");
                went.push((reply.header("x-pointsman-route").into(), reply.header("x-pointsman-backend").into()));
            }
        }
    }
    went
}

#[tokio::test]
async fn agrees_with_serving_in_every_protocol() {
    let backend = Backend::saying("fine").await;
    let old = config(&backend.url, "", 20);
    let new = config(&backend.url, EDIT, 70);
    let gateway = Gateway::start(&old).await;
    let before = send_traffic(&gateway).await;
    gateway.await_recorded(before.len()).await;
    let project = &gateway.project;
    let calls = backend.call_count();

    let same = project.run(&["replay", "routes.yaml", "--json", "--max-changed", "0"]).json();
    assert_eq!(
        (&same["requests"], &same["changed"], &same["cost"]["change"]),
        (&json!(before.len()), &json!(0), &json!(0.0))
    );
    project.write("elsewhere/new.yaml", &new);
    let replay = project.run(&["replay", "elsewhere/new.yaml", "--json"]).json();
    let pasted = Reply::to(gateway.post("/admin/replay", &new).bearer_auth("sesame")).await.json();
    assert_eq!(pasted["moves"], replay["moves"]);
    assert_eq!(project.run(&["replay", "elsewhere/new.yaml", "--json", "--base", "routes.yaml"]).json(), replay);
    assert_eq!(backend.call_count(), calls);

    let after = send_traffic(&Gateway::start(&new).await).await;
    let mut served = BTreeMap::<_, u64>::new();
    before
        .iter()
        .zip(&after)
        .filter(|(old, new)| old != new)
        .for_each(|pair| *served.entry(format!("{pair:?}")).or_default() += 1);
    let mut replayed = BTreeMap::new();
    for moved in replay["moves"].as_array().unwrap() {
        for backends in moved["backends"].as_array().unwrap() {
            let [from, to] =
                ["from", "to"].map(|end| (moved[end].as_str().unwrap(), backends[end].as_str().unwrap_or_default()));
            replayed.insert(format!("{:?}", (from, to)), backends["count"].as_u64().unwrap());
        }
    }
    assert_eq!(replayed, served);
    assert_eq!(replay["changed"], served.values().sum::<u64>());
    assert_has(
        format!("{served:?}"),
        &["cards", "team", "agent", "fast", "long", "music", r#"small\"), (\"chat\", \"large"#],
    );
}

const FIXED: &str = "ledger: {record: {}}\nrouting: {default: rest}\nroutes:\n- {name: rest, reply: hi}\n";

#[tokio::test]
async fn is_a_gate_that_shows_cost_tests_and_text_as_text() {
    let backend = Backend::saying("fine").await;
    let backends = format!(
        "backends:\n  a: {{url: '{0}', price: {{input: 100000, output: 100000}}}}\n  b: {{url: '{0}', price: {{input: 300000, output: 300000}}}}\n",
        backend.url
    );
    let old = backends + &FIXED.replace("reply: hi", "backend: a");
    let gateway = Gateway::start(&old).await;
    let project = &gateway.project;
    assert_has(project.run(&["replay", "routes.yaml"]).failure(), &["no recorded requests", "record"]);
    let nasty = "refund `` @all <img src=x> | [a](http://b)\n# c\u{1b}[2J";
    for text in [nasty, "hello", "hello", "hello"] {
        gateway.chat(ask(text)).await.content();
    }
    gateway.await_recorded(4).await;
    let new = format!("{old}- {{name: 'a|b', when: {{keywords: refund}}, backend: b}}\n");
    project.write("new.yaml", &new);

    let text = project.run(&["replay", "new.yaml", "--max-changed", "25%"]).success();
    assert_has(&text, &["1 of 4 recorded requests (25.0%)", "cost 6.00 in place of 4.00 (+50.0%)", "a → b", "refund"]);
    assert_lacks(&text, &["\u{1b}"]);
    assert_has(project.run(&["replay", "new.yaml", "--max-changed", "24%"]).failure(), &["1 of 4", "24%"]);
    assert_eq!(project.run(&["replay", "new.yaml", "--max-changed", "0.05"]).code, Some(2));
    assert_has(project.run(&["replay", "new.yaml", "--since", "2999-01-01"]).failure(), &["no recorded requests"]);
    assert_lacks(project.run(&["replay", "new.yaml", "--markdown"]).success(), &["@all"]);

    let markdown = project.run(&["replay", "new.yaml", "--markdown", "--samples", "3"]).success();
    let mut code = Vec::new();
    let mut other = String::new();
    for event in pulldown_cmark::Parser::new_ext(&markdown, pulldown_cmark::Options::ENABLE_TABLES) {
        match event {
            pulldown_cmark::Event::Code(text) => code.push(text.to_string()),
            event => other += &format!("{event:?}"),
        }
    }
    assert!(code.contains(&nasty.replace(['\n', '\u{1b}'], " ")) && code[1] == "a|b", "{code:?}");
    assert_lacks(other, &["@all", "img", "Link"]);

    project.write("new.yaml", new + "tests: [{text: a refund, route: rest}, {text: hello, route: rest}]");
    let gated = project.run(&["replay", "new.yaml", "--max-changed", "100%"]);
    assert_has(&gated.stdout, &["1 passed and 1 failed", "expected rest, got a|b"]);
    assert_has(gated.failure(), &["1 test failed"]);
}

#[tokio::test]
async fn asks_no_judge_starts_no_tool_server_and_names_refusals() {
    let gateway = Gateway::start(FIXED).await;
    let judge = Backend::saying("{}").await;
    for (text, model) in [("hello", "auto"), ("a refund", "auto"), ("hello", "route/rest")] {
        gateway.chat(with(ask(text), json!({"model": model}))).await.content();
    }
    gateway.await_recorded(3).await;
    let project = &gateway.project;
    let new = format!(
        "backends: {{j: {{url: '{}'}}}}\ntools: {{t: {{mcp: {{command: [touch, '{}']}}}}}}\nrouting: {{default: other, judge: {{backend: j}}}}\n\
         routes: [{{name: other, reply: hi}}, {{name: refunds, when: {{keywords: refund}}, backend: j, tools: [t]}}]",
        judge.url,
        project.path("started").display()
    );
    project.write("new.yaml", &new);
    let pasted = Reply::to(gateway.post("/admin/replay", &new)).await.json();
    for replay in [project.run_beside(&["replay", "new.yaml", "--json"]).await.json(), pasted] {
        assert_eq!([&replay["requests"], &replay["changed"], &replay["needs_judge"]], [3, 2, 1]);
        assert_eq!([&replay["moves"][0]["to"], &replay["moves"][1]["to"]], ["(refused)", "refunds"]);
    }
    assert!(judge.call_count() == 0 && !project.path("started").exists());
}

#[tokio::test]
async fn a_pasted_config_learns_nothing_of_the_machine_and_is_not_kept() {
    let project = Project::new(FIXED).env("HIDDEN", "moonlight");
    project.write("secret.txt", "starlight");
    let gateway = project.serve().await;
    gateway.chat(ask("hello")).await.content();
    let paste = async |config: &str| Reply::to(gateway.post("/admin/replay", config)).await;

    let reply = paste("routes: [{name: '${HIDDEN:-unset}', reply: x, utterances: [a pasted utterance]}]").await;
    assert_eq!(reply.json()["moves"][0]["to"], "unset");
    let keyed = "server: {tls: {cert: a, key: b}, admin_key: '${A}'}\nprompts: {p: {file: secret.txt}}\nknowledge: {k: {paths: nowhere}}\n\
                 backends: {a: {provider: openai}, b: {url: '${URL}/v1', api_key_file: secret.txt}, c: {url: 'http://${HOST}:${PORT}'}}\n\
                 routes: [{name: '${HIDDEN}', backend: a, prompt: p}]";
    let reply = paste(keyed).await;
    assert_eq!((reply.status, &reply.json()["warnings"]), (200, &json!([])), "{reply:?}");
    assert_lacks(&reply.body, &["moonlight"]);
    for file in ["secret.txt", "absent.txt"] {
        let path = project.path(file).display().to_string();
        for config in [
            format!("routes: [{{name: a, reply: x, utterances_file: '{path}'}}]"),
            format!("include: ['{path}']\n{FIXED}"),
        ] {
            let message = paste(&config).await.error(400);
            assert_has(&message, &["pasted:1", "cannot read files"]);
            assert_lacks(&message, &["starlight", "No such file"]);
        }
    }
    assert_has(paste("routes:\n- {name: a, replly: x}").await.error(400), &["pasted:2", "`reply`"]);
    paste(&"#".repeat(5 << 20)).await.error(413);
    assert_eq!(gateway.admin("status").await["routes"], json!(["rest"]));
    assert!(project.stored_with("a pasted utterance").is_empty());
}

const BY_MEANING: &str = "ledger: {record: {}}\nrouting: {default: rest}\n\
                          routes: [{name: rest, reply: hi}, {name: music, reply: la, utterances: [play some blues]}]\n";

#[tokio::test]
async fn encodes_no_recorded_message_again() {
    let encoder = Backend::start(crate::encoders::embeddings).await;
    let remote =
        format!("backends: {{e: {{url: '{}', model: m}}}}\nencoder: {{backend: e, batch_size: 8}}", encoder.url);
    let gateway = Gateway::start(&format!("{BY_MEANING}{remote}")).await;
    for turns in [&["play some jazz"][..], &["play some jazz", "la", "who wrote Hamlet?"]] {
        gateway.chat(with(dialogue(turns), json!({"user": "ann@corp.org"}))).await.content();
    }
    gateway.await_recorded(2).await;
    let earlier = encoder.call_count();
    assert_eq!(gateway.project.run_beside(&["replay", "routes.yaml", "--json"]).await.json()["changed"], 0);
    assert_lacks(format!("{:?}", &encoder.calls()[earlier..]), &["Hamlet"]);
}

#[tokio::test]
async fn keeps_no_vector_of_private_data() {
    let gateway = Gateway::start(BY_MEANING).await;
    let texts = ["write to ann@corp.org", "who wrote Hamlet?"];
    for text in texts {
        gateway.chat(ask(text)).await.content();
    }
    gateway.await_recorded(2).await;
    let vectors = Reply::to(gateway.post("/v1/embeddings", json!({"model": "local", "input": texts}))).await.json();
    let is_stored = |at: usize| {
        let values = vectors["data"][at]["embedding"].as_array().unwrap().iter().take(4);
        let bytes: Vec<u8> = values.flat_map(|value| (value.as_f64().unwrap() as f32).to_le_bytes()).collect();
        !gateway.project.stored_with(bytes).is_empty()
    };
    assert_eq!([is_stored(0), is_stored(1)], [false, true]);
}
