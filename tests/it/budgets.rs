//! A key's budget.

use crate::support::*;

/// A call to `large` costs 1, and one to `small` nothing.
fn project(pair: &Pair, budget: &str) -> Project {
    Project::new(&format!(
        "server: {{api_keys: [{{name: team, key: k, budget: {budget}}}, {{name: other, key: o}}]}}\n\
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
    let (mut one, another) = (project.serve().await, project.serve().await);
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
        ("{amount: 1, per: week}", "", "Valid: day, month"),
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
