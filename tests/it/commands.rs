//! The command line, and the files that ship with the project.

use std::path::Path;

use crate::support::*;

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

#[tokio::test]
async fn init_writes_a_config_that_serves_and_never_overwrites() {
    let project = Project::empty();
    assert_has(project.run(&["serve"]).failure(), &["pointsman init"]);
    project.run(&["init"]).success();
    assert_has(project.run(&["init"]).failure(), &["already exists"]);
    assert_has(project.run(&["check"]).success(), &["is valid"]);
    let gateway = project.serve().await;
    assert_has(gateway.stdout(), &[&gateway.origin, "code", "hours", "curl"]);
    assert_has(gateway.chat(ask("what are your hours on Friday?")).await.content(), &["9 to 5"]);
    assert_has(project.run(&["test"]).success(), &["3 tests passed"]);
    assert_has(
        project.run(&["route", "when do you open?"]).success(),
        &["hours", "semantic", "Candidates", "Nearest utterances"],
    );
}

#[test]
fn every_shipped_config_is_valid_and_passes_its_own_tests() {
    let examples = std::fs::read_dir(format!("{CHECKOUT}/deploy/examples")).unwrap().map(|entry| entry.unwrap().path());
    let keys = ["OPENAI_API_KEY", "ADMIN_KEY", "ENGINEERING_KEY", "SUPPORT_KEY", "LEGAL_KEY"];
    let project = keys.into_iter().fold(Project::empty(), |project, name| project.env(name, name));
    for config in examples.chain([CHECKOUT.into()]).map(|folder| folder.join("routes.yaml")) {
        let command = if std::fs::read_to_string(&config).unwrap().contains("\ntests:") { "test" } else { "check" };
        project.run(&[command, "-c", config.to_str().unwrap(), "--store", "store"]).success();
    }
}

#[test]
fn the_shipped_schema_is_current() {
    let shipped = std::fs::read_to_string(Path::new(CHECKOUT).join("deploy/routes.schema.json")).unwrap();
    assert!(Project::empty().run(&["schema"]).success() == shipped, "run `make schema`");
}

#[test]
fn wrong_usage_exits_with_2() {
    let project = Project::empty();
    for arguments in [&["serv"][..], &["route"], &["serve", "--listen", "nowhere"], &[]] {
        assert_eq!(project.run(arguments).code, Some(2));
    }
    assert_has(project.run(&["--version"]).success(), &[env!("CARGO_PKG_VERSION")]);
    assert_has(project.run(&["--help"]).success(), &["serve", "POINTSMAN_CONFIG"]);
}

#[test]
fn a_port_in_use_names_the_fix() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let project = Project::new("routes: [{name: a, reply: x}]").env("POINTSMAN_LISTEN", taken.local_addr().unwrap());
    assert_has(project.run(&["serve"]).failure(), &["already in use", "--listen"]);
}

#[test]
fn check_needs_no_encoder_and_no_store() {
    let project = Project::new("encoder: {path: nowhere}\nroutes: [{name: a, reply: x, utterances: [hi]}]");
    project.run(&["check"]).success();
    assert!(!project.path(".pointsman").exists());
}
