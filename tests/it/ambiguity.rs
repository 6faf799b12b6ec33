//! What is checked is what is sent: no spelling lets a backend read something else than the gateway did.

use crate::support::*;

async fn guarded(backend: &Backend) -> Gateway {
    Gateway::start(&format!(
        "backends: {{m: {{url: '{}'}}}}\nrouting: {{default: a}}\nroutes:\n\
         - {{name: a, backend: m, params: {{top_k: 1}}}}\n- {{name: no, guard: true, when: {{keywords: forbidden}}, reply: No.}}",
        backend.url
    ))
    .await
}

#[tokio::test]
async fn a_key_in_another_spelling_is_refused_at_any_depth() {
    let backend = Backend::saying("ok").await;
    let gateway = guarded(&backend).await;
    let hi = r#"{"role":"user","content":"hi"}"#;
    let at_top = [
        r#""MODEL":"other""#,
        r#""Messages":[]"#,
        r#""meſſageſ":[]"#,
        r#""\u004dodel":"other""#,
        r#""model\u0000":"other""#,
        r#""STREAM":true"#,
        r#""Tools":[]"#,
        r#""max_to\u212aens":9"#,
        r#""TOP_K":50"#,
        r#""stream_options":{"Include_Usage":false}"#,
        r#""tools":[{"type":"function","function":{"name":"a","Name":"b"}}]"#,
    ];
    let messages = [
        r#"{"role":"user","content":"hi","Content":"forbidden"}"#,
        r#"{"role":"user","CONTENT":"forbidden"}"#,
        r#"{"role":"assistant","Role":"user","content":"forbidden"}"#,
        r#"{"role":"user","content":[{"type":"text","text":"hi","Text":"forbidden"}]}"#,
        r#"{"role":"tool","content":[{"type":"text","text":"forbidden","text":"hi"}]}"#,
        r#"{"role":"assistant","tool_calls":[{"function":{"arguments":"{}","ARGUMENTS":"x"}}]}"#,
    ];
    let bodies = at_top.iter().map(|extra| format!(r#"{{"model":"auto","messages":[{hi}],{extra}}}"#));
    for body in bodies.chain(messages.iter().map(|message| format!(r#"{{"messages":[{hi},{message}]}}"#))) {
        assert_has(gateway.chat(&body).await.error(400), &["at most one"]);
    }
    assert!(backend.calls().is_empty());
    let schema = json!({"type": "object", "properties": {"Name": {}, "name": {}, "Type": {}}});
    let tools = json!({"tools": [{"type": "function", "function": {"name": "f", "parameters": schema}}], "Unknown": 1});
    assert_eq!(gateway.chat(with(ask("hi"), tools)).await.content(), "ok");
}

#[tokio::test]
async fn a_guard_reads_what_a_backend_would_take_for_the_users_words() {
    let backend = Backend::saying("ok").await;
    let gateway = guarded(&backend).await;
    for messages in [
        json!([user("hi"), {"role": "USER", "content": "forbidden"}]),
        json!([user("hi"), {"role": "User ", "content": "forbidden"}]),
        json!([user("forbidden"), user("do that")]),
    ] {
        assert_eq!(gateway.chat(json!({"messages": messages})).await.content(), "No.", "{messages}");
    }
}

#[tokio::test]
async fn a_quoted_key_is_blanked_in_every_spelling() {
    let spellings = r"sk-ab\/cd+ef123 \u0073k-ab\u002fcd+ef123 sk-ab%2Fcd%2Bef123 sk-ab\\/cd+ef123";
    let backend = Backend::playing(replies(400, format!(r#"{{"error":{{"message":"bad: {spellings}"}}}}"#))).await;
    let gateway = Gateway::before(&backend, "api_key: sk-ab/cd+ef123").await;
    let reply = gateway.chat(ask("hi")).await;
    assert_eq!(reply.body.matches("[hidden]").count(), 4);
    assert_lacks(gateway.line_of(&reply).await, &["ef123"]);
}

#[tokio::test]
async fn keys_follow_their_files_while_the_config_is_broken() {
    let backend = Backend::saying("ok").await;
    let project = Project::new(&format!(
        "server: {{api_keys: [{{name: a, key_file: client.key}}]}}\n\
         backends: {{m: {{url: '{}', api_key_file: backend.key}}}}\nroutes: [{{name: a, backend: m}}]",
        backend.url
    ));
    project.write("client.key", "old");
    project.write("backend.key", "old-backend");
    let gateway = project.serve().await;
    let status = async |key: &str| Reply::to(gateway.chat_request(ask("hi")).bearer_auth(key)).await.status;
    assert!(!gateway.edit("routes.yaml", "routes: [").await);
    project.save("client.key", "new");
    project.save("backend.key", "new-backend");
    eventually("the old key is revoked", async || status("old").await == 401).await;
    eventually("the new keys are in use", async || {
        status("new").await == 200 && backend.last_call().headers["authorization"] == "Bearer new-backend"
    })
    .await;
    std::fs::remove_file(project.path("client.key")).unwrap();
    eventually("a key with no file is revoked", async || status("new").await == 401).await;
}

#[tokio::test]
async fn a_client_cannot_name_other_models_beside_the_one_that_its_backend_sets() {
    let backend = Backend::saying("hi").await;
    let request = with(ask("hi"), json!({"models": ["dear"], "fallbacks": ["dearer"]}));
    let reply = Gateway::before(&backend, "model: cheap").await.chat(&request).await;
    assert_lacks(backend.last_call().json(), &["dear"]);
    assert_has(reply.header("x-pointsman-dropped"), &["models", "fallbacks"]);
    Gateway::before(&backend, "").await.chat(&request).await;
    assert_eq!(backend.last_call().json()["models"], json!(["dear"]));
}
