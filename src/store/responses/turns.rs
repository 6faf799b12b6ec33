//! What `forget` must know of the stored responses.

use std::collections::{BTreeSet, HashMap};

use arrow::datatypes::UInt64Type;
use lancedb::expr::{DfExpr, col, lit};

use pointsman_context::storage::{Head, Name, OWNER_BREAK, Reading, Texts};
use pointsman_wire::{ClientApi, Json, request_with};

use super::{
    Responses,
    rows::{OF_HEAD, head_in, names_in},
};
use crate::{
    cells::Cells,
    conversation::{Said, Turn},
    journal::in_parts,
    retry::retry_if_pruned,
};

const READ_AT_ONCE: u64 = 16 << 20;

/// Those who sign in share one key's name, and each has a mark after it.
pub fn is_owned_by(key: &str) -> DfExpr {
    let is_marked = col("owner").between(lit(format!("{key}{OWNER_BREAK}")), lit(format!("{key}{OWNER_BREAK}~")));
    col("owner").eq(lit(key)).or(is_marked).and(col("deletes").is_null())
}

struct Linked {
    head: Head,
    request_id: Option<String>,
    names: Vec<Name>,
    follows: Option<Name>,
}

/// All of these read the table alone, so empty the inbox first.
impl Responses {
    pub async fn keys_of(&self, request_id: &str) -> lancedb::Result<Vec<String>> {
        let key_in = |cells: Cells| Ok(cells.string("owner")?.split(OWNER_BREAK).next().unwrap_or_default().into());
        self.journal.find(&["owner"], col("request_id").eq(lit(request_id)), key_in).await
    }

    pub async fn count(&self, filter: DfExpr) -> lancedb::Result<usize> {
        let serials = self.journal.find(&["serial"], filter, |cells| cells.number::<UInt64Type>("serial")).await?;
        Ok(BTreeSet::from_iter(serials).len())
    }

    pub async fn turns(&self, owner: &str) -> lancedb::Result<Vec<Turn>> {
        let read = |cells: Cells| {
            let follows = cells.optional::<UInt64Type>("follows")?.map(Name);
            Ok(Linked {
                head: head_in(cells)?,
                request_id: cells.owned("request_id")?,
                names: names_in(cells)?,
                follows,
            })
        };
        let columns = [&OF_HEAD[..], &["request_id", "follows"]].concat();
        let mut rows = self.journal.find(&columns, is_owned_by(owner), read).await?;
        rows.sort_by_key(|row| (row.head.time_ms, row.head.serial));
        rows.dedup_by_key(|row| row.head.serial);
        let mut holders = HashMap::<Name, Vec<u64>>::new();
        for row in &rows {
            row.names.iter().for_each(|name| holders.entry(*name).or_default().push(row.head.serial));
        }
        // A turn that has a parent is joined by that, and needs no words.
        let whole: Vec<Head> =
            rows.iter().map(|row| row.head).filter(|it| it.parent.is_none() && !it.is_sealed).collect();
        let mut sayings = self.sayings(&whole).await?;
        let turn = |Linked { head, request_id, follows, .. }| {
            let named = follows.and_then(|name| holders.get(&name)).into_iter().flatten().copied();
            let follows = match head.parent {
                Some(parent) => vec![parent.serial],
                None => named.filter(|serial| *serial != head.serial).collect(),
            };
            let (said, answered) = sayings.remove(&head.serial).unwrap_or_default();
            Turn { request_id, serial: Some(head.serial), time_ms: head.time_ms, said, answered, follows }
        };
        Ok(rows.into_iter().map(turn).collect())
    }

    /// What each says without its answer, and with it.
    async fn sayings(&self, heads: &[Head]) -> lancedb::Result<HashMap<u64, (Said, Said)>> {
        let mut sayings = HashMap::new();
        for part in in_parts(heads, READ_AT_ONCE, |head| head.bytes.into()) {
            let reading = |_| async {
                let view = self.look().await?;
                let mut search = view.search();
                let left: Vec<Head> = part.iter().copied().filter(|it| search.find(it.serial).is_some()).collect();
                let texts = self.read_in(&view, &left, Reading::History).await?.unwrap_or_default();
                Ok(Vec::from_iter(left.iter().zip(texts).map(|(head, texts)| (head.serial, said_in(&texts)))))
            };
            sayings.extend(retry_if_pruned(reading).await?);
        }
        Ok(sayings)
    }
}

fn said_in(texts: &Texts) -> (Said, Said) {
    let [input, output] = [&texts.input, &texts.output].map(|list| Json::parse(list).unwrap_or_default());
    let said = |lists: &[&Json]| Said::in_request(ClientApi::Responses, request_with(lists).as_str());
    (said(&[&input]), said(&[&input, &output]))
}
