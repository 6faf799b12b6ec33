//! What a new user meets: `init`, `.env`, completions and the debug log.

use crate::support::*;

async fn listing(path: &'static str, models: Value) -> (Backend, String) {
    let script = move |call: &Call| if call.target == path { replies(200, &models) } else { replies(404, "{}") };
    let server = Backend::start_with(false, script).await;
    let address = server.url.trim_start_matches("http://").trim_end_matches("/v1").to_string();
    (server, address)
}

/// The backends of the config that `init` writes, once that has passed its check.
async fn initialised(project: Project) -> String {
    project.run_beside(&["init"]).await.success();
    assert_has(project.run(&["check"]).success(), &["is valid"]);
    project.read("routes.yaml").lines().filter(|line| !line.trim_start().starts_with('#')).collect()
}

#[tokio::test]
async fn init_takes_a_cheap_and_a_strong_model_from_what_it_finds() {
    let model =
        |name: &str, size: u64, family: &str| json!({"name": name, "size": size, "details": {"family": family}});
    let cloud = json!({"name": "huge:cloud", "size": 300, "remote_host": "https://elsewhere.invalid"});
    let models =
        [model("mid:4b", 4000, "llama"), model("big\"${X}: 9b", 9000, "qwen3"), model("tiny:1b", 1000, "llama")];
    let others = [model("all-minilm", 40, "bert"), model("qwen3-embedding", 99_000, "qwen3"), cloud];
    let (_ollama, host) = listing("/api/tags", json!({"models": ([models, others].concat())})).await;
    let beside_ollama = || Project::empty().env("OLLAMA_HOST", &host);
    let cheap = format!(r#"cheap: {{provider: ollama, model: "tiny:1b", url: "http://{host}/v1"}}"#);
    assert_has(initialised(beside_ollama()).await, &[&cheap, r#"strong: {provider: ollama, model: "big\"$${X}: 9b""#]);

    let both = initialised(beside_ollama().env("OPENAI_API_KEY", "sk-secret")).await;
    assert_has(&both, &[r#"cheap: {provider: ollama, model: "big"#, "strong: {provider: openai"]);
    assert_lacks(both, &["sk-secret"]);
    assert_has(initialised(beside_ollama().env("BACKEND_URL", "http://127.0.0.1:1/v1")).await, &["${BACKEND_URL"]);

    let hosted = Project::empty();
    hosted.write(".env", "ANTHROPIC_API_KEY=sk-ant\nOPENAI_API_KEY=\n");
    assert_has(initialised(hosted).await, &["cheap: {provider: anthropic", "strong: {provider: anthropic"]);

    let ids = ["text-embedding-nomic", "qwen/qwen3-8b"].map(|id| json!({"id": id}));
    let (_studio, address) = listing("/v1/models", json!({"data": ids})).await;
    let beside_studio = Project::empty().env("LM_STUDIO_API_BASE", format!("http://{address}/v1"));
    assert_has(initialised(beside_studio).await, &[r#"main: {provider: lmstudio, model: "qwen/qwen3-8b""#]);
}

#[tokio::test]
async fn an_env_file_supplies_what_the_environment_lacks_and_is_watched() {
    let backend = Backend::saying("hi").await;
    let config = "backends: {m: {provider: groq, url: '${URL}', model: '${MODEL}'}}\nroutes: [{name: a, backend: m}]";
    let project = Project::new(config).env("MODEL", "of-the-environment");
    let file = |key: &str| {
        format!(
            "\u{feff}# keys\r\n\r\nexport URL={} # here\r\nMODEL=other\r\nGROQ_API_KEY={key}\r\nPOINTSMAN_LOG=debug\r\n",
            backend.url
        )
    };
    project.write(".env", file("'first$key'"));
    let gateway = project.serve().await;
    assert_eq!(gateway.chat(ask("hello")).await.content(), "hi");
    assert_eq!(backend.last_call().json()["model"], "of-the-environment");
    assert_eq!(backend.last_call().headers["authorization"], "Bearer first$key");
    gateway.await_log("DEBUG").await;
    assert!(gateway.edit(".env", file("second")).await);
    gateway.chat(ask("hello")).await;
    assert_eq!(backend.last_call().headers["authorization"], "Bearer second");
}

#[test]
fn a_line_of_the_env_file_that_could_be_misread_is_named_without_its_value() {
    for line in ["KEY=sec$ret", "KEY=\"sec${ret}\"", "KEY=sec ret", "KEY='secret", "KEY: secret"] {
        let project =
            Project::new("backends: {m: {provider: vllm, api_key: '${KEY}'}}\nroutes: [{name: a, backend: m}]");
        project.write(".env", format!("OTHER=1\n{line}\n"));
        let error = project.run(&["check"]).failure();
        assert_has(&error, &["KEY is not set", ".env:2", "single quotes"]);
        assert_lacks(error, &["sec"]);
        project.env("KEY", "k").run(&["check"]).success();
    }
}

#[test]
fn a_real_shell_completes_commands() {
    let script = Project::empty().run(&["completions", "bash"]).success();
    let trial = format!(
        "{script}\nCOMP_WORDS=(pointsman re); COMP_CWORD=1; _pointsman pointsman re pointsman; echo ${{COMPREPLY[@]}}"
    );
    let project = Project::empty();
    project.write("trial", trial);
    let output = std::process::Command::new("bash").arg(project.path("trial")).env_clear().output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), "report replay");
}

#[tokio::test]
async fn the_debug_log_tells_each_stage_and_attempt_and_none_of_the_text() {
    let down = Backend::playing(replies(503, "{}")).await;
    let up = Backend::saying("hi").await;
    let config = format!(
        "backends:
  narrow: {{url: '{1}', context_window: 1, fallback: [down, up]}}
  down: {{url: '{0}', api_key: hush-hush}}
  up: {{url: '{1}'}}
routing: {{default: chat}}
routes:
  - {{name: blocked, guard: true, when: {{keywords: forbidden}}, reply: No.}}
  - {{name: weather, utterances: [will it rain tomorrow?, how hot is it outside?], backend: narrow}}
  - {{name: chat, backend: up}}",
        down.url, up.url
    );
    let gateway = Project::new(&config).env("POINTSMAN_LOG", "debug").serve().await;
    let reply = gateway.chat(ask("will it rain tomorrow in Zanzibar?")).await;
    gateway.line_of(&reply).await;
    let log = gateway.log();
    let own = log.lines().filter(|line| line.contains(reply.header("x-request-id")));
    let steps: Vec<String> = own
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .map(|line| line["message"].as_str().unwrap().split(':').next().unwrap().into())
        .collect();
    let expected = "received, guard, pin, rule, semantic, decided, passed over, calling, the call ended, failed, calling, \
                    the call ended, request";
    assert_eq!(steps.join(", "), expected);
    assert_has(&log, &["the call ended: server_error", "semantic: closest to"]);
    assert_lacks(log, &["Zanzibar", "hush-hush"]);
}
