//! Keys, rate limits, the admin rules, and web pages.

use crate::support::*;

const KEYS: &str = "server:
  admin_key: admin-secret
  api_keys:
    - {name: all, key: all-secret}
    - {name: small, key: small-secret, routes: [music, chat]}
    - {name: slow, key: slow-secret, requests_per_minute: 3}
    - {name: thrifty, key: thrifty-secret, tokens_per_minute: 15}
";

async fn as_key(gateway: &Gateway, key: &str, path: &str, body: Value) -> Reply {
    let request =
        if body.is_null() { gateway.client.get(format!("{}{path}", gateway.origin)) } else { gateway.post(path, body) };
    Reply::to(request.bearer_auth(format!("{key}-secret"))).await
}

async fn chat_as(gateway: &Gateway, key: &str, body: Value) -> Reply {
    as_key(gateway, key, "/v1/chat/completions", body).await
}

async fn keyed(backend: &Backend, edit: impl Fn(&str) -> String) -> Gateway {
    Project::new(&format!("{KEYS}{}", edit(ASSISTANT))).env("MODEL_URL", &backend.url).serve().await
}

#[tokio::test]
async fn a_key_is_needed_rotates_by_reload_and_goes_nowhere() {
    let backend = Backend::saying("hi").await;
    let gateway = keyed(&backend, str::to_string).await;
    for reply in [
        gateway.chat(ask("hi")).await,
        gateway.get("/v1/models").await,
        as_key(&gateway, "wrong", "/v1/route", ask("hi")).await,
        chat_as(&gateway, "admin", ask("hi")).await,
    ] {
        reply.error(401);
    }
    assert_eq!(chat_as(&gateway, "all", ask("hi")).await.content(), "hi");
    assert_eq!(Reply::to(gateway.chat_request(ask("hi")).header("api-key", "all-secret")).await.content(), "hi");
    let config = gateway.project.read("routes.yaml");
    gateway.project.write("key.txt", "interim-secret");
    assert!(gateway.edit("routes.yaml", config.replace("key: all-secret", "key_file: key.txt")).await);
    assert!(gateway.edit("key.txt", "new-secret\n").await);
    chat_as(&gateway, "all", ask("hi")).await.error(401);
    assert_eq!(chat_as(&gateway, "new", ask("hi")).await.content(), "hi");

    assert!(!gateway.edit("routes.yaml", ASSISTANT).await);
    gateway.chat(ask("hi")).await.error(401);
    let status = as_key(&gateway, "admin", "/admin/status", Value::Null).await;
    assert_has(&status.json()["last_reload"]["error"], &["last client key"]);
    assert!(gateway.edit("routes.yaml", format!("server: {{allow_anonymous: true}}\n{ASSISTANT}")).await);
    assert_lacks(
        format!("{}{:?}{}{}", gateway.log(), backend.calls(), gateway.get("/metrics").await.body, status.body),
        &["-secret"],
    );
}

#[tokio::test]
async fn a_keys_routes_hold_on_every_path() {
    let backend = Backend::start(|call| match call.last_text() {
        text if text.contains("latest_message") => {
            says(call, r#"{"route": "weather", "confidence": 1, "reasoning": ""}"#)
        }
        text if text.contains("blues") => replies(500, "{}"),
        _ => says(call, "hi"),
    })
    .await;
    let edit = |config: &str| {
        let config = config
            .replace("name: music", "name: music\n    on_error: hours")
            .replace("/v1}\"}", "/v1}\", expose: true}");
        config
            .replace("name: bank", "name: bank\n    when: [{keywords: iban}, {key: slow}]")
            .replace("default: chat", "default: chat\n  multi_intent: true")
    };
    let gateway = keyed(&backend, edit).await;
    let rain = "will it rain in Lisbon tomorrow";
    assert_eq!(chat_as(&gateway, "all", ask(rain)).await.header("x-pointsman-route"), "weather");
    assert_eq!(chat_as(&gateway, "slow", ask(rain)).await.header("x-pointsman-route"), "bank");
    for request in [
        ask(rain),
        ask("my iban"),
        dialogue(&[rain, "No.", "and the day after?"]),
        ask("skip this song, and will it rain today"),
    ] {
        assert_lacks(as_key(&gateway, "small", "/v1/route", request).await.body, &["weather", "bank", "umbrella"]);
    }
    for model in ["route/weather", "backend/model"] {
        chat_as(&gateway, "small", with(ask("hi"), json!({"model": model}))).await.error(403);
    }
    assert_lacks(as_key(&gateway, "small", "/v1/models", Value::Null).await.body, &["weather", "backend/"]);
    assert_eq!(chat_as(&gateway, "all", ask("play some blues")).await.content(), "From 9 to 5.");
    chat_as(&gateway, "small", ask("play some blues")).await.error(500);

    let judged =
        gateway.project.read("routes.yaml").replace("multi_intent: true", "judge: {backend: model, when: always}");
    assert!(gateway.edit("routes.yaml", &judged).await);
    assert_eq!(chat_as(&gateway, "all", ask(rain)).await.header("x-pointsman-stage"), "judge");
    assert_eq!(chat_as(&gateway, "small", ask(rain)).await.header("x-pointsman-route"), "chat");
    assert!(gateway.edit("routes.yaml", judged.replace("[music, chat]", "[music]")).await);
    chat_as(&gateway, "small", ask(rain)).await.error(403);
}

#[tokio::test]
async fn requests_and_tokens_are_limited_for_each_key_across_reloads() {
    let backend = Backend::saying("one two three four five six seven eight nine ten").await;
    let gateway = keyed(&backend, str::to_string).await;
    for _ in 0..3 {
        chat_as(&gateway, "slow", ask("hi")).await.content();
    }
    assert!(gateway.reload_after(|| gateway.signal("HUP")).await);
    let refused = chat_as(&gateway, "slow", ask("hi")).await;
    assert_has(refused.error(429), &["3 requests"]);
    assert!((1..=20).contains(&refused.header("retry-after").parse::<u32>().unwrap()));
    // The first is counted by the backend, and the second, a stream without usage, by an estimate.
    for (request, ended) in [(ask("hi"), 4.0), (ask_stream("hi"), 5.0)] {
        chat_as(&gateway, "thrifty", request).await.content();
        gateway.await_metric("requests_total", &["status=\"200\""], ended).await;
    }
    assert_has(chat_as(&gateway, "thrifty", ask("hi")).await.error(429), &["15 tokens"]);
    chat_as(&gateway, "all", ask("hi")).await.content();
}

#[tokio::test]
async fn admin_needs_its_key_unless_the_gateway_is_local_and_keyless() {
    let config = |server: &str| format!("server: {{{server}}}\nroutes: [{{name: a, reply: hi}}]");
    let gateway = Gateway::start(&config("")).await;
    assert_eq!(gateway.get("/admin/status").await.json()["config_version"], 1);
    assert!(gateway.edit("routes.yaml", config("api_keys: [{name: all, key: all-secret}]")).await);
    assert_has(as_key(&gateway, "all", "/admin/status", Value::Null).await.error(403), &["admin_key"]);
    assert!(
        gateway.edit("routes.yaml", config("api_keys: [{name: all, key: all-secret}], admin_key: admin-secret")).await
    );
    as_key(&gateway, "all", "/admin/status", Value::Null).await.error(401);
    assert_eq!(as_key(&gateway, "admin", "/admin/status", Value::Null).await.status, 200);

    let mut apart = Gateway::start(&config("admin_listen: '127.0.0.1:0'")).await;
    for path in ["/metrics", "/admin/status"] {
        apart.get(path).await.error(404);
    }
    apart.origin = format!("http://{}", apart.logged("starting")[0]["admin_address"].as_str().unwrap());
    assert_eq!(
        [
            apart.get("/metrics").await.status,
            apart.get("/admin/status").await.status,
            apart.chat(ask("hi")).await.status
        ],
        [200, 200, 404]
    );
}

#[tokio::test]
async fn a_keyless_gateway_refuses_pages_and_hosts_that_are_not_listed() {
    let server = "server: {cors_origins: ['https://Chat.example/'], allowed_hosts: [llm.example]}";
    let gateway = Gateway::start(&format!("{server}\nroutes: [{{name: a, reply: hi}}]")).await;
    let cases = [
        ("origin", "https://other.example", 403),
        ("origin", "null", 403),
        ("host", "other.example", 403),
        ("host", "127.0.0.1.other.example", 403),
        ("origin", &gateway.origin, 200),
        ("origin", "https://chat.example", 200),
        ("host", "llm.example:80", 200),
        ("host", "[::1]:1", 200),
    ];
    for (name, value, status) in cases {
        assert_eq!(
            Reply::to(gateway.chat_request(ask("hi")).header(name, value)).await.status,
            status,
            "{name}: {value}"
        );
    }
    let from_page = |method, path: &str| {
        Reply::to(
            gateway
                .client
                .request(method, format!("{}{path}", gateway.origin))
                .header("origin", "https://chat.example"),
        )
    };
    let asked = from_page(reqwest::Method::OPTIONS, "/v1/chat/completions").await;
    assert_eq!((asked.status, asked.header("access-control-allow-origin")), (204, "https://chat.example"));
    from_page(reqwest::Method::GET, "/admin/status").await.error(403);
}

#[tokio::test]
async fn a_keyless_gateway_shows_its_admin_to_nobody_behind_a_proxy() {
    let gateway = Gateway::start("routes: [{name: a, reply: hi}]").await;
    for (name, value) in
        [("x-forwarded-for", "203.0.113.7"), ("forwarded", "for=203.0.113.7"), ("x-real-ip", "203.0.113.7")]
    {
        let request = gateway.client.get(format!("{}/admin/traffic", gateway.origin)).header(name, value);
        assert_has(Reply::to(request).await.error(403), &["proxy", "`server.admin_key`"]);
        assert_eq!(Reply::to(gateway.chat_request(ask("hi")).header(name, value)).await.content(), "hi");
    }
    gateway.admin("traffic").await;
}

#[tokio::test]
async fn metrics_by_key_need_the_admin_key_or_the_admins_own_address() {
    let backend = Backend::saying("hi").await;
    for more in ["", "admin_listen: '127.0.0.1:0'"] {
        let gateway = Gateway::start(&format!(
            "server: {{admin_key: admin-secret, api_keys: [{{name: payroll, key: all-secret, budget: {{amount: 9, per: day}}}}], {more}}}\n\
             backends: {{m: {{url: '{}', {}}}}}\nroutes: [{{name: a, backend: m}}]",
            backend.url, PRICES[0]
        ))
        .await;
        gateway.line_of(&chat_as(&gateway, "all", ask("hi")).await).await;
        let shown = match gateway.logged("starting")[0]["admin_address"].as_str() {
            Some(address) => Reply::to(gateway.client.get(format!("http://{address}/metrics"))).await,
            None => {
                for open in [gateway.get("/metrics").await, as_key(&gateway, "all", "/metrics", Value::Null).await] {
                    assert_has(&open.body, &["pointsman_cost_total{"]);
                    assert_lacks(&open.body, &["payroll"]);
                }
                as_key(&gateway, "admin", "/metrics", Value::Null).await
            }
        };
        assert_has(shown.body, &["key_cost_total{key=\"payroll\"}", "budget_used_ratio{key=\"payroll\"}"]);
    }
}
