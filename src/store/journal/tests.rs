//! A journal beside another release, and in a folder of any name.

use arrow::{
    array::{ArrayRef, Int64Array},
    datatypes::Int64Type,
};
use lance::dataset::NewColumnTransform;
use lancedb::expr::lit;

use super::*;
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
