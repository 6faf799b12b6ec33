//! `choose`, and the feedback that it learns from. The models are scripted, so this shows logic and no model's quality.

use crate::support::*;

async fn answerer(gateway: &Gateway, request: Value) -> String {
    gateway.chat(request).await.content()
}

async fn score(gateway: &Gateway, id: &str, score: impl Into<Value>, key: &str) -> Reply {
    Reply::to(gateway.post("/v1/feedback", json!({"request_id": id, "score": score.into()})).bearer_auth(key)).await
}

#[tokio::test]
async fn takes_the_cheapest_that_did_well_on_such_prompts_and_says_why() {
    let pair = Pair::start().await;
    let gateway = pair.serve().await;
    let decision = gateway.decide(ask(HARD)).await;
    assert_eq!(pair.small.call_count() + pair.large.call_count(), 0);
    assert_has(&decision["reason"], &["60 outcomes", "`large` does best"]);
    let figures = |field: &str| [0, 1].map(|at| decision["choice"][at][field].as_f64().unwrap());
    assert_eq!([&decision["backend"], &decision["choice"][0]["backend"]], ["large", "small"]);
    assert!(figures("score")[0] < 0.3 && figures("score")[1] > 0.9 && figures("cost")[0] < figures("cost")[1]);
    assert_eq!([answerer(&gateway, ask(EASY)).await, answerer(&gateway, ask_stream(HARD)).await], ["small", "large"]);
    assert_has(gateway.project.run(&["route", EASY]).success(), &["backend     small", "Expected score and cost"]);

    assert!(gateway.edit("outcomes.jsonl", json_lines(&outcome_rows([0.0, 1.0], [1.0, 1.0]))).await);
    assert_eq!([answerer(&gateway, ask(EASY)).await, answerer(&gateway, ask(HARD)).await], ["large", "small"]);
}

#[tokio::test]
async fn with_no_outcomes_it_goes_by_difficulty_and_quality_moves_the_line() {
    let pair = Pair::start().await;
    let proof = "Prove that every finite integral domain is a field, and give 2 corollaries.";
    let gateway = Gateway::start(&pair.config(PRICES, "")).await;
    assert_eq!([answerer(&gateway, ask(EASY)).await, answerer(&gateway, ask(proof)).await], ["small", "large"]);
    for (quality, text, expected) in [("quality: 1", EASY, "large"), ("quality: 0.5", proof, "small")] {
        assert!(gateway.edit("routes.yaml", pair.config(PRICES, quality)).await);
        assert_eq!(answerer(&gateway, ask(text)).await, expected);
    }
}

#[tokio::test]
async fn a_turn_keeps_its_backend_through_tool_results_and_a_refit() {
    let pair = Pair::start().await;
    let gateway = pair.serve().await;
    let call = json!({"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}]});
    let continued = json!({"messages": [user(HARD), call, {"role": "tool", "tool_call_id": "c", "content": EASY}]});
    assert_eq!(answerer(&gateway.project.serve().await, continued.clone()).await, "large");
    assert_eq!(answerer(&gateway, ask(HARD)).await, "large");
    assert!(gateway.edit("outcomes.jsonl", json_lines(&outcome_rows([1.0, 1.0], [1.0, 1.0]))).await);
    assert_eq!([answerer(&gateway, continued).await, answerer(&gateway, ask(HARD)).await], ["large", "small"]);
}

#[tokio::test]
async fn a_conversation_moves_down_only_if_that_saves_more_than_its_cache() {
    let pair = Pair::start().await;
    let long = "word ".repeat(20_000);
    let cached = dialogue(&[HARD, &long, HARD, "605", EASY]);
    let gateway = pair.serve().await;
    assert_has(&gateway.decide(&cached).await["reason"], &["prompt cache"]);
    assert_eq!(answerer(&gateway, cached.clone()).await, "large");
    assert_eq!(answerer(&gateway, dialogue(&[HARD, "605", EASY])).await, "small");
    for follow_up in ["yes please, go on", "that's wrong, try again", "make it shorter", "why?"] {
        assert_eq!(answerer(&gateway, dialogue(&[HARD, "605", follow_up])).await, "large", "{follow_up}");
    }
    assert_eq!(answerer(&gateway, dialogue(&[EASY, &long, EASY, "Warsaw", HARD])).await, "large");
    // Even uncached, this one costs less than the other's cache.
    let gateway = pair.project(["price: {input: 0.1, output: 0.4}", PRICES[1]]).serve().await;
    assert_eq!(answerer(&gateway, cached).await, "small");
}

#[tokio::test]
async fn a_candidate_that_is_down_or_too_small_gives_way() {
    let mut pair = Pair::start().await;
    let gateway = pair.project([&format!("{}, context_window: 100", PRICES[0]), PRICES[1]]).serve().await;
    let large = json!({"messages": [{"role": "system", "content": "word ".repeat(200)}, user(EASY)]});
    assert_has(gateway.decide(&large).await, &[r#""backend":"large","cached""#, "does not fit `small`"]);
    pair.small.kill().await;
    assert_eq!(answerer(&gateway, ask(EASY)).await, "large");
}

#[tokio::test]
async fn it_also_chooses_for_a_route_with_tools_and_for_a_rescue() {
    let pair = Pair::start().await;
    let project = pair.project(PRICES);
    let routes = "- {name: broken, backend: gone, on_error: chat}\nrouting: {default: chat}\n\
                  tools: {find: {description: Finds, http: {url: 'http://127.0.0.1:1'}}}";
    let config = project.read("routes.yaml").replace("backends:\n", "backends:\n  gone: {url: 'http://127.0.0.1:1'}\n");
    project.write("routes.yaml", config.replace("name: chat,", "name: chat, tools: [find],") + routes);
    let gateway = project.serve().await;
    for model in ["auto", "route/broken"] {
        for (text, expected) in [(EASY, "small"), (HARD, "large")] {
            assert_eq!(answerer(&gateway, with(ask(text), json!({"model": model}))).await, expected);
        }
    }
}

#[tokio::test]
async fn feedback_is_the_keys_own_and_moves_later_choices_on_every_gateway() {
    let pair = Pair::start().await;
    let project = pair.project(PRICES);
    project.write(
        "routes.yaml",
        project.read("routes.yaml") + "server: {api_keys: [{name: a, key: a}, {name: b, key: b}]}",
    );
    let one = project.serve().await;
    let another = project.serve().await;
    let answer = async |gateway: &Gateway| Reply::to(gateway.chat_request(ask(EASY)).bearer_auth("a")).await;
    let replies = futures::future::join_all((0..5).map(|_| answer(&one))).await;
    let id = replies[0].header("x-request-id");
    assert_has(score(&one, id, 0, "b").await.error(404), &["no finished request"]);
    score(&one, id, 0, "c").await.error(401);
    for wrong in [json!(1.5), json!(-1), json!("1"), Value::Null] {
        assert_has(score(&one, id, wrong, "a").await.error(400), &["from 0 to 1"]);
    }
    for reply in &replies {
        assert_eq!(reply.content(), "small");
        assert_eq!(score(&another, reply.header("x-request-id"), 0, "a").await.json()["backend"], "small");
    }
    eventually("the first gateway has learned", async || answer(&one).await.content() == "large").await;
    assert_eq!(answer(&project.serve().await).await.content(), "large");
    for reply in &replies {
        assert_eq!(score(&one, reply.header("x-request-id"), 1, "a").await.status, 200);
    }
    eventually("the later scores have replaced those", async || answer(&one).await.content() == "small").await;
}

#[tokio::test]
async fn a_malformed_outcomes_file_names_its_line_and_the_last_good_one_keeps_serving() {
    let pair = Pair::start().await;
    let gateway = pair.serve().await;
    for (row, cause) in [
        (r#"{"text": "a", "scores": {"small": 1}"#, "not valid JSON"),
        (r#"{"text": "a", "scores": {"small": 7}}"#, "from 0 to 1"),
        (r#"{"text": "a", "scores": {"small": "good"}}"#, "from 0 to 1"),
        (r#"{"text": "a", "scores": {"smal": 1}}"#, "Did you mean `small`?"),
        (r#"{"text": "a", "scores": [1, 0]}"#, "must be a JSON object"),
        (r#"{"text": "a"}"#, "no score"),
        (r#"{"scores": {"small": 1}}"#, "`text` or `messages`"),
    ] {
        let rows = outcome_rows([0.0, 1.0], [0.0, 1.0]);
        assert!(
            !gateway.edit("outcomes.jsonl", format!("{}{row}\n{}", json_lines(&rows[..2]), json_lines(&rows))).await
        );
        assert_has(&gateway.get("/admin/status").await.json()["last_reload"]["error"], &["outcomes.jsonl:3", cause]);
        assert_eq!(answerer(&gateway, ask(EASY)).await, "small");
    }
}

#[tokio::test]
async fn outcomes_as_a_spreadsheet_saves_them_give_the_same_estimates() {
    let pair = Pair::start().await;
    let rows = outcome_rows([1.0, 1.0], [0.25, 1.0]);
    let project = pair.project(PRICES);
    project.write("outcomes.jsonl", json_lines(&rows));
    let expected = project.run(&["route", "--json", HARD]).json();
    let cells = rows
        .iter()
        .map(|row| format!("{};{};100%\r\n", row["text"], row["scores"]["small"].to_string().replace('.', ",")));
    let saved = format!("\u{feff}Results;;\r\n\r\nPrompt;Small;LARGE\r\n{};;\r\n", cells.collect::<String>());
    project.write("outcomes.csv", saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    project.write("routes.yaml", pair.config(PRICES, "outcomes: outcomes.csv"));
    assert_eq!(project.run(&["route", "--json", HARD]).json(), expected);
}

#[test]
fn slips_in_the_config_are_named() {
    for (route, cause) in [
        ("choose: {backends: [a]}", "at least two"),
        ("choose: {backends: [a, a]}", "each once"),
        ("choose: {backends: [a, c]}", "no backend is named `c`"),
        ("choose: {backends: [a, b]}, backend: a", "takes the place of `backend`"),
        ("choose: {backends: [a, b], quality: 95}", "from 0 to 1"),
        ("choose: {backends: [a, b], outcomes: none.jsonl}", "cannot read"),
        ("choose: {backends: [a, b]}, guard: true, when: {contains: email}", "names one `backend`"),
    ] {
        let config =
            format!("backends: {{a: {{provider: ollama}}, b: {{provider: vllm}}}}\nroutes: [{{name: r, {route}}}]");
        assert_has(Project::new(&config).run(&["check"]).failure(), &["routes.yaml:2", cause]);
    }
}

#[tokio::test]
async fn one_keys_feedback_moves_no_others_choices_and_counts_against_its_rate() {
    let pair = Pair::start().await;
    let keys = ["a", "b", "c", "bystander"].map(|name| format!("{{name: {name}, key: {name}}}")).join(", ");
    let keys = format!("server: {{api_keys: [{keys}, {{name: slow, key: slow, requests_per_minute: 2}}]}}");
    let gateway = Gateway::start(&(pair.config(PRICES, "") + &keys)).await;
    let choice =
        async |key: &str, text: &str| Reply::to(gateway.post("/v1/route", ask(text)).bearer_auth(key)).await.json();
    let unrelated = ["Name a red fruit.", "Who painted Guernica?", "Is it cold in Oslo?", "How do bees find flowers?"];
    let backends_for = async |key: &str| {
        futures::future::join_all(unrelated.map(async |text| choice(key, text).await["backend"].clone())).await
    };
    let complain = async |key: &str, times: usize| {
        let all = (0..times).map(|_| Reply::to(gateway.chat_request(ask(EASY)).bearer_auth(key)));
        let replies = futures::future::join_all(all).await;
        futures::future::join_all(replies.iter().map(|reply| score(&gateway, reply.header("x-request-id"), 0, key)))
            .await
    };
    let before = choice("bystander", EASY).await["choice"].clone();
    assert_eq!(backends_for("a").await, ["small"; 4]);

    complain("a", 1).await;
    eventually("it is learned", async || choice("a", EASY).await["choice"] != before).await;
    assert_eq!([backends_for("a").await, backends_for("bystander").await], [["small"; 4]; 2]);
    complain("a", 40).await;
    eventually("that key's own choice moves", async || choice("a", EASY).await["backend"] == "large").await;
    assert_eq!(choice("bystander", EASY).await["choice"], before);

    futures::join!(complain("b", 10), complain("c", 10));
    eventually("keys that agree move it for all", async || choice("bystander", EASY).await["backend"] == "large").await;
    let id = complain("slow", 1).await[0].json()["request_id"].clone();
    score(&gateway, id.as_str().unwrap(), 0, "slow").await.error(429);
}
