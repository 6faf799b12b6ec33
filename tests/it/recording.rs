//! What is recorded, what never is, and for how long.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{protocols::send_to, support::*};

const ROUTES: &str = "routing: {default: open}\nroutes:\n- {name: open, reply: hi}\n";

#[tokio::test]
async fn by_default_the_store_has_no_text() {
    let backend = Backend::saying("a zebra answer").await;
    let mut gateway = Gateway::start(&format!(
        "server: {{log_text: true}}\nbackends: {{a: {{url: '{0}'}}, b: {{url: '{0}'}}, c: {{url: '{0}'}}}}\n\
         routes: [{{name: r, utterances: [hello], split: {{a: 1, b: 1}}, shadow: {{backend: c}}, cache: {{match: meaning}}}}]",
        backend.url
    ))
    .await;
    let messages = json!([user("a zebra question")]);
    for (api, body) in [
        ("chat", json!({"messages": messages})),
        ("messages", json!({"messages": messages, "max_tokens": 9})),
        ("responses", json!({"input": messages, "store": false})),
    ] {
        assert_eq!(send_to(&gateway, api, body).await.status, 200);
    }
    gateway.await_metric("shadow_requests_total", &["ok"], 3.0).await;
    gateway.signal("TERM");
    gateway.exit_code().await;
    assert_eq!(gateway.project.run(&["report", "--json"]).json()["total"]["calls"], 6);
    assert_eq!(gateway.project.stored_with("zebra"), Vec::<std::path::PathBuf>::new());
}

#[tokio::test]
async fn private_data_is_masked_wherever_it_stands_and_its_rules_still_replay() {
    let mut gateway = Gateway::start(&format!("ledger: {{record: {{}}}}\n{ROUTES}")).await;
    let file = format!("data:text/plain;base64,{}", BASE64_STANDARD.encode("536-22-1876 is the number"));
    let call = json!({"id": "c", "type": "function", "function": {"name": "f", "arguments": r#"{"note": "paid\n5555555555554444"}"#}});
    let used = json!({"type": "tool_use", "id": "c", "name": "f", "input": {"phone": 4155552671u64, "api_key": "a1b2c3d4e5f6g7h8i9j0k1l2m3"}});
    let picture = json!({"type": "image_url", "image_url": {"url": format!("data:image/png;base64,iVBORw0KGgo{}", "Qpixels9".repeat(99))}});
    let requests = [
        ("chat", json!({"messages": [user("an ordinary zebra for ann.lee@corp.org")], "user": "bob.ray@corp.org"})),
        (
            "chat",
            json!({"messages": [user("x"), {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c", "content": "ok"}]}),
        ),
        ("chat", json!({"messages": [{"role": "user", "content": [{"type": "file", "file": {"file_data": file}}]}]})),
        ("chat", json!({"messages": [{"role": "user", "content": [picture]}]})),
        ("messages", json!({"max_tokens": 9, "messages": [user("x"), {"role": "assistant", "content": [used]}]})),
        ("responses", json!({"store": false, "instructions": "IBAN DE89 3704 0044 0532 0130 00", "input": "x"})),
    ];
    for (api, body) in &requests {
        assert_eq!(send_to(&gateway, api, body).await.status, 200);
    }
    let headed = gateway
        .chat_request(ask("x"))
        .bearer_auth("opensesame")
        .header("x-auth-token", "letmein")
        .header("x-forwarded-for", "8.8.4.4");
    Reply::to(headed).await.content();
    gateway.signal("TERM");
    gateway.exit_code().await;

    let project = &gateway.project;
    assert!(!project.stored_with("an ordinary zebra for [masked email]").is_empty());
    let values = [
        "ann.lee",
        "bob.ray",
        "5555555555554444",
        &file[23..35],
        "Qpixels9Q",
        "4155552671",
        "a1b2c3d4",
        "3704 0044",
        "opensesame",
        "letmein",
        "8.8.4.4",
    ];
    values.iter().for_each(|value| assert!(project.stored_with(value).is_empty(), "{value}"));
    let moved = |when: &str| {
        project.write("new.yaml", format!("{ROUTES}- {{name: caught, guard: true, reply: no, when: {{{when}}}}}"));
        project.run(&["replay", "new.yaml", "--json"]).json()["changed"].clone()
    };
    for kind in ["email", "card", "ssn", "phone", "secret", "iban"] {
        assert_eq!(moved(&format!("contains: {kind}")), 1, "{kind}");
    }
    assert_eq!([moved("contains: ip"), moved("has_images: true")], [0, 1]);
}

#[tokio::test]
async fn keys_and_routes_opt_out_and_only_the_admin_reads() {
    let gateway = Gateway::start(&format!(
        "server: {{admin_key: sesame, api_keys: [{{name: a, key: a}}, {{name: shy, key: s, record: false}}]}}\n\
         ledger: {{record: {{}}}}\n{ROUTES}- {{name: legal, when: {{keywords: lawsuit}}, reply: hi, record: false}}"
    ))
    .await;
    for (key, text) in [("s", "a shy zebra"), ("a", "a lawsuit zebra"), ("a", "an open giraffe")] {
        Reply::to(gateway.chat_request(ask(text)).bearer_auth(key)).await.content();
    }
    Reply::to(gateway.post("/admin/chat", ask("an admin's zebra")).bearer_auth("sesame")).await.content();
    assert_has(gateway.admin("traffic").await, &["an open giraffe"]);
    assert!(gateway.project.stored_with("zebra").is_empty());
    for path in ["traffic", "review", "comparisons", "replay"] {
        Reply::to(gateway.client.get(format!("{}/admin/{path}", gateway.origin)).bearer_auth("a")).await.error(401);
    }
}

#[tokio::test]
async fn a_share_is_kept_within_its_size_and_leaves_the_files_when_its_time_is_up() {
    let gateway = Gateway::start(&format!("ledger: {{record: {{share: 0.25}}}}\n{ROUTES}")).await;
    let kept = async || Reply::to(gateway.post("/admin/replay", ROUTES)).await.json()["requests"].as_u64().unwrap();
    for _ in 0..800 {
        gateway.chat(ask("hello")).await.content();
    }
    assert!((130..270).contains(&kept().await));

    let gateway = Gateway::start(&format!("ledger: {{record: {{keep: 8s, size: 5KiB}}}}\n{ROUTES}")).await;
    let kept = async || Reply::to(gateway.post("/admin/replay", ROUTES)).await.json()["requests"].as_u64().unwrap();
    for _ in 0..30 {
        gateway.chat(ask("a zebra")).await.content();
        tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    }
    eventually("the oldest have gone", async || (1..10).contains(&kept().await)).await;
    eventually("all have gone", async || kept().await == 0).await;
    eventually("the files have gone", async || gateway.project.stored_with("zebra").is_empty()).await;
}
