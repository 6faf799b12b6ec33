//! Gateways that write to one store at the same moment. Each has a `Store` of its own, as each process would.

use std::{sync::Arc, time::Duration};

use futures::future::try_join_all;

use pointsman_context::storage::{Author, ChunkRow, Key, Learned, Store};

use super::{Opener, open};

const GATEWAYS: usize = 6;
const ROUNDS: usize = 8;

/// Runs each gateway's work on a new store. Their starts are spread more widely in each round.
async fn together<F>(round: usize, work: fn(Arc<Store>, usize) -> F) -> (tempfile::TempDir, Arc<Store>)
where
    F: Future<Output = ()> + Send + 'static,
{
    let folder = tempfile::tempdir().unwrap();
    let uri = folder.path().to_str().unwrap();
    let gateways = (0..GATEWAYS).map(|number| {
        let uri = uri.to_string();
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_millis((number * round) as u64)).await;
            work(open(Opener::Command, &at(&uri)).await.unwrap(), number).await;
        })
    });
    try_join_all(gateways).await.unwrap();
    let store = open(Opener::Command, &at(uri)).await.unwrap();
    (folder, store)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 6)]
async fn gateways_that_start_together_keep_each_others_examples() {
    for round in 0..ROUNDS {
        let (_folder, store) = together(round, |store, number| async move {
            let example = Learned::new(&format!("text {number}"), "route", Author::Person);
            store.examples.put(&[example]).await.unwrap();
        })
        .await;
        assert_eq!(store.examples.all().await.unwrap().len(), GATEWAYS);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 6)]
async fn gateways_that_index_together_each_find_their_own_chunks() {
    for round in 0..ROUNDS {
        let (_folder, store) = together(round, |store, number| async move {
            let text = format!("word{number}");
            let key = Key::new("encoder", &text);
            let row = ChunkRow { key, source: "file", heading: "", text: &text, vector: vec![1.0, 0.0].into() };
            let chunks = store.chunks.create("chunks_shared", 2).await.unwrap();
            chunks.add(&[row]).await.unwrap();
            chunks.index().await.unwrap();
            assert!(chunks.matching(&text, 1).await.unwrap()[0].0 == key);
        })
        .await;
        let chunks = store.chunks.open("chunks_shared").await.unwrap().unwrap();
        assert_eq!(chunks.keys().await.unwrap().len(), GATEWAYS);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 6)]
async fn examples_are_kept_while_other_gateways_compact_and_prune() {
    const EACH: usize = 12;
    let (_folder, store) = together(0, |store, number| async move {
        for turn in 0..EACH {
            let example = Learned::new(&format!("text {number} {turn}"), "route", Author::Person);
            store.examples.put(&[example]).await.unwrap();
        }
    })
    .await;
    assert_eq!(store.examples.all().await.unwrap().len(), GATEWAYS * EACH);
}

pub fn at(uri: &str) -> pointsman_config::Store {
    let long = std::time::Duration::from_secs(3600);
    pointsman_config::Store {
        uri: uri.into(),
        is_default: false,
        keep_unused: long,
        keep_responses: long,
        responses_size: 0,
    }
}
