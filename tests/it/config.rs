//! Checking the config, and reading files as people save them.

use crate::support::*;

fn errors(config: &str) -> String {
    Project::new(config).run(&["check"]).failure()
}

#[test]
fn all_errors_come_together_with_lines_and_suggestions() {
    let config = "\
backends:
  small: {url: 'http://localhost:1/v1', timeouts: {idle: soon}}
default: chat
routes:
  - name: code
    utterance: [x]
    backend: smal
  - name: chat
    backend: small
    backend: small
  - {name: other, backend: smol, when: {regex: '('}}
";
    assert_has(
        errors(config),
        &[
            "routes.yaml:2: backends.small.timeouts.idle: expected a duration",
            "routes.yaml:3: default: unknown key here. Check its indentation: it belongs under `routing`",
            "routes.yaml:6: routes[0].utterance: unknown key. Did you mean `utterances`?",
            "routes.yaml:7: routes[0].backend: no backend is named `smal`. Did you mean `small`?",
            "routes.yaml:10: routes[1].backend: duplicate key",
            "routes.yaml:11: routes[2].when.regex: not a valid regular expression",
        ],
    );
}

#[test]
fn each_mistake_is_named() {
    let cases = [
        ("", "found nothing"),
        ("routes: []", "list from 1"),
        ("routes:\n\t- name: a", "not tabs"),
        ("routes: [{name: a}]", "needs a `backend` or a `reply`"),
        ("routes: [{name: a, reply: x}, {name: a, reply: y}]\nrouting: {default: a}", "already named"),
        ("routes: [{name: a, reply: x}, {name: b, reply: y}]", "routing.default: required"),
        ("routes: [{name: a, reply: x, preset: cod}]", "Did you mean `code`?"),
        ("routes: [{name: a, reply: x, utterances_file: gone.txt}]", "cannot read gone.txt"),
        ("routes: [{name: a, reply: x, min_confidence: 50}]", "from 0 to 1"),
        ("routes: [{name: a, reply: x, when: {}}]", "no condition"),
        ("server: {listen: '0.0.0.0:80'}\nroutes: [{name: a, reply: x}]", "allow_anonymous"),
        ("backends: {m: {url: '${NOT_SET_ANYWHERE}'}}\nroutes: [{name: a, backend: m}]", "NOT_SET_ANYWHERE is not set"),
        ("backends: {m: {url: 'localhost:11434'}}\nroutes: [{name: a, backend: m}]", "http://"),
    ];
    for (config, cause) in cases {
        assert_has(errors(config), &[cause]);
    }
}

#[test]
fn no_error_shows_a_secret() {
    for backend in [
        "{url: 'http://x', api_key: [sk-secret]}",
        "{url: 'http://x', api_key:sk-secret}",
        "{url: 'ftp://u:sk-secret@x'}",
        "sk-secret",
    ] {
        assert_lacks(errors(&format!("backends: {{m: {backend}}}\nroutes: [{{name: a, backend: m}}]")), &["sk-secret"]);
    }
}

#[test]
fn yaml_bombs_are_refused() {
    let levels: String =
        (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1)).collect();
    assert_has(errors(&format!("a0: &a0 [x]\n{levels}")), &["limit"]);
    assert_has(errors(&format!("routes: {}{}", "[".repeat(1000), "]".repeat(1000))), &["limit"]);
}

#[tokio::test]
async fn variables_fill_values_and_cannot_add_yaml() {
    let backend = Backend::saying("ok").await;
    let config = "backends: {m: {url: '${URL}', model: '${MODEL}', api_key_file: key.txt}}\nrouting: {default: a}\n\
                  routes: [{name: a, backend: m}, {name: b, reply: 'costs ${PRICE}'}]";
    let project = Project::new(config).env("URL", &backend.url).env("MODEL", "x', expose: true, y: '");
    project.write("key.txt", "sk-from-file\r\n");
    let gateway = project.serve().await;
    gateway.chat(ask("hi")).await.content();
    assert_eq!(backend.last_call().json()["model"], "x', expose: true, y: '");
    assert_eq!(backend.last_call().headers["authorization"], "Bearer sk-from-file");
    assert_eq!(gateway.chat(with(ask("hi"), json!({"model": "route/b"}))).await.content(), "costs ${PRICE}");
}

fn utterances(project: &Project) -> Vec<String> {
    let decision = project.run(&["route", "anything", "--json"]).json();
    let mut texts: Vec<String> =
        decision["nearest"].as_array().unwrap().iter().map(|near| near["text"].as_str().unwrap().into()).collect();
    texts.sort();
    texts
}

#[test]
fn utterances_stay_as_typed() {
    let project = Project::new("routes: [{name: a, reply: x, utterances: [404, no, 1.10, true, '${HOME}']}]");
    assert_eq!(utterances(&project), ["${HOME}", "1.10", "404", "no", "true"]);
}

#[test]
fn utterance_files_read_the_same_however_they_were_saved() {
    let utf16 =
        |text: &str| -> Vec<u8> { format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect() };
    let files: [(&str, Vec<u8>); 6] = [
        ("u.txt", "\u{feff}café, please\r\n\r\n  tea \r\n".into()),
        ("u.txt", utf16("café, please\r\ntea")),
        ("u.csv", "My utterances\n\nNote;TEXT\n1;café, please\n;\n2;tea\n".into()),
        ("u.csv", utf16("route\tUtterance\r\na\tcafé, please\r\nb\tother\r\na\ttea\r\n")),
        ("u.csv", "text\ncafé, please\ntea\n".into()),
        ("u.jsonl", "{\"text\": \"café, please\"}\n\n\"tea\"\n".into()),
    ];
    let project = Project::empty();
    for (name, content) in files {
        project
            .write("routes.yaml", utf16(&format!("routes:\r\n- {{name: a, reply: x, utterances_file: {name}}}\r\n")));
        project.write(name, content);
        assert_eq!(utterances(&project), ["café, please", "tea"]);
    }
    project.write("u.jsonl", b"{\"text\": \"a\"}\n{\"text\": \"caf\xE9\"}");
    assert_has(project.run(&["check"]).failure(), &["u.jsonl:2", "UTF-8"]);
}

#[test]
fn rows_for_a_route_that_does_not_exist_are_reported() {
    let project = Project::new("routes: [{name: weather, reply: w, utterances_file: all.csv}]");
    project.write("all.csv", "```csv\ntext,route\nwill it rain,weather\nis it warm,Weather\n```\n");
    let output = project.run(&["check"]);
    assert_has(&output.stderr, &["1 unknown route", "`Weather`", "Did you mean `weather`"]);
    assert_has(output.success(), &["1 utterance"]);
}

#[tokio::test]
async fn spaces_around_a_line_of_the_env_file_are_trimmed() {
    let backend = Backend::saying("hi").await;
    for line in ["NAME=value ", "NAME=value\t\r", "  NAME=value  ", "NAME='value' ", "export NAME=value \u{a0}"] {
        let backends = format!("backends: {{m: {{url: '{}', model: '${{NAME}}'}}}}", backend.url);
        let project = Project::new(&format!("{backends}\nroutes: [{{name: a, backend: m}}]"));
        project.write(".env", format!("{line}\nOTHER=1\n"));
        project.serve().await.chat(ask("hi")).await.content();
        assert_eq!(backend.last_call().json()["model"], "value", "{line:?}");
    }
}
