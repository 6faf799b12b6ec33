//! `pointsman discover`. The requests are model-written.

use crate::support::*;

const PARCELS: [&str; 6] = [
    "where is my parcel",
    "my package has not arrived yet",
    "can you track my package: it's late",
    "when will my parcel be delivered",
    "track the delivery of my package ${NOW} # \"please\"",
    "has my package shipped yet\nor not",
];
const PASSWORDS: [&str; 4] = [
    "I forgot my password",
    "how do I reset my password",
    "my login password does not work",
    "change the password for my login",
];

#[tokio::test]
async fn the_largest_groups_are_routes_that_can_be_pasted() {
    let backend = Backend::saying("fine").await;
    let config = format!("ledger: {{record: {{}}}}\n{ASSISTANT}");
    let gateway = Project::new(&config).env("MODEL_URL", &backend.url).serve().await;
    assert_has(gateway.project.run(&["discover"]).failure(), &["no recorded requests"]);
    let others = [
        "play some jazz",
        "will it rain tomorrow",
        "who painted the Mona Lisa",
        "yes please",
        "yes please",
        "yes please",
    ];
    for text in PARCELS.iter().chain(&PASSWORDS).chain(&others) {
        gateway.chat(ask(text)).await.content();
    }
    gateway.await_recorded(16).await;
    let found = gateway.project.run(&["discover", "--json"]).json();
    let groups = found["groups"].as_array().unwrap();
    assert_eq!(
        groups.iter().map(|group| group["share"].as_f64().unwrap()).collect::<Vec<_>>(),
        [6.0 / 16.0, 4.0 / 16.0],
        "{found}"
    );
    assert_has(&groups[1]["name"], &["password"]);

    assert!(gateway.edit("routes.yaml", config + &gateway.project.run(&["discover"]).success()).await);
    for (text, group) in [("where has my package got to", 0), ("I need a new password", 1)] {
        assert_eq!(gateway.decide(ask(text)).await["route"], groups[group]["name"]);
    }
}
