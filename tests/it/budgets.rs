//! A key's budget.

use crate::support::*;

/// A call to `large` costs 1, and one to `small` nothing.
fn project(pair: &Pair, budget: &str) -> Project {
    Project::new(&format!(
        "server: {{admin_key: sesame, api_keys: [{{name: team, key: k, budget: {budget}}}, {{name: other, key: o}}]}}\n\
         backends:\n  large: {{url: '{}', expose: true, api: [chat, embeddings], price: {{input: 100000, output: 100000}}}}\n  \
           small: {{url: '{}', price: {{input: 0, output: 0}}}}\nrouting: {{default: chat}}\n\
         routes:\n- {{name: chat, backend: large}}\n- {{name: cheap, backend: small}}\n- {{name: hours, when: {{keywords: hours}}, reply: nine}}\n\
         - {{name: private, guard: true, when: {{contains: email}}, backend: large, fallback: []}}",
        pair.large.url, pair.small.url
    ))
}

async fn send(gateway: &Gateway, request: Value) -> Reply {
    Reply::to(gateway.chat_request(request).bearer_auth("k")).await
}

#[tokio::test]
async fn a_spent_budget_refuses_that_key_alone_across_replicas_and_restarts() {
    let pair = Pair::start().await;
    let project = project(&pair, "{amount: 4, per: month}");
    let mut one = project.serve().await;
    let another = project.serve().await;
    for gateway in [&one, &one, &another] {
        send(gateway, ask("hi")).await.content();
    }
    one.await_metric("budget_used_ratio", &["key=\"team\""], 0.75).await;
    send(&one, ask("hi")).await.content();
    let refusal = send(&one, ask_stream("hi")).await;
    assert_has(refusal.error(429), &["budget of 4 a month", "-01 at 00:00 UTC"]);
    assert_eq!(
        [refusal.json()["error"]["type"].as_str().unwrap(), refusal.header("x-should-retry")],
        ["insufficient_quota", "false"]
    );
    for (path, body) in [("/v1/messages", ask("hi")), ("/v1/embeddings", json!({"model": "large", "input": "hi"}))] {
        assert_eq!(Reply::to(one.post(path, body).bearer_auth("k")).await.status, 429);
    }
    assert_eq!((one.metric("key_cost_total", &["key=\"team\""]).await, pair.large.call_count()), (3.0, 4));
    Reply::to(one.chat_request(ask("hi")).bearer_auth("o")).await.content();
    one.signal("TERM");
    one.exit_code().await;

    send(&project.serve().await, ask("hi")).await.error(429);
    another.await_metric("budget_used_ratio", &[], 1.0).await;
    send(&another, ask("hi")).await.error(429);
    assert!(another.edit("routes.yaml", project.read("routes.yaml").replace("amount: 4", "amount: 5")).await);
    send(&another, ask("hi")).await.content();
}

#[tokio::test]
async fn with_a_cheaper_route_it_goes_on_and_only_guards_and_fixed_replies_stay() {
    let pair = Pair::start().await;
    let gateway = project(&pair, "{amount: 1, per: day, then: cheap}").serve().await;
    assert_eq!(send(&gateway, ask("hi")).await.content(), "large");
    for (text, model, answer, stage) in [
        ("hi", "auto", "small", "budget"),
        ("hi", "route/chat", "small", "budget"),
        ("hi", "backend/large", "small", "budget"),
        ("your hours?", "auto", "nine", "rule"),
        ("write to ada@okafor-mail.com", "auto", "large", "guard"),
    ] {
        let reply = send(&gateway, with(ask(text), json!({"model": model}))).await;
        assert_eq!((&*reply.content(), reply.header("x-pointsman-stage")), (answer, stage));
    }
    assert_lacks(gateway.log(), &["nothing but a pin"]);
}

#[tokio::test]
async fn a_budget_that_could_not_hold_is_refused() {
    let pair = Pair::start().await;
    for (budget, more, cause) in [
        ("{amount: 1, per: year}", "", "Valid: day, week, month"),
        ("{per: day}", "", "required"),
        ("{amount: 1, per: day, then: chep}", "", "Did you mean `cheap`?"),
        ("{amount: 1, per: day, then: cheap}, routes: [chat]", "", "add this route"),
        ("{amount: 1, per: day}}, {name: team, key: new", "", "the same `budget`"),
        ("{amount: 1, per: day}", "\nledger: off", "must be on"),
        ("{amount: 1, per: month}", "\nledger: {keep: 7d}", "at least 31d"),
    ] {
        let project = project(&pair, budget);
        project.write("routes.yaml", project.read("routes.yaml") + more);
        assert_has(project.run(&["check"]).failure(), &[cause]);
    }
}

#[tokio::test]
async fn two_hundred_streams_at_once_overshoot_by_at_most_one() {
    // Each is worth 0.04, whether or not it says so beforehand.
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 1, "completion_tokens": 4000}});
    for limit in [json!({"max_tokens": 4000}), json!({})] {
        let pause = Step::Pause(std::time::Duration::from_millis(300));
        let backend =
            Backend::playing(vec![event_stream(), delta("hi"), pause, finish(), event(&usage), event("[DONE]")]).await;
        let gateway = Gateway::start(&format!(
            "server: {{admin_key: sesame, api_keys: [{{name: a, key: k, budget: {{amount: 0.2, per: day}}}}]}}\n\
             backends: {{m: {{url: '{}', price: {{input: 0, output: 10}}}}}}\nroutes: [{{name: a, backend: m}}]",
            backend.url
        ))
        .await;
        let all = (0..200).map(|_| send(&gateway, with(ask_stream("hi"), limit.clone())));
        let replies = futures::future::join_all(all).await;
        let answered = replies.iter().filter(|reply| reply.status == 200).count();
        assert!((1..=6).contains(&answered), "{answered} were answered");
        assert_eq!(replies.iter().filter(|reply| reply.status == 429).count(), 200 - answered);
        // Nothing stays held, so all that is left can still be spent.
        while send(&gateway, ask_stream("hi")).await.status == 200 {}
        assert_eq!(backend.call_count(), 5);
    }
}

#[tokio::test]
async fn what_open_requests_hold_is_a_reason_to_try_again_and_a_client_that_leaves_frees_it() {
    let backend = Backend::start(|call| match &*call.last_text() {
        "slow" => vec![event_stream(), delta("hi"), Step::Hang],
        _ => says(call, "hi"),
    })
    .await;
    let gateway = Gateway::start(&format!(
        "server: {{api_keys: [{{name: a, key: k, budget: {{amount: 1, per: day}}}}]}}\n\
         backends: {{m: {{url: '{}', price: {{input: 0, output: 100}}}}}}\nroutes: [{{name: a, backend: m}}]",
        backend.url
    ))
    .await;
    let open = async |tokens: u32| {
        let request = with(ask_stream("slow"), json!({"max_tokens": tokens}));
        gateway.chat_request(request).bearer_auth("k").send().await.unwrap()
    };
    let _small = open(1000).await;
    let large = open(9500).await;
    let refusal = send(&gateway, ask("hi")).await;
    assert_has(refusal.error(429), &["open requests"]);
    assert_eq!(refusal.header("retry-after"), "1");
    drop(large);
    eventually("there is room again", async || send(&gateway, ask("hi")).await.status == 200).await;
}

#[tokio::test]
async fn renaming_a_key_warns_that_its_budget_starts_again() {
    let pair = Pair::start().await;
    let gateway = project(&pair, "{amount: 4, per: month}").serve().await;
    assert!(
        gateway.edit("routes.yaml", gateway.project.read("routes.yaml").replace("name: team", "name: squad")).await
    );
    gateway.await_log("the key `team` is renamed to `squad`, so its budget starts again").await;
}

#[test]
fn a_budget_needs_a_price_for_all_that_its_key_can_call() {
    let project = |key: &str, route: &str, other: &str| {
        Project::new(&format!(
            "server: {{api_keys: [{{name: a, key: k, budget: {{amount: 1, per: day}}, {key}}}]}}\nrouting: {{default: a}}\n\
             backends: {{m: {{url: 'http://127.0.0.1:1', {}}}, other: {{model: tiny, {other}}}}}\n\
             routes: [{{name: a, backend: m}}, {{name: b, when: {{keywords: b}}, {route}}}]",
            PRICES[0]
        ))
    };
    let hosted = "provider: openai, api_key: k";
    for route in ["backend: other", "backend: m, fallback: [other]", "split: {m: 9, other: 1}"] {
        assert_has(project("", route, hosted).run(&["check"]).failure(), &["budget", "`other`", "Add a `price`"]);
    }
    project("", "backend: other", "provider: ollama").run(&["check"]).success();
    project("routes: [a]", "backend: other", hosted).run(&["check"]).success();
    project("", "backend: m, shadow: {backend: other}", hosted).run(&["check"]).success();

    let mended = project("", "backend: other", hosted);
    mended.write("list.json", r#"{"tiny": {"input_cost_per_token": 1e-07, "output_cost_per_token": 4e-07}}"#);
    mended.run(&["prices", "list.json", "--write"]).success();
    mended.run(&["check"]).success();
}
