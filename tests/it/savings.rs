//! What the report says was spent and saved.

use crate::support::*;

/// A million tokens in and a hundred thousand out, of which a last message "cached" has nine tenths from the cache.
fn counting(call: &Call) -> Script {
    let cached = if call.last_text() == "cached" { 900_000 } else { 0 };
    let usage = json!({"prompt_tokens": 1_000_000, "completion_tokens": 100_000, "prompt_tokens_details": {"cached_tokens": cached}});
    replies(
        200,
        with(completion(json!({"content": r#"{"route": "small", "confidence": 1}"#})), json!({"usage": usage})),
    )
}

async fn gateway(backend: &Backend, more: &str) -> Gateway {
    let url = &backend.url;
    Gateway::start(&format!(
        "backends:\n  small: {{url: '{url}', price: {{input: 1, output: 10}}}}\n  '=free': {{url: '{url}'}}\n  \
           large: {{url: '{url}', price: {{input: 10, output: 50, cached_input: 1}}}}\n\
         routing: {{default: small, judge: {{backend: small, when: always}}}}\n\
         routes: [{{name: small, backend: small}}, {{name: large, backend: large}}, {{name: free, backend: '=free'}}]\n{more}"
    ))
    .await
}

async fn send(gateway: &Gateway, model: &str, turns: &[&str]) {
    gateway.chat(with(dialogue(turns), json!({"model": model}))).await.content();
}

async fn costs(gateway: &Gateway) -> [f64; 2] {
    let total = &gateway.get("/admin/spend").await.json()["total"];
    ["cost", "baseline_cost"].map(|field| (total[field].as_f64().unwrap() * 10.0).round() / 10.0)
}

#[tokio::test]
async fn the_saving_is_net_of_the_judge_and_an_unpriced_call_is_no_part_of_it() {
    let backend = Backend::start(counting).await;
    let gateway = gateway(&backend, "").await;
    for model in ["auto", "route/large", "route/free"] {
        send(&gateway, model, &["hi"]).await;
    }
    assert_eq!(costs(&gateway).await, [2.0 + 2.0 + 15.0, 15.0 + 15.0]);
    assert_eq!(gateway.metric("baseline_cost_total", &["route=\"small\""]).await, 15.0);
    let by_backend = gateway.get("/admin/spend?by=backend,day&since=1h").await.json();
    assert_eq!(
        json!(["backend", "requests", "cost", "unpriced_calls"].map(|it| &by_backend["groups"][2][it])),
        json!(["=free", 1, null, 1])
    );
    assert_eq!(
        gateway.project.run(&["report", "--json", "--by", "backend,day"]).json()["groups"],
        by_backend["groups"]
    );
    assert_has(
        gateway.project.run(&["report"]).success(),
        &[
            "`large`, or to the priced model that it named, would have cost 30.00",
            "saved 11.00 (36.7%)",
            "1 unpriced call",
        ],
    );
    assert_has(
        gateway.project.run(&["report", "--csv", "--by", "backend"]).success(),
        &["\n\"'=free\",1,1,\"\"", "\n\"small\",1,2,4.0,15.0,11.0,"],
    );
    assert_eq!(gateway.get("/admin/spend?until=2001-01-01").await.json()["groups"], json!([]));
    for (query, cause) in [("by=rout", "Did you mean `route`?"), ("since=yesterday", "such as 7d"), ("key=a", "`by`")] {
        assert_has(gateway.get(&format!("/admin/spend?{query}")).await.error(400), &[cause]);
    }
}

#[tokio::test]
async fn a_prompt_cache_that_routing_loses_counts_against_it() {
    let backend = Backend::start(counting).await;
    let long = "word ".repeat(100_000);
    let staying = gateway(&backend, "").await;
    send(&staying, "route/large", &[&long]).await;
    // Its cache has expired, which is not routing's doing.
    send(&staying, "route/large", &[&long, "a", "b"]).await;
    send(&staying, "route/large", &[&long, "a", "b", "c", "cached"]).await;
    assert_eq!(costs(&staying).await, [15.0 + 15.0 + 6.9; 2]);

    let straying = gateway(&backend, "").await;
    send(&straying, "route/large", &[&long]).await;
    send(&straying, "route/small", &[&long, "a", "b"]).await;
    send(&straying, "route/large", &[&long, "a", "b", "c", "d"]).await;
    assert_eq!(costs(&straying).await, [15.0 + 2.0 + 15.0, 15.0 + 6.0 + 6.0]);
    assert_has(straying.project.run(&["report"]).success(), &["routing lost"]);
}

#[tokio::test]
async fn the_baseline_can_be_named_and_a_long_prompt_has_its_own_price() {
    let backend = Backend::start(counting).await;
    let gateway = gateway(&backend, "ledger: {baseline: small}").await;
    let tiered = "cached_input: 1, above: {tokens: 200000, input: 20, output: 100}";
    assert!(gateway.edit("routes.yaml", gateway.project.read("routes.yaml").replace("cached_input: 1", tiered)).await);
    send(&gateway, "route/large", &["hi"]).await;
    assert_eq!(costs(&gateway).await, [30.0, 2.0]);
}

#[tokio::test]
async fn a_dear_backend_that_answers_for_no_route_makes_no_saving() {
    let backend = Backend::start(counting).await;
    for (route, routing) in
        [("", ""), ("fallback: [dear]", ""), ("shadow: {backend: dear, share: 0}", ""), ("", "judge: {backend: dear}")]
    {
        let gateway = Gateway::start(&format!(
            "backends: {{used: {{url: '{0}', price: {{input: 1, output: 10}}}}, dear: {{url: '{0}', price: {{input: 10, output: 50}}}}}}\n\
             routing: {{{routing}}}\nroutes: [{{name: a, backend: used, {route}}}]",
            backend.url
        ))
        .await;
        send(&gateway, "route/a", &["hi"]).await;
        assert_eq!(costs(&gateway).await, [2.0, 2.0], "{route}{routing}");
        assert_eq!(gateway.admin("spend").await["baseline"], "used");
    }
}
