//! A conversation keeps to one of a backend's replicas.

use futures::{StreamExt, stream};

use crate::support::*;

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

async fn replicas() -> Vec<Backend> {
    let replica = |name| {
        Backend::start(move |call| match call.streams() {
            true => vec![event_stream(), delta(name), Step::Hang],
            false => says(call, name),
        })
    };
    futures::future::join_all(NAMES.map(replica)).await
}

async fn gateway<'a>(replicas: impl IntoIterator<Item = &'a Backend>, settings: &str) -> Gateway {
    let urls: Vec<&String> = replicas.into_iter().map(|replica| &replica.url).collect();
    Gateway::start(&format!("backends: {{m: {{urls: {urls:?}, {settings}}}}}\nroutes: [{{name: r, backend: m}}]")).await
}

/// Who answers each of 200 conversations, after these further turns.
async fn answerers(gateway: &Gateway, later: &[&str]) -> Vec<String> {
    let turn = async |number| gateway.chat(dialogue(&[&[&*format!("topic {number}")], later].concat())).await.content();
    stream::iter(0..200).map(turn).buffered(8).collect().await
}

fn agreeing(first: &[String], later: &[String]) -> usize {
    first.iter().zip(later).filter(|(first, later)| first == later).count()
}

#[tokio::test]
async fn later_turns_reach_the_first_ones_replica_through_any_gateway() {
    let replicas = replicas().await;
    let one = gateway(&replicas, "").await;
    let another = gateway(replicas.iter().rev(), "").await;
    let first = answerers(&one, &[]).await;
    assert!(NAMES.iter().all(|name| first.iter().filter(|it| it == name).count() >= 20), "{first:?}");
    assert!(agreeing(&first, &answerers(&one, &["ok", "more"]).await) >= 190);
    assert!(agreeing(&first, &answerers(&another, &["ok", "more", "ok", "again"]).await) >= 190);

    let unbound = gateway(&replicas, "affinity: none").await;
    assert!(agreeing(&first, &answerers(&unbound, &["ok", "more"]).await) < 100);
}

#[tokio::test]
async fn only_a_lost_replicas_conversations_move() {
    let mut replicas = replicas().await;
    let gateway = gateway(&replicas, "").await;
    let first = answerers(&gateway, &[]).await;
    replicas[0].kill().await;
    let unaffected = first.iter().filter(|name| *name != "a").count();
    assert!(agreeing(&first, &answerers(&gateway, &["ok", "more"]).await) >= unaffected - 10);
}

#[tokio::test]
async fn a_replica_that_is_much_busier_is_passed_over() {
    let replicas = replicas().await;
    let gateway = gateway(&replicas, "").await;
    let later_turn = with(dialogue(&["one topic", "ok", "more"]), json!({"stream": true}));
    let mut open = Vec::new();
    for _ in 0..24 {
        open.push(gateway.chat_request(&later_turn).send().await.unwrap());
    }
    let busiest = replicas.iter().map(Backend::call_count).max().unwrap();
    assert!((7..=14).contains(&busiest), "{busiest}");
}
