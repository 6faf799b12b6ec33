//! `pointsman init --from-litellm`.

use crate::support::*;

/// The project, and what the command printed.
fn imported(litellm: impl AsRef<[u8]>) -> (Project, String) {
    let project = Project::empty();
    project.write("litellm.yaml", litellm);
    let printed = project.run(&["init", "--from-litellm", "litellm.yaml"]).success();
    (project, printed)
}

/// With each variable that the command asked for.
fn supplied(mut project: Project, printed: &str) -> Project {
    let names = printed.split_once("beside it: ").map_or("", |(_, rest)| rest.split('.').next().unwrap());
    for name in names.split(", ").filter(|name| !name.is_empty()) {
        let is_url = name.ends_with("_BASE") || name.ends_with("_URL");
        project = project
            .env(name, if is_url { "http://127.0.0.1:1/".into() } else { name.to_lowercase().replace('_', "-") });
    }
    project
}

fn config_of(project: &Project) -> Value {
    serde_yaml::from_str(&project.read("routes.yaml")).unwrap()
}

#[tokio::test]
async fn names_groups_wildcards_and_fallbacks_lead_where_they_did() {
    let backend = Backend::start(|call| match call.json()["model"].as_str().unwrap() {
        "down" | "also-down" => replies(500, "{}"),
        "vectors" => replies(200, json!({"data": []})),
        model => says(call, &format!("{model} {} {}", call.headers["authorization"], call.json()["temperature"])),
    })
    .await;
    let (project, printed) = imported(format!(
        "shared: &at {{api_base: '{}', api_key: os.environ/KEY}}
model_list:
  - {{model_name: plain, litellm_params: {{<<: *at, model: openai/one}}}}
  - {{model_name: cool, litellm_params: {{<<: *at, model: openai/one, temperature: 0.1}}}}
  - {{model_name: pair, litellm_params: {{<<: *at, model: openai/one}}}}
  - {{model_name: pair, litellm_params: {{<<: *at, model: hosted_vllm/two}}}}
  - {{model_name: keys, litellm_params: {{<<: *at, model: openai/one}}}}
  - {{model_name: keys, litellm_params: {{<<: *at, model: openai/one, api_key: os.environ/OTHER}}}}
  - {{model_name: ordered, litellm_params: {{<<: *at, model: openai/two, order: 2}}}}
  - {{model_name: ordered, litellm_params: {{<<: *at, model: openai/one, order: 1}}}}
  - {{model_name: first, litellm_params: {{<<: *at, model: openai/down}}}}
  - {{model_name: second, litellm_params: {{<<: *at, model: openai/also-down}}}}
  - {{model_name: 'acme/*', litellm_params: {{<<: *at, model: 'openai/*'}}}}
  - {{model_name: 'llama-*', litellm_params: {{<<: *at, model: 'groq/meta/llama-*'}}}}
  - {{model_name: search, litellm_params: {{<<: *at, model: openai/vectors}}}}
  - {{model_name: smart, litellm_params: {{model: auto_router/complexity_router, complexity_router_default_model: cool}}}}
router_settings:
  fallbacks: [{{first: [second]}}, {{second: [acme/last]}}]
  model_group_alias: {{gpt-4: cool}}
general_settings: {{master_key: os.environ/MASTER}}",
        backend.url
    ));
    assert_has(&printed, &["14 of 14 models", "litellm.yaml:16: model_name: `smart` always goes to `cool`"]);
    let gateway = supplied(project, &printed).serve().await;
    let answers = async |model: &str| {
        let mut all = std::collections::BTreeSet::new();
        for draw in 0..20 {
            let body = with(ask(&format!("question {draw}")), json!({"model": model}));
            all.insert(
                Reply::to(gateway.chat_request(body).bearer_auth("master")).await.content().replace("Bearer ", ""),
            );
        }
        Vec::from_iter(all).join(", ")
    };
    for (model, expected) in [
        ("plain", "one key null"),
        ("auto", "one key null"),
        ("cool", "one key 0.1"),
        ("gpt-4", "one key 0.1"),
        ("smart", "one key 0.1"),
        ("pair", "one key null, two key null"),
        ("keys", "one key null, one other null"),
        ("ordered", "one key null"),
        ("first", "last key null"),
        ("acme/any", "any key null"),
        ("llama-4", "meta/llama-4 key null"),
    ] {
        assert_eq!(answers(model).await, expected, "{model}");
    }
    let as_master = async |path: &str, body: Value| Reply::to(gateway.post(path, body).bearer_auth("master")).await;
    assert_eq!(as_master("/v1/embeddings", json!({"model": "search", "input": "a"})).await.status, 200);
    as_master("/v1/chat/completions", with(ask("hi"), json!({"model": "plian"}))).await.error(404);
    gateway.chat(ask("hi")).await.error(401);
}

const PROVIDERS: &str = "include: [more.yaml]
credential_list:
  - {credential_name: west, credential_values: {api_base: os.environ/WEST_BASE, api_key: os.environ/WEST_KEY, api_version: 2024-10-21}}
model_list:
  - model_name: gpt-4o
    litellm_params: {model: azure/prod, litellm_credential_name: west, input_cost_per_token: 2.5e-6, timeout: 30}
    model_info: {output_cost_per_token: 0.00001, max_input_tokens: 128000}
  - {model_name: ears, litellm_params: {model: whisper-1, input_cost_per_second: 0.0001, num_retries: 0}}
  - {model_name: llama, litellm_params: {model: 'ollama_chat/llama3.2:3b', api_base: 'http://gpu-1:11434'}}
  - {model_name: llama, litellm_params: {model: 'ollama_chat/llama3.2:3b', api_base: 'http://gpu-2:11434/'}}
  - {model_name: trié, litellm_params: {model: cohere/rerank-v3.5, input_cost_per_query: 0.002}}
router_settings: {num_retries: 3, enable_pre_call_checks: true}
litellm_settings: {max_budget: 100, budget_duration: 30d}
general_settings: {master_key: os.environ/MASTER}
";

#[test]
fn providers_prices_retries_and_budgets_carry_over_however_the_file_is_saved() {
    let import = |bytes: Vec<u8>, more: &str| {
        let project = Project::empty();
        project.write("old/litellm.yaml", bytes);
        project.write("old/more.yaml", more);
        let printed = project.run(&["init", "--from-litellm", "old/litellm.yaml"]).success();
        let project = supplied(project, &printed);
        assert_eq!(project.run(&["check"]).stderr, "");
        (project, printed)
    };
    let (project, printed) = import(PROVIDERS.into(), "");
    assert_lacks(printed, &["did not carry over"]);
    let config = config_of(&project);
    let expected = json!({
        "gpt-4o": {"provider": "azure", "model": "prod", "url": "${WEST_BASE}/openai/deployments/prod?api-version=2024-10-21",
                   "api_key": "${WEST_KEY}", "retries": 3, "timeouts": {"first_byte": "30s", "idle": "30s"},
                   "context_window": 128_000, "price": {"input": 2.5, "output": 10}},
        "ears": {"provider": "openai", "model": "whisper-1", "api_key": "${OPENAI_API_KEY}", "api": "audio", "retries": 0,
                 "price": {"minute": 0.006}},
        "llama": {"provider": "ollama", "model": "llama3.2:3b", "retries": 3, "urls": ["http://gpu-1:11434/v1", "http://gpu-2:11434/v1"]},
        "trié": {"model": "rerank-v3.5", "url": "https://api.cohere.com/v2", "api_key": "${COHERE_API_KEY}", "api": "rerank",
                   "retries": 3, "price": {"search": 0.002}},
    });
    assert_eq!(config["backends"], expected);
    assert_eq!(config["server"]["api_keys"][0]["budget"], json!({"amount": 100, "per": "month"}));
    let windows = format!("\u{feff}{}", PROVIDERS.replace('\n', "\r\n"));
    for bytes in [windows.clone().into_bytes(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        assert_eq!(config_of(&import(bytes, "").0), config);
    }

    let more = "model_list:
  - {model_name: claude, litellm_params: {model: bedrock/converse/eu.anthropic.claude-sonnet-5-5, aws_region_name: eu-west-1}}
  - {model_name: 'vertex/*', litellm_params: {model: 'vertex_ai/*', vertex_project: acme}}
  - {model_name: 'gemini/*', litellm_params: {model: 'gemini/*'}}";
    let (project, printed) = import(PROVIDERS.into(), more);
    assert_has(
        printed,
        &["8 of 8", "more.yaml:3: model_name: On Vertex", "litellm.yaml:13: max_budget: THIS LIMIT DOES NOT APPLY YET"],
    );
    assert_has(
        project.read("routes.yaml"),
        &["# budget: {amount: 100, per: month}", "model: eu.anthropic.claude-sonnet-5-5"],
    );
}

#[test]
fn no_secret_is_copied_and_all_that_is_left_is_listed_by_line() {
    let (project, printed) = imported(
        "model_list:
  - model_name: a
    litellm_params:
      model: openai/a
      api_key: hush-1
      api_base: https://user:hush-2@llm.example/v1
      extra_headers: {x-team-pass: hush-3, X-Title: Shop}
      extra_body: {session_token: hush-4, provider: {sort: price}}
      rpm: 60
  - {model_name: b, litellm_params: {model: bedrock/anthropic.claude-x, aws_secret_access_key: hush-5}}
  - {model_name: c, litellm_params: {model: groq/c, api_key: '${GROQ:-hush-6}', api_base: 'https://x.example/v1?code=hush-7'}}
  - {model_name: watson, litellm_params: {model: watsonx/granite, api_key: hush-8}}
  - {model_name: film, litellm_params: {model: openai/sora}, model_info: {mode: video_generation}}
  - {model_name: odd, litellm_params: {model: openai/x, api_base: localhost}}
  - {model_name: late, litellm_params: {model: os.environ/LATE_MODEL}}
  - just a text
environment_variables: {LANGFUSE_SECRET_KEY: hush-9}
litellm_settings: {cache: true}
litellm_settings:
  fallbacks: [{a: [watson]}]
  max_budget: 5
general_settings: {master_key: hush-10, database_url: 'postgres://a:hush-11@db/x'}
guardrails: [{guardrail_name: pii, litellm_params: {api_key: hush-12}}]
",
    );
    assert_lacks(printed.clone() + &project.read("routes.yaml"), &["hush"]);
    let notes = [
        ":5: api_key: It may be a secret, so it is not copied. Put it in A_KEY.",
        ":6: api_base:",
        ":7: x-team-pass:",
        ":8: session_token:",
        ":9: rpm:",
        ":10: aws_secret_access_key:",
        ":11: api_key: Its default",
        ":12: model_name: `watson` IS LEFT OUT",
        ":13: model_name: `film` IS LEFT OUT",
        ":14: model_name: `odd` IS LEFT OUT. Its settings make no backend: url: the URL must start",
        ":15: model_name: `late` IS LEFT OUT. Set LATE_MODEL",
        ":16: model_list:",
        ":17: LANGFUSE_SECRET_KEY:",
        ":18: litellm_settings: A later key",
        ":20: a: No model that carried over is named `watson`",
        ":21: max_budget: THIS LIMIT DOES NOT APPLY",
        ":22: database_url:",
        ":23: guardrails: REQUESTS ARE NOT CHECKED",
    ];
    assert_has(&printed, &[&notes[..], &["3 of 8 models"]].concat());
    assert_has(
        project.read("routes.yaml"),
        &[&notes[..], &["X-Title: Shop", "defaults: {provider: {sort: price}}"]].concat(),
    );
    supplied(project, &printed).run(&["check"]).success();
}

#[test]
fn nothing_is_written_over_or_from_a_file_that_has_no_models() {
    let project = Project::empty();
    for (text, message) in [
        ("model_list: []", "has 0 models"),
        ("routes: [{name: a}]", "has 0 models"),
        ("model_list:\n  - [", "litellm.yaml:"),
        ("model_list: [{model_name: a, litellm_params: {model: what/ever}}]", "no model carried over"),
    ] {
        project.write("litellm.yaml", text);
        assert_has(project.run(&["init", "--from-litellm", "litellm.yaml"]).failure(), &[message]);
        assert!(!project.path("routes.yaml").exists());
    }
    project.write("litellm.yaml", "model_list: [{model_name: a, litellm_params: {model: gpt-4o}}]");
    project.write("routes.yaml", "mine");
    assert_has(project.run(&["init", "--from-litellm", "litellm.yaml"]).failure(), &["already exists"]);
    assert_eq!(project.read("routes.yaml"), "mine");
}
