//! Revoking a key always works, and never stops a start.

use std::fs;

use crate::support::*;

const ROUTES: &str = "routes: [{name: a, reply: hi}]\n";

async fn status_for(gateway: &Gateway, key: &str) -> u16 {
    Reply::to(gateway.chat_request(ask("hi")).bearer_auth(key)).await.status
}

async fn await_status(gateway: &Gateway, key: &str, status: u16) {
    eventually(&format!("{key} gets {status}"), async || status_for(gateway, key).await == status).await;
}

#[tokio::test]
async fn a_key_whose_file_is_deleted_is_gone_with_a_warning_and_all_else_works() {
    let config = format!("server: {{api_keys: [{{name: only, key_file: only.txt}}]}}\n{ROUTES}");
    let project = Project::new(&config);
    project.write("only.txt", "only-secret");
    let running = project.serve().await;
    assert!(running.reload_after(|| fs::remove_file(project.path("only.txt")).unwrap()).await);
    assert!(running.edit("routes.yaml", config.replace("hi", "ho")).await);
    let checked = project.run(&["check"]);
    assert_has(&checked.stderr, &["key_file", "revoked"]);
    checked.success();

    let restarted = project.serve().await;
    for gateway in [&running, &restarted] {
        assert_eq!(status_for(gateway, "only-secret").await, 401);
        gateway.chat(ask("hi")).await.error(401);
    }
    project.save("only.txt", "new-secret");
    await_status(&restarted, "new-secret", 200).await;
}

#[tokio::test]
async fn a_removed_key_ends_whatever_state_the_other_files_are_in() {
    let keys = |names: &[&str]| {
        let entries = names.iter().map(|name| format!("    - {{name: {name}, key: {name}-secret}}\n"));
        format!("server:\n  api_keys:\n{}", entries.collect::<String>())
    };
    let main =
        format!("include: keys/*.yaml\nserver: {{admin_key: old, api_keys: [{{name: e, key: '${{E}}'}}]}}\n{ROUTES}");
    let project = Project::new(&main);
    project.write(".env", "E=e-secret\n");
    for (file, names) in [("keys/a.yaml", &["a", "b"][..]), ("keys/c.yaml", &["c"]), ("keys/d.yaml", &["d", "f"])] {
        project.write(file, keys(names));
    }
    let gateway = project.serve().await;
    assert!(!gateway.edit("keys/a.yaml", keys(&["a", "b"]) + "  - [").await);

    fs::remove_file(project.path("keys/c.yaml")).unwrap();
    await_status(&gateway, "c-secret", 401).await;
    project.save("keys/d.yaml", keys(&["f"]).replace("api_keys", "api_kyes"));
    await_status(&gateway, "d-secret", 401).await;
    project.save("keys/a.yaml", keys(&["a", "b"]).replace("- {name: b", "# - {name: b") + "  - [");
    await_status(&gateway, "b-secret", 401).await;
    project.save(".env", "");
    await_status(&gateway, "e-secret", 401).await;
    project.save("routes.yaml", main.replace("admin_key: old", "admin_key: new"));
    let as_admin =
        async || Reply::to(gateway.client.get(format!("{}/admin/status", gateway.origin)).bearer_auth("old")).await;
    eventually("the old admin key ends", async || as_admin().await.status == 401).await;

    assert_eq!([status_for(&gateway, "a-secret").await, status_for(&gateway, "f-secret").await], [200; 2]);
    project.save("keys/c.yaml", keys(&["c"]));
    await_status(&gateway, "c-secret", 200).await;
}

#[tokio::test]
async fn the_last_key_ends_too_and_the_gateway_stays_closed() {
    let gateway = Gateway::start(&format!("server: {{api_keys: [{{name: a, key: a}}]}}\n{ROUTES}")).await;
    assert!(!gateway.edit("routes.yaml", ROUTES).await);
    await_status(&gateway, "a", 401).await;

    let emptied = Project::new(&format!("include: keys/*.yaml\nserver: {{listen: '0.0.0.0:8080'}}\n{ROUTES}"));
    let checked = emptied.run(&["check"]);
    assert_has(&checked.stderr, &["every client is refused"]);
    checked.success();
}

#[tokio::test]
async fn a_rule_or_a_test_that_names_a_revoked_key_stops_no_start() {
    let project = Project::new(
        "server: {api_keys: [{name: b, key: b}]}\nrouting: {default: a}\ntests: [{text: hi, key: gone, route: own}]\n\
         routes: [{name: a, reply: hi}, {name: own, when: {key: gone}, reply: ho}]",
    );
    let gateway = project.serve().await;
    assert_eq!(status_for(&gateway, "b").await, 200);
    gateway.await_log("no key is named `gone`").await;
    assert_has(project.run(&["check"]).failure(), &["routes[1].when.key", "tests[0].key"]);
}
