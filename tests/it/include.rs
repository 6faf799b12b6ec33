//! `include`, and tests that speak as a team's client.

use crate::support::*;

const MAIN: &str = "include: [teams/*.yaml]\nrouting: {default: rest}\nroutes:\n- {name: rest, reply: rest}\n";

fn team(name: &str) -> String {
    format!("routes:\n- {{name: {name}, when: {{keywords: shared}}, reply: {name}}}\n")
}

#[tokio::test]
async fn files_are_merged_in_name_order_and_watched_as_they_come_and_go() {
    let gateway = Gateway::start(MAIN).await;
    let says = async || gateway.chat(ask("a shared word")).await.content();
    gateway.await_log("no file matches `teams/*.yaml`").await;
    std::fs::create_dir(gateway.project.path("teams")).unwrap();
    assert!(gateway.edit("teams/b.yaml", team("b")).await);
    assert_eq!(says().await, "b");
    gateway.project.write("teams/.a.yaml", "an editor's: [draft");
    assert!(gateway.edit("teams/a.yaml", team("a")).await);
    assert_eq!(says().await, "a");

    assert!(!gateway.edit("teams/a.yaml", team("a") + "- {name: c, replly: x}").await);
    assert_has(gateway.admin("status").await, &["teams/a.yaml:3: routes[1].replly"]);
    assert_eq!(says().await, "a");
    assert!(gateway.reload_after(|| std::fs::remove_file(gateway.project.path("teams/a.yaml")).unwrap()).await);
    assert_eq!(says().await, "b");
}

#[test]
fn a_team_brings_its_own_parts_files_keys_and_tests() {
    let project = Project::new("include: ['**/*.yaml', teams/red/all.yaml]\nrouting: {default: rest}");
    project.write("rest.yaml", "routes: [{name: rest, reply: hi}]");
    project.write("empty.yaml", "# nothing yet\n");
    project.write("teams/red/key", "secret");
    project.write("teams/red/prompt.txt", "Be red.");
    let own = "server: {api_keys: [{name: red, key_file: key, routes: [red, fast]}]}\nprompts: {p: {file: prompt.txt}}\n\
               backends:\n  m:\n    provider: openai\n    model: gpt-4o\n    api_key: k\n\
               routes:\n- {name: red, when: {key: red, headers: {x-app: shop}}, backend: m, prompt: p}\n- {name: fast, when: {model: 'mini-*'}, backend: m}\n\
               tests:\n- {text: hi, key: red, headers: {X-App: shop}, route: red}\n- {text: hi, model: mini-1, route: fast}\n- {text: hi, route: rest}\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{}", own.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    project.write("teams/red/all.yaml", utf16);
    assert_has(project.run(&["test"]).success(), &["3 tests passed"]);

    project.write("teams/red/all.yaml", format!("{own}- {{text: hi, key: red, route: rest}}\n"));
    assert_has(project.run(&["test"]).stdout, &["expected rest, got (refused)"]);
    let list =
        json!({"gpt-4o": {"litellm_provider": "openai", "input_cost_per_token": 1e-6, "output_cost_per_token": 2e-6}});
    project.write("list.json", list.to_string());
    project.run(&["prices", "list.json", "--write"]).success();
    assert_has(project.read("teams/red/all.yaml"), &["price: {input: 1, output: 2}"]);
}

#[test]
fn errors_name_the_file_and_a_name_defined_twice_gives_both_places() {
    let first = "backends: {m: {url: 'http://a'}}\nserver: {api_keys: [{name: k, key: a}]}\n";
    for (second, expected) in [
        ("\n\nbackends: {m: {url: 'http://b'}}", &["teams/b.yaml:3: backends.m", "at teams/a.yaml:1"][..]),
        ("server: {api_keys: [{name: k, key: b}]}", &["teams/b.yaml:1: server.api_keys[0].name", "at teams/a.yaml:2"]),
        ("routes: [{name: rest, reply: x}]", &["teams/b.yaml:1: routes[0].name", "at routes.yaml:4"]),
        ("routes:\n- {name: x, backend: mm}", &["teams/b.yaml:2: routes[0].backend", "`m`"]),
        ("tests: [{text: a, key: kk, route: rest}]", &["teams/b.yaml:1: tests[0].key", "`k`"]),
        ("routing: {default: x}", &["teams/b.yaml:1: routing", "only the main file"]),
        ("server: {admin_key: mine}", &["teams/b.yaml:1: server.admin_key", "only the main file"]),
        ("include: [c.yaml]", &["teams/b.yaml:1: include", "only the main file"]),
        ("routes:\n\t- a", &["teams/b.yaml:2: not valid YAML", "tabs"]),
        ("prompts:\n  a: b\n\tc: d", &["teams/b.yaml:3: not valid YAML", "tabs"]),
        ("- {name: x, reply: x}", &["teams/b.yaml:1: expected a mapping"]),
    ] {
        let project = Project::new(MAIN);
        project.write("teams/a.yaml", first);
        project.write("teams/b.yaml", second);
        assert_has(project.run(&["check"]).failure(), expected);
    }
    assert_has(
        Project::new(&MAIN.replace('*', "gone")).run(&["check"]).failure(),
        &["routes.yaml:1", "cannot read teams/gone.yaml"],
    );
}
