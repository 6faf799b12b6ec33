//! A store after a power cut: indexes are rebuilt, and learned examples are recovered or their loss is named.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::support::*;

const CONFIG: &str = "knowledge: {notes: {paths: [notes.md]}}\nrouting: {default: chat}\nroutes:\n- {name: chat, reply: chat}\n\
    - {name: bank, utterances: [what is my balance], reply: bank}\n- {name: notes, when: {keywords: otters}, knowledge: {source: notes}}";

/// A store with three examples, each written by itself.
async fn filled() -> Project {
    let project = Project::new(CONFIG);
    project.write("notes.md", "Otters hold hands while they sleep.");
    let gateway = project.serve().await;
    for text in ["first lesson", "second lesson", "third lesson"] {
        assert_eq!(
            Reply::to(gateway.post("/admin/examples", json!({"text": text, "route": "bank"}))).await.status,
            201
        );
    }
    gateway.chat(ask("otters")).await.content();
    project
}

/// The files in one folder of the table whose name begins so, the oldest first.
pub fn files(project: &Project, table: &str, folder: &str) -> Vec<PathBuf> {
    let mut tables = fs::read_dir(project.path(".pointsman")).unwrap().map(|entry| entry.unwrap().path());
    let table = tables.find(|path| path.file_name().unwrap().to_str().unwrap().starts_with(table)).unwrap();
    let mut files = files_under(&table.join(folder));
    // A file that is still being written has a longer ending, and may be renamed at any moment.
    let is_final = |kind: &str| kind != "json" && kind.bytes().all(|byte| byte.is_ascii_alphabetic());
    files.retain(|path| path.extension().and_then(|kind| kind.to_str()).is_some_and(is_final));
    files.sort_by_key(|path| path.metadata().unwrap().modified().unwrap());
    files
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    entries.filter(|it| it.file_type().is_file()).map(|it| it.into_path()).collect()
}

pub fn cut(path: &PathBuf, kept_tenths: usize) {
    let bytes = fs::read(path).unwrap();
    fs::write(path, &bytes[..bytes.len() * kept_tenths / 10]).unwrap();
}

async fn lessons(gateway: &Gateway) -> Vec<&'static str> {
    let listed = gateway.get("/admin/examples").await.body;
    ["first", "second", "third"].into_iter().filter(|name| listed.contains(name)).collect()
}

#[tokio::test]
async fn a_damaged_index_is_rebuilt_with_a_warning() {
    let damages = [
        ("vectors", "_versions", 0),
        ("vectors", "data", 5),
        ("format", "_versions", 0),
        ("chunks", "_versions", 5),
        ("chunks", "data", 0),
        ("chunks", "_indices", 5),
    ];
    for (table, folder, kept) in damages {
        let project = filled().await;
        let files = files(&project, table, folder);
        files[if folder == "_versions" { files.len() - 1 } else { 0 }..].iter().for_each(|file| cut(file, kept));
        let gateway = project.serve().await;
        assert_has(gateway.chat(ask("otters")).await.content(), &["hold hands"]);
        gateway.expect(ask("what is my balance?"), "bank/semantic").await;
        assert_has(gateway.get("/admin/status").await.body, &[&format!("table `{table}"), "being rebuilt"]);
        assert_eq!(lessons(&gateway).await.len(), 3);
        drop(gateway);
        assert_lacks(project.serve().await.log(), &["damaged"]);
    }
}

#[tokio::test]
async fn damaged_examples_are_recovered_as_far_as_they_can_be() {
    for (folder, position, kept, expected) in [
        ("_versions", 3, 0, ["first", "second"]),
        ("data", 2, 5, ["first", "second"]),
        ("data", 0, 0, ["second", "third"]),
    ] {
        let project = filled().await;
        cut(&files(&project, "examples", folder)[position], kept);
        let gateway = project.serve().await;
        assert_eq!(lessons(&gateway).await, expected, "{folder} {position}");
        gateway.await_log("`examples` was damaged. 2 learned examples could be recovered").await;
        assert_eq!(
            Reply::to(gateway.post("/admin/examples", json!({"text": "a new one", "route": "bank"}))).await.status,
            201
        );
        drop(gateway);
        let gateway = project.serve().await;
        assert_eq!(gateway.get("/admin/examples").await.json()["examples"].as_array().unwrap().len(), 3);
        assert_eq!(files(&project, "examples.damaged", "data").len(), 3);
    }
}

#[tokio::test]
async fn examples_that_cannot_be_read_at_all_stop_the_start_and_stay_untouched() {
    let project = filled().await;
    fs::remove_dir_all(project.path(".pointsman/examples.lance/_versions")).unwrap();
    let message = project.run(&["route", "hi"]).failure();
    assert_has(&message, &["`examples`", "backup", "move that folder away"]);
    assert_lacks(&message, &[".rs:"]);
    assert_eq!(files(&project, "examples", "data").len(), 3);
    fs::rename(project.path(".pointsman/examples.lance"), project.path("examples.old")).unwrap();
    project.run(&["route", "hi"]).success();
}

#[tokio::test]
async fn a_command_repairs_nothing_and_serve_sets_aside_what_it_takes_out() {
    for (table, folder) in [("exchanges", "data"), ("exchanges", "_versions"), ("ledger", "data"), ("examples", "data")]
    {
        let project = filled().await;
        let mut gateway = project.serve().await;
        let mut ids = Vec::new();
        for text in ["an okapi", "a lemur"] {
            ids.push(Reply::to(gateway.post("/v1/responses", json!({"input": text}))).await.json()["id"].clone());
            project.empty_inbox().await;
        }
        gateway.signal("TERM");
        gateway.exit_code().await;
        let damaged = files(&project, table, folder).pop().unwrap();
        cut(&damaged, 5);

        let before = files(&project, table, "");
        for command in [&["report"][..], &["route", "hi"], &["examples", "list"]] {
            assert_has(project.run(command).stderr, &[&format!("`{table}`"), "damaged. Start `pointsman serve`"]);
            assert_eq!(files(&project, table, ""), before);
        }
        let gateway = project.serve().await;
        let set_aside = files(&project, &format!("{table}.damaged"), folder);
        assert!(set_aside.iter().any(|file| file.file_name() == damaged.file_name()), "{table} {folder}");
        assert_has(gateway.get(&format!("/v1/responses/{}", ids[0].as_str().unwrap())).await.body, &["completed"]);
    }
}

#[tokio::test]
async fn a_file_of_the_right_size_that_holds_only_zeros_is_damage() {
    let project = filled().await;
    // The newest file of vectors may be from a write that was never committed, so all of those are spoiled.
    let newest_examples = files(&project, "examples", "data").pop();
    for file in files(&project, "vectors", "data").into_iter().chain(newest_examples) {
        fs::write(&file, vec![0; file.metadata().unwrap().len() as usize]).unwrap();
    }
    let gateway = project.serve().await;
    assert_eq!(lessons(&gateway).await, ["first", "second"]);
    assert_has(gateway.get("/admin/status").await.body, &["table `vectors`", "table `examples`"]);
}

#[tokio::test]
async fn responses_go_on_after_a_power_cut_has_spoiled_a_note_and_a_file() {
    let project = Project::new("routes: [{name: a, reply: hi}]");
    let gateway = project.serve().await;
    let mut ids = Vec::new();
    for text in ["sound", "in a file", "in a note"] {
        project.empty_inbox().await;
        ids.push(gateway.respond(json!({"input": text})).await.id());
    }
    drop(gateway);
    for file in [project.stored_with("in a file"), project.stored_with("in a note")].concat() {
        fs::write(&file, vec![0; file.metadata().unwrap().len() as usize]).unwrap();
    }
    let gateway = project.serve().await;
    gateway.await_log("did not reach the disk whole").await;
    gateway.await_log("table `exchanges` was damaged").await;
    for (id, status) in ids.iter().zip([200, 400, 400]) {
        assert_eq!(gateway.respond(json!({"input": "and?", "previous_response_id": id})).await.status, status);
    }
}
