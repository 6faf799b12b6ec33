//! Ingestion. `tests/python/test_documents.py` has the formats that need other programs to write.

use crate::support::*;

fn config(paths: &str) -> String {
    format!(
        "knowledge: {{all: {{paths: {paths}}}}}\nrouting: {{default: docs}}\nstore: {{keep_unused: 2s}}\n\
         routes: [{{name: docs, knowledge: {{source: all}}}}, {{name: other, reply: hi}}]"
    )
}

async fn status(gateway: &Gateway) -> Value {
    gateway.get("/admin/status").await.json()["knowledge"]["all"].clone()
}

async fn found(gateway: &Gateway, question: &str) -> String {
    gateway.decide(ask(question)).await["passages"].to_string()
}

#[tokio::test]
async fn added_changed_and_deleted_files_are_picked_up() {
    let project = Project::new(&config("docs"));
    project.write("docs/pets.md", "# Cats\nCats sleep all day.\n# Dogs\nDogs need walks.");
    let gateway = project.serve().await;
    assert_has(found(&gateway, "walking a dog").await, &["Dogs need walks"]);
    project.save("docs/pets.md", "# Cats\nCats sleep all day.\n# Dogs\nDogs like bones.");
    eventually("the change is in", async || found(&gateway, "walking a dog").await.contains("bones")).await;
    assert_lacks(found(&gateway, "Dogs need walks").await, &["walks"]);
    assert_eq!(gateway.metric("embedded_texts_total", &[]).await, 3.0);

    project.write("docs/deep/fish.txt", "Goldfish eat flakes.");
    std::fs::remove_file(project.path("docs/pets.md")).unwrap();
    eventually("only the fish are left", async || {
        let passages = found(&gateway, "pets").await;
        passages.contains("deep/fish.txt") && !passages.contains("pets.md")
    })
    .await;
    drop(gateway);
    let gateway = project.serve().await;
    assert_has(found(&gateway, "fish").await, &["flakes"]);
    assert_eq!(gateway.metric("embedded_texts_total", &[]).await, 0.0);
    project.write("more/a.txt", "Parrots talk.");
    assert!(gateway.edit("routes.yaml", config("more")).await);
    eventually("the new path is in", async || found(&gateway, "birds").await.contains("Parrots")).await;
}

#[tokio::test]
async fn unreadable_files_are_named_and_the_rest_load() {
    let project = Project::new(&config("[docs, 'more/*.txt', missing]"));
    let bad = [
        ("a.pdf", &b"%PDF-1.4 broken"[..]),
        ("b.docx", b"no zip"),
        ("c.txt", b"caf\xe9"),
        ("d.doc", b"old"),
        ("e.md", b" \n"),
    ];
    bad.iter().for_each(|(name, content)| project.write(&format!("docs/{name}"), content));
    for name in
        ["docs/good.md", "more/good.txt", "more/other.md", "more/deep/good.txt", "docs/.hidden.md", "docs/logo.png"]
    {
        project.write(name, "Otters hold hands.");
    }
    let gateway = project.serve().await;
    assert_has(found(&gateway, "otters").await, &["Otters"]);
    let status = status(&gateway).await;
    let skipped: Vec<&str> =
        status["skipped"].as_array().unwrap().iter().map(|skipped| skipped["source"].as_str().unwrap()).collect();
    assert_eq!(
        (&status["documents"], skipped),
        (&json!(2), vec!["a.pdf", "b.docx", "c.txt", "d.doc", "e.md", "missing"])
    );
    gateway.await_log("Save it as DOCX").await;
}

#[tokio::test]
async fn text_and_html_are_read_as_people_save_them() {
    let project = Project::new(&config("docs"));
    let utf16: Vec<u8> =
        "\u{feff}Menu\r\n====\r\nCrème brûlée costs 7.".encode_utf16().flat_map(u16::to_le_bytes).collect();
    project.write("docs/menu.MD", utf16);
    let page = b"<meta charset=windows-1252><script>secret()</script><nav>Home</nav><h1>Caf\xe9</h1><h2>Hours</h2>\
        <p>Open <b>late</b>r &amp;\n longer<table><tr><td>Mon<td>9</table>";
    project.write("docs/page.html", page);
    project.write("docs/deep.html", format!("{}The cellar is dark.", "<span>".repeat(50_000)));
    let passages = found(&project.serve().await, "anything").await;
    assert_has(
        &passages,
        &[
            "\"heading\":\"Menu\",\"text\":\"Crème brûlée costs 7.\"",
            "Café > Hours",
            "Open later & longer",
            "Mon | 9",
            "cellar",
        ],
    );
    assert_lacks(passages, &["secret", "Home"]);
}

#[tokio::test]
async fn a_table_that_no_gateway_uses_expires() {
    let project = Project::new(&config("docs"));
    project.write("docs/a.md", "Otters hold hands.");
    let gateway = project.serve().await;
    found(&gateway, "otters").await;
    let tables = || {
        std::fs::read_dir(project.path(".pointsman"))
            .unwrap()
            .flatten()
            .filter(|entry| entry.file_name().to_string_lossy().starts_with("chunks_"))
            .count()
    };
    assert_eq!(tables(), 1);
    assert!(gateway.edit("routes.yaml", "store: {keep_unused: 2s}\nroutes: [{name: a, reply: hi}]").await);
    eventually("the table is gone", async || tables() == 0).await;
}
