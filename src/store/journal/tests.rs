//! A journal beside another release, and in a folder of any name.

use arrow::{
    array::{ArrayRef, Int64Array},
    datatypes::Int64Type,
};
use lance::dataset::NewColumnTransform;
use lancedb::expr::lit;

use super::{inbox::Moved, *};
use crate::{cells::batch_of, races::at};

fn row(columns: &[&'static str], value: i64) -> RecordBatch {
    let column = |name: &&'static str| (*name, Arc::new(Int64Array::from(vec![value])) as ArrayRef);
    batch_of(columns.iter().map(column).collect()).unwrap()
}

#[tokio::test]
async fn a_gateway_keeps_the_columns_that_a_later_release_has_added() {
    let folder = tempfile::tempdir().unwrap();
    let place = Place::of(&at(folder.path().join("my störe, 100% #1").to_str().unwrap())).unwrap();
    let ground = Ground::new(&lancedb::connect(&place.uri).execute().await.unwrap(), &place);
    let journal = |columns| Journal::new(&ground, "rows", row(columns, 0).schema(), Holds::Figures).with_inbox();
    let (older, newer) = (journal(&["time_ms"]), journal(&["time_ms", "team"]));
    older.append_to_table(vec![row(&["time_ms"], 0)]).await.unwrap();
    let added = NewColumnTransform::AllNulls(row(&["team"], 0).schema());
    newer.latest().await.unwrap().unwrap().add_columns(added, None, None).await.unwrap();
    for value in 1..=10 {
        older.append(row(&["time_ms"], value)).await.unwrap();
        newer.append(row(&["time_ms", "team"], value)).await.unwrap();
        assert!(older.empty_inbox(Moved::All).await.unwrap());
    }
    older.tidy().await.unwrap();

    assert_eq!(newer.latest().await.unwrap().unwrap().fragments().len(), 1);
    let teams = newer.find(&["team"], lit(true), |cells| cells.number::<Int64Type>("team")).await.unwrap();
    assert_eq!((teams.len(), teams.iter().sum::<i64>()), (21, 55));
}

#[tokio::test]
async fn rows_that_are_handed_over_are_stored_once_whoever_moves_them_and_whatever_had_landed() {
    let folder = tempfile::tempdir().unwrap();
    let place = Place::of(&at(folder.path().to_str().unwrap())).unwrap();
    let ground = Ground::new(&lancedb::connect(&place.uri).execute().await.unwrap(), &place);
    let columns = ["time_ms", "batch"];
    let journal = || Journal::new(&ground, "rows", row(&columns, 0).schema(), Holds::Figures).with_handover(&["batch"]);
    let rows = |batches: &[i64]| {
        let rows: Vec<_> = batches.iter().map(|batch| row(&columns, *batch)).collect();
        arrow::compute::concat_batches(&rows[0].schema(), &rows).unwrap()
    };
    let stopping = journal();
    let movers = [journal(), journal(), journal()];
    let mut expected = Vec::new();
    for landed in (0..10).step_by(2) {
        stopping.append(rows(&[landed, landed])).await.unwrap();
        let last_rows = [landed, landed, landed + 1, landed + 1];
        for _ in 0..2 {
            stopping.hand_over(&rows(&last_rows)).await.unwrap();
            // A note is named by its time.
            tokio::time::sleep(std::time::Duration::from_millis(2)).await;
        }
        expected.extend(last_rows);
        // As each round of a running gateway's upkeep does.
        let moving = movers.iter().map(|mover| mover.empty_inbox(Moved::OwnAndAbandoned));
        futures::future::try_join_all(moving).await.unwrap();
        assert!(stopping.notes().await.unwrap().is_empty());
    }

    let mut stored = stopping.find(&["batch"], lit(true), |cells| cells.number::<Int64Type>("batch")).await.unwrap();
    stored.sort_unstable();
    assert_eq!(stored, expected);
}
