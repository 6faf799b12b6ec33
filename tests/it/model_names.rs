//! `models`, `routing.other_models`, a route's `defaults`, and the name that was asked for.

use crate::support::*;

pub const PRICES: &str = r#"{
  "big": {"litellm_provider": "openai", "input_cost_per_token": 0.01, "output_cost_per_token": 0.1},
  "tiny": {"litellm_provider": "openai", "input_cost_per_token": 0.001, "output_cost_per_token": 0.001}
}"#;

fn named(model: &str, text: &str) -> Value {
    with(ask(text), json!({"model": model}))
}

async fn as_key(gateway: &Gateway, key: &str, body: Value) -> Reply {
    Reply::to(gateway.chat_request(body).bearer_auth(key)).await
}

async fn listed(gateway: &Gateway, key: &str) -> Vec<String> {
    let list = Reply::to(gateway.client.get(format!("{}/v1/models", gateway.origin)).bearer_auth(key)).await.json();
    list["data"].as_array().unwrap().iter().map(|entry| entry["id"].as_str().unwrap().into()).collect()
}

/// It lists three models, and says which one it was asked for.
async fn provider() -> Backend {
    Backend::start(|call| match &*call.target {
        "/v1/models" => replies(200, json!({"data": [{"id": "big"}, {"id": "tiny"}, {"id": "claude-x"}]})),
        _ => says(call, call.json()["model"].as_str().unwrap()),
    })
    .await
}

#[tokio::test]
async fn each_name_leads_where_it_says_and_is_listed_for_the_keys_that_may_use_it() {
    let (open, down) = (provider().await, Backend::playing(replies(500, "{}")).await);
    let gateway = Gateway::start(&format!(
        "server: {{admin_key: sesame, api_keys: [{{name: all, key: all}}, {{name: few, key: few, routes: [refunds]}}]}}
backends:
  open: {{url: '{0}', api_key: the-providers-key}}
  large: {{url: '{1}', model: big, fallback: [spare]}}
  spare: {{url: '{0}', model: spare}}
  vectors: {{url: '{0}', model: small, api: embeddings}}
models:
  gpt-4o: {{backend: large}}
  support-bot: {{route: refunds}}
  fast: {{backend: open, model: tiny}}
  embed: {{backend: vectors}}
  'acme/*': {{backend: open}}
  'acme/claude-*': {{route: refunds}}
  'claude-*': {{backend: open, model: 'claude-*'}}
  'smart-*': {{route: auto}}
routing: {{default: chat, other_models: refuse, allow_pinning: false}}
routes:
  - {{name: private, guard: true, when: {{contains: card}}, reply: No cards.}}
  - {{name: refunds, reply: Refunded.}}
  - {{name: chat, backend: spare}}",
        open.url, down.url
    ))
    .await;
    for (model, answer) in [
        ("gpt-4o", "spare"),
        ("support-bot", "Refunded."),
        ("fast", "tiny"),
        ("acme/big", "big"),
        ("acme/claude-x", "Refunded."),
        ("claude-x", "claude-x"),
        ("smart-1", "spare"),
        ("auto", "spare"),
    ] {
        assert_eq!(as_key(&gateway, "all", named(model, "hi")).await.content(), answer, "{model}");
        assert_eq!(as_key(&gateway, "all", named(model, "4111 1111 1111 1111")).await.content(), "No cards.");
    }
    assert_eq!(down.calls()[0].json()["model"], "big");
    as_key(&gateway, "all", with(named("acme/tiny", "hi"), json!({"models": ["big"]}))).await.content();
    assert_lacks(open.last_call().body, &["big"]);

    let calls = open.call_count();
    let typo = as_key(&gateway, "all", named("gpt4o", "4111 1111 1111 1111")).await;
    assert_eq!(
        (&*typo.error(404), &typo.json()["error"]["code"]),
        ("No such model. Did you mean `gpt-4o`?", &json!("model_not_found"))
    );
    for unknown in ["acme/", "route/chat", &format!("acme/{}", "x".repeat(300))] {
        as_key(&gateway, "all", named(unknown, "hi")).await.error(404);
    }
    assert_has(as_key(&gateway, "all", named("embed", "hi")).await.error(400), &["only embeddings"]);
    as_key(&gateway, "few", named("acme/big", "hi")).await.error(403);
    assert_lacks(as_key(&gateway, "few", named("gpt4o", "hi")).await.error(404), &["gpt-4o"]);
    assert_eq!(open.call_count(), calls);

    assert_eq!(listed(&gateway, "few").await, ["auto", "support-bot"]);
    let all = ["auto", "gpt-4o", "support-bot", "fast", "embed", "acme/big", "acme/tiny", "claude-x"];
    assert_eq!(listed(&gateway, "all").await, all);
    assert_eq!(listed(&gateway, "all").await, all);
    assert_eq!(
        (open.call_count() - calls, &*open.last_call().headers["authorization"]),
        (1, "Bearer the-providers-key")
    );
    for (key, status) in [("all", 200), ("few", 404)] {
        let one = gateway.client.get(format!("{}/v1/models/acme/new", gateway.origin)).bearer_auth(key);
        assert_eq!(Reply::to(one).await.status, status);
    }
}

#[tokio::test]
async fn a_backend_that_gives_no_list_leaves_the_other_names_and_a_clients_key_lists_only_its_own() {
    let silent = Backend::playing(vec![Step::Hang]).await;
    let own = Backend::start(|call| replies(200, json!({"data": [{"id": call.headers["x-api-key"]}]}))).await;
    let gateway = Gateway::start(&format!(
        "backends: {{silent: {{url: '{}'}}, own: {{provider: anthropic, url: '{}', auth: client}}}}
models: {{'a/*': {{backend: silent}}, 'anthropic/*': {{backend: own}}, b: {{backend: silent}}}}
routes: [{{name: chat, reply: ok}}]",
        silent.url, own.url
    ))
    .await;
    assert_eq!(listed(&gateway, "for-openai").await, ["auto", "b", "route/chat"]);
    assert_eq!(own.call_count(), 0);
    for key in ["first", "second"] {
        let asking = gateway.client.get(format!("{}/v1/models", gateway.origin)).header("x-api-key", key);
        let list = Reply::to(asking.header("anthropic-version", "2023-06-01")).await.json();
        assert_eq!(list["last_id"], format!("anthropic/{key}"));
    }
}

#[tokio::test]
async fn a_config_of_the_last_release_answers_every_name_as_it_did() {
    let backend = provider().await;
    let gateway = Gateway::start(&format!(
        "backends:
  open: {{url: '{0}'}}
  large: {{url: '{0}', model: big, expose: true}}
  vectors: {{url: '{0}', model: text-embedding-3-small, api: embeddings}}
routing: {{default: chat}}
routes: [{{name: kept, when: {{model: 'gpt-4*'}}, backend: large}}, {{name: chat, backend: open}}]",
        backend.url
    ))
    .await;
    for (model, answer, stage) in [
        ("gpt-4o", "big", "rule"),
        ("route:kept", "big", "pin"),
        ("backend/large", "big", "pin"),
        ("auto", "auto", "default"),
        ("big", "big", "default"),
        ("large", "large", "default"),
        ("a typo", "a typo", "default"),
        ("openai/*", "openai/*", "default"),
        ("text-embedding-3-small", "text-embedding-3-small", "default"),
    ] {
        let reply = gateway.chat(named(model, "hi")).await;
        assert_eq!((&*reply.content(), reply.header("x-pointsman-stage")), (answer, stage));
    }
    gateway.chat(named("backend/open", "hi")).await.error(404);
    Reply::to(gateway.post("/v1/embeddings", json!({"model": "big", "input": "a"}))).await.error(404);
    assert_eq!(listed(&gateway, "any").await, ["auto", "route/kept", "route/chat", "backend/large"]);
}

#[tokio::test]
async fn the_name_is_recorded_prices_a_wildcard_and_is_what_the_saving_is_measured_against() {
    let backend = provider().await;
    let project = Project::new(&format!(
        "server: {{admin_key: sesame, api_keys: [{{name: free, key: free}}, {{name: capped, key: capped, budget: {{amount: 0.3, per: day}}}}]}}
price_list: prices.json
backends:
  open: {{provider: openai, url: '{0}', api: chat}}
  small: {{provider: openai, url: '{0}', api: chat, model: tiny}}
  middle: {{url: '{0}', model: mid, price: {{input: 2000, output: 2000}}}}
models: {{'openai/*': {{backend: open}}}}
routes: [{{name: chat, backend: small}}]",
        backend.url
    ));
    project.write("prices.json", PRICES);
    let gateway = project.serve().await;
    let key = format!("sk-proj-{}", "Ab3dEf6hIj9kLm2nOp5q".repeat(2));
    for model in ["openai/big", "openai/new", "big", "mid", "auto", "<b>my secret plan</b>", &key] {
        as_key(&gateway, "free", named(model, "hi")).await.content();
    }
    let calls = backend.call_count();
    assert_eq!(as_key(&gateway, "capped", named("openai/new", "hi")).await.json()["error"]["code"], "model_unpriced");
    assert_eq!(backend.call_count(), calls);
    let last = as_key(&gateway, "capped", named("openai/big", "hi")).await;
    assert_eq!(gateway.line_of(&last).await["model"], "openai/big");
    as_key(&gateway, "capped", named("openai/tiny", "hi")).await.error(429);

    let groups = gateway.admin("spend?by=model").await["groups"].clone();
    let figures = |model: &str| {
        let group = groups.as_array().unwrap().iter().find(|group| group["model"] == model).unwrap();
        json!([group["cost"], group["saving"]])
    };
    let models = ["openai/big", "openai/new", "big", "mid", "auto", "(not a name)"];
    let expected = json!([[0.74, 0.0], [null, null], [0.01, 0.36], [0.01, 0.01], [0.01, 0.0], [0.01, 0.0]]);
    assert_eq!(json!(models.map(figures)), expected);
    for path in ["traffic?model=mid", "decisions?model=mid"] {
        assert_eq!(gateway.admin(path).await.to_string().matches("\"model\":\"mid\"").count(), 1, "{path}");
    }
    assert_has(project.run_beside(&["report", "--by", "model"]).await.success(), &["openai/big", "saved 0.37"]);
    assert_lacks(gateway.log() + &groups.to_string(), &["secret plan", &key]);
}

#[tokio::test]
async fn a_routes_defaults_give_way_to_the_client_in_every_protocol() {
    let backend = Backend::saying("ok").await;
    let gateway = Gateway::start(&format!(
        "backends: {{m: {{url: '{}', model: m}}}}
routes: [{{name: a, backend: m, params: {{top_p: 0.5}}, defaults: {{max_tokens: 99, temperature: 0.2, stop: [END]}}}}]",
        backend.url
    ))
    .await;
    for (path, body, expected) in [
        ("chat/completions", with(ask("hi"), json!({"temperature": null, "top_p": 1})), json!([99, 0.2, ["END"]])),
        (
            "chat/completions",
            with(ask("hi"), json!({"max_completion_tokens": 5, "temperature": 0})),
            json!([5, 0, ["END"]]),
        ),
        ("responses", json!({"input": "hi", "store": false}), json!([99, 0.2, ["END"]])),
        ("responses", json!({"input": "hi", "store": false, "max_output_tokens": 20}), json!([20, 0.2, ["END"]])),
        ("messages", with(ask("hi"), json!({"max_tokens": 7, "stop_sequences": ["X"]})), json!([7, 0.2, ["X"]])),
    ] {
        assert_eq!(Reply::to(gateway.post(&format!("/v1/{path}"), &body)).await.status, 200);
        let sent = backend.last_call().json();
        let limits: Vec<_> = ["max_tokens", "max_completion_tokens"].iter().filter_map(|key| sent.get(key)).collect();
        assert_eq!((limits.len(), &sent["top_p"]), (1, &json!(0.5)), "{sent}");
        assert_eq!(json!([limits[0], sent["temperature"], sent["stop"]]), expected, "{body}");
    }
}

#[test]
fn check_names_what_is_wrong_with_a_name() {
    let check = |more: &str| {
        let backends = "backends: {m: {url: 'http://a/v1', model: m}, open: {url: 'http://a/v1'}}";
        let routes = if more.contains("routes:") { "" } else { "routes: [{name: a, reply: ok}]" };
        Project::new(&format!("{backends}\n{more}\n{routes}")).run(&["check"])
    };
    for (more, message) in [
        ("models: {x: {backend: n}}", "routes.yaml:2: models.x.backend: no backend is named `n`"),
        ("models: {x: {backend: m, route: a}}", "either `backend` or `route`"),
        ("models: {'a*b*': {backend: open}}", "one `*` at most"),
        ("models: {x: {backend: m, model: y}}", "names its own `model`"),
        ("models: {x: {backend: open, model: 'y*'}}", "only if the name has one"),
        ("price_list: missing.json", "cannot read"),
        (
            "models: {'*': {backend: open}}\nserver: {api_keys: [{name: k, key: k, budget: {amount: 1, per: day}}]}",
            "calls to `open`",
        ),
        ("routes: [{name: a, backend: m, params: {seed: 1}, defaults: {seed: 2}}]", "`params` sets this too"),
    ] {
        assert_has(check(more).failure(), &[message]);
    }
    let idle = check("routing: {other_models: refuse}\nroutes: [{name: a, when: {model: 'gpt-*'}, reply: ok}]");
    assert_has(idle.stderr, &["never matches"]);
}

#[test]
fn every_shipped_config_with_keys_refuses_other_names() {
    let files = walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/deploy")).into_iter().map(Result::unwrap);
    let texts = files.filter(|file| file.path().extension().is_some_and(|it| it == "yaml"));
    let texts = texts.map(|file| std::fs::read_to_string(file.path()).unwrap());
    let shared: Vec<String> = texts.filter(|text| text.contains("api_keys:")).collect();
    assert!(shared.len() >= 3);
    shared.iter().for_each(|text| assert_has(text, &["other_models: refuse"]));
}
