//! Ingestion. `tests/python/test_documents.py` has the formats that need other programs to write.

use crate::{encoders::embeddings, support::*};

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
        (&json!(2), vec!["a.pdf", "b.docx", "c.txt", "d.doc", "e.md", "logo.png", "missing"])
    );
    gateway.await_log("Save it as DOCX").await;
}

#[tokio::test]
async fn every_passage_of_a_table_has_its_header() {
    let project = Project::new(&config("docs"));
    let rows = |line: fn(usize) -> String| (0..160).map(line).collect::<String>();
    project.write("docs/prices.csv", format!("Item,Price\n{}", rows(|n| format!("tea{n},{n}\n"))));
    project.write("docs/stock.md", format!("| Ware | Left |\n|---|---|\n{}", rows(|n| format!("| cup{n} | {n} |\n"))));
    let cells = rows(|n| format!("<tr><td>van{n}<td>{n}"));
    project.write("docs/fleet.html", format!("<table><tr><th>Vehicle<th>Miles{cells}</table>"));
    let gateway = project.serve().await;
    for (row, header) in [("tea140", "Item | Price"), ("cup140", "| Ware | Left |"), ("van140", "Vehicle")] {
        let passages = gateway.decide(ask(row)).await["passages"].take();
        let mut texts = passages.as_array().unwrap().iter().map(|passage| passage["text"].as_str().unwrap());
        let text = texts.find(|text| text.contains(row)).unwrap_or_else(|| panic!("{row} is not in {passages}"));
        assert!(text.lines().next().unwrap().contains(header) && text.lines().count() < 80, "{text}");
    }
}

#[test]
fn a_csv_is_read_as_people_save_it() {
    let project = Project::new(&config("docs"));
    let shown = |content: &[u8]| {
        project.write("docs/a.csv", content);
        project.run(&["documents", "all", "a.csv"])
    };
    let clean = "Item,Price\n\"Thé, green\",3\nCake,5\n";
    let expected = "Item | Price |\nThé, green | 3 |\nCake | 5 |";
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let others = [
        "\u{feff}Item;Price\r\n\r\nThé, green;3\r\n;\r\nCake;5",
        "sep=;\nItem;Price;;\nThé, green;3;;\nCake;5;;\n",
        "Item\tPrice\rThé, green\t3\rCake\t5\r",
    ];
    for content in [clean.as_bytes(), &utf16].into_iter().chain(others.map(str::as_bytes)) {
        assert_eq!(shown(content).success().trim(), expected);
    }
    assert_eq!(shown(format!("Menu,\n\n{clean}").as_bytes()).success().trim(), format!("Menu\n\n{expected}"));
    assert_has(shown(b"Item,Price\n\"Tea,3\nCake,5").failure(), &["line 2", "never closed"]);
    assert_has(shown(b"Item,Price\nTh\xe9,3").failure(), &["line 2", "UTF-8"]);
}

#[test]
fn the_documents_command_lists_every_file_and_names_a_slip() {
    let project = Project::new(&config("docs"));
    project.write("docs/pets.md", "Cats sleep\x1b[2J all day.");
    project.write("docs/old.xls", "x");
    assert_has(project.run(&["documents"]).success(), &["1 document", "Skipped: 1", "pets.md", "Save it as XLSX"]);
    let listed: Value = serde_json::from_str(&project.run(&["documents", "--json"]).success()).unwrap();
    assert_eq!([&listed[0]["state"], &listed[1]["state"]], ["skipped", "read"]);
    assert_eq!(project.run(&["documents", "all", "docs/pets.md"]).success().trim(), "Cats sleep [2J all day.");
    assert_has(project.run(&["documents", "al"]).failure(), &["`al`", "`all`"]);
    assert_has(project.run(&["documents", "all", "pet.md"]).failure(), &["`pet.md`", "`pets.md`"]);
    assert!(!project.path(".pointsman").exists());
}

#[tokio::test]
async fn the_earlier_index_serves_while_a_new_encoder_embeds_the_documents() {
    let gate = Gate::closed();
    let held = gate.clone();
    let backend = Backend::start(move |call| match call.body.contains("Dogs need") {
        true => [vec![Step::Wait(held.clone())], embeddings(call)].concat(),
        false => embeddings(call),
    })
    .await;
    let project = Project::new(&config("docs"));
    project.write("docs/pets.md", "Dogs need walks.");
    let gateway = project.serve().await;
    assert_has(gateway.chat(ask("walks")).await.content(), &["Dogs need walks"]);
    let remote = format!("\nencoder: {{backend: v}}\nbackends: {{v: {{url: '{}', model: words}}}}", backend.url);
    assert!(gateway.edit("routes.yaml", config("docs") + &remote).await);
    eventually("it is being embedded", async || status(&gateway).await["pending"] == 1).await;
    assert_has(gateway.chat(ask("a stroll with a puppy")).await.content(), &["Dogs need walks"]);
    gate.open();
    eventually("the new encoder is asked", async || {
        assert_has(gateway.chat(ask("more walks")).await.content(), &["Dogs need walks"]);
        backend.calls().iter().any(|call| call.body.contains("more walks"))
    })
    .await;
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
