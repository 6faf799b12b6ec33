//! Configs that are valid and surely not what was meant, or written for another gateway.

use crate::support::*;

#[test]
fn a_likely_slip_is_warned_of_with_its_line_and_its_fix() {
    let cases = [
        ("api_key: $OPENAI_KEY", "when: {keywords: a}", "routes.yaml:4", "${NAME}"),
        ("api_key: os.environ/OPENAI_KEY", "when: {keywords: a}", "routes.yaml:4", "${NAME}"),
        ("headers: {authorization: Bearer $OPENAI_KEY}", "when: {keywords: a}", "routes.yaml:4", "${NAME}"),
        ("model: x", r#"when: {regex: "\bword\b"}"#, "routes.yaml:8", "single quotes"),
        ("model: x", "prompt: null", "routes.yaml:8", "nothing but a pin"),
    ];
    for (backend, route, line, fix) in cases {
        let config = format!(
            "backends:\n  m:\n    url: http://localhost:9\n    {backend}\nrouting: {{default: a}}\nroutes:\n- {{name: a, backend: m}}\n- {{name: b, backend: m, {route}}}"
        );
        let output = Project::new(&config).run(&["check"]);
        assert_has(&output.stderr, &["warning", line, fix]);
        assert_lacks(&output.stderr, &["OPENAI_KEY"]);
        output.success();
    }
}

#[test]
fn another_gateways_key_is_answered_with_ours() {
    let config = "backends: {m: {api_base: 'http://localhost:9'}}\nroutes: [{name: a, model: m}]";
    let message = Project::new(config).run(&["check"]).failure();
    assert_has(message, &["api_base: unknown key. Did you mean `url`?", "model: unknown key. Did you mean `backend`?"]);
}

#[test]
fn aliases_that_multiply_are_refused() {
    let list = vec!["x"; 5000].join(",");
    let text = "x".repeat(100_000);
    for anchored in [format!("[{list}]"), text.clone(), format!("{{? {text} : 1}}")] {
        let config = format!(
            "routes:\n- {{name: a, reply: a, params: {{one: &a {anchored}, many: [{}]}}}}",
            vec!["*a"; 5000].join(",")
        );
        assert_has(Project::new(&config).run(&["check"]).failure(), &["aliases repeat more than"]);
    }
}
