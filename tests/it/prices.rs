//! `pointsman prices`. The lists are made up, in the shapes of the real ones.

use crate::support::*;

const CONFIG: &str = "\u{feff}# Ours\r\nbackends:\r\n  large:\r\n    provider: gemini\r\n    model: big  # the best\r\n    api_key: k\r\n  \
    proxied: {url: 'http://proxy/v1', model: tiny, headers: {a: '}'} }\r\n  own: {provider: openai, api_key: k, model: tiny, price: {input: 9, output: 9}}\r\n  \
    local: {provider: ollama, model: tiny}\r\n  new: {provider: openai, api_key: k, model: unheard}\r\nroutes: [{name: a, backend: large}]\r\n";

const LITELLM: &str = r#"{
  "sample_spec": {"litellm_provider": "one of many", "max_input_tokens": "the most tokens"},
  "gemini/big": {"litellm_provider": "gemini", "max_input_tokens": 1000, "input_cost_per_token": 1.25e-06,
    "output_cost_per_token": 1e-05, "cache_read_input_token_cost": 3e-07, "cache_creation_input_token_cost": 3.75e-06,
    "input_cost_per_token_above_272k_tokens": 2.5e-06, "output_cost_per_token_above_272k_tokens": 1.5e-05},
  "azure/tiny": {"litellm_provider": "azure", "input_cost_per_token": 7e-07, "output_cost_per_token": 7e-07},
  "tiny": {"litellm_provider": "openai", "input_cost_per_token": 1e-07, "output_cost_per_token": 4e-07}
}"#;

const MODELS_DEV: &str = r#"{
  "google": {"id": "google", "models": {"big": {"limit": {"context": 2000, "input": 1000}, "cost": {"input": 1.25, "output": 10,
    "cache_read": 0.3, "cache_write": 3.75, "tiers": [{"tier": {"type": "context", "size": 272000}, "input": 2.5, "output": 15}]}}}},
  "azure": {"models": {"tiny": {"cost": {"input": 0.7, "output": 0.7}}}},
  "openai": {"models": {"tiny": {"limit": {"context": 0}, "cost": {"input": 0.1, "output": 0.4, "cache_write": 0}}}}
}"#;

#[tokio::test]
async fn fills_in_what_is_missing_from_either_list_and_changes_nothing_else() {
    let server = Backend::playing(replies(200, MODELS_DEV)).await;
    let big = "price: {input: 1.25, output: 10, cached_input: 0.3, cache_write: 3.75, above: {tokens: 272000, input: 2.5, output: 15}}";
    let expected = CONFIG
        .replace("the best\r\n", &format!("the best\r\n    {big}\r\n    context_window: 1000\r\n"))
        .replace("'}'} }", "'}'}, price: {input: 0.1, output: 0.4} }");
    for list in ["list.json", &format!("{}/api.json", server.origin)] {
        let project = Project::new(CONFIG);
        project.write("list.json", LITELLM);
        let shown = project.run_beside(&["prices", list]).await.success();
        assert_has(shown, &[big, "keeps its own price, where", "your machines", "does not have `unheard`", "--write"]);
        assert_eq!(project.read("routes.yaml"), CONFIG);
        project.run_beside(&["prices", list, "--write"]).await.success();
        assert_eq!(project.read("routes.yaml"), expected);
        assert_has(project.run_beside(&["prices", list, "--write"]).await.success(), &["nothing to add"]);
    }
}

#[test]
fn a_malformed_list_names_its_line_and_nothing_is_written() {
    let project = Project::new(CONFIG);
    for (list, cause) in [
        (LITELLM.replace("1e-05,", "1e-05"), "list.json:4: not valid JSON"),
        (LITELLM.replace("1e-05", "\"ten\""), "list.json:4: `output_cost_per_token` must be a number"),
        (MODELS_DEV.replace("0.4", "-0.4"), "list.json:5: `output` must be a number"),
        ("[]".into(), "list.json:1: expected a JSON object of models"),
        ("{\"a\": 1}".into(), "list.json:1: expected a JSON object of models"),
    ] {
        project.write("list.json", list);
        assert_has(project.run(&["prices", "list.json", "--write"]).failure(), &[cause]);
        assert_eq!(project.read("routes.yaml"), CONFIG);
    }
}

#[test]
fn a_backend_that_is_an_alias_is_left_to_be_edited_by_hand() {
    let config =
        "backends:\n  a: &shared {url: 'http://proxy/v1', model: tiny}\n  b: *shared\nroutes: [{name: a, backend: a}]";
    let project = Project::new(config);
    project.write("list.json", LITELLM);
    assert_has(project.run(&["prices", "list.json", "--write"]).failure(), &["by hand"]);
    assert_eq!(project.read("routes.yaml"), config);
}

#[test]
fn an_entry_with_only_tiers_gives_them_all() {
    let project =
        Project::new("backends: {m: {url: 'http://proxy/v1', model: coder}}\nroutes: [{name: a, backend: m}]\n");
    let tier = |range: [f64; 2], input: f64| json!({"range": range, "input_cost_per_token": input, "output_cost_per_token": 5.0 * input});
    let tiers = [tier([0.0, 32e3], 1e-6), tier([128e3, 1e6], 3e-6), tier([32e3, 128e3], 2e-6)];
    project.write(
        "list.json",
        json!({"dashscope/coder": {"litellm_provider": "dashscope", "tiered_pricing": tiers}}).to_string(),
    );
    project.run(&["prices", "list.json", "--write"]).success();
    let above = "above: [{tokens: 32000, input: 2, output: 10}, {tokens: 128000, input: 3, output: 15}]";
    assert_has(project.read("routes.yaml"), &[&format!("price: {{input: 1, output: 5, {above}}}")]);
    project.run(&["check"]).success();
}

#[test]
fn a_cloud_has_its_own_prices_and_so_may_its_region() {
    let entry = |provider: &str, price: f64| json!({"litellm_provider": provider, "input_cost_per_token": price / 1e6});
    let litellm = json!({
        "claude-9": entry("anthropic", 1.0), "vertex_ai/claude-9": entry("vertex_ai-anthropic_models", 2.0),
        "aws.model": entry("bedrock_converse", 3.0), "bedrock/eu-west-1/aws.model": entry("bedrock", 4.0),
    });
    let models = |name: &str, price: f64| json!({"models": {name: {"cost": {"input": price}}}});
    let models_dev =
        json!({"google-vertex-anthropic": models("claude-9", 2.0), "amazon-bedrock": models("aws.model", 3.0)});
    for (list, in_europe) in [(litellm, 4), (models_dev, 3)] {
        let project = Project::new(
            "backends:\n  a: {provider: vertex, project: p, model: claude-9}\n  b: {provider: bedrock, model: aws.model, region: us-east-1}\n  \
             c: {provider: bedrock, model: aws.model, region: eu-west-1}\nroutes: [{name: a, backend: a}]\n",
        );
        project.write("list.json", list.to_string());
        project.run(&["prices", "list.json", "--write"]).success();
        let regional = format!("eu-west-1, price: {{input: {in_europe},");
        assert_has(
            project.read("routes.yaml"),
            &["claude-9, price: {input: 2,", "us-east-1, price: {input: 3,", &regional],
        );
    }
}
