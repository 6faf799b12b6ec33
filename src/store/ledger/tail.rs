//! Follows what other processes, past and present, add to the ledger. Each row is counted once.

use std::collections::HashMap;

use arrow::array::{Float64Array, Int64Array, StringArray, UInt64Array};
use foldhash::fast::RandomState;

use pointsman_base::error::Fault;
use pointsman_context::{
    accounts::{Calendar, Payer, Spent},
    storage::Tail,
};

use super::Ledger;
use crate::{
    column, failed,
    journal::{Scan, within},
};

impl Ledger {
    pub(super) async fn read_new_costs(&self, tail: &mut Tail, calendar: Calendar) -> Result<Spent, Fault> {
        let reading = async {
            let mut costs = Spent::default();
            let mut batches = HashMap::<_, _, RandomState>::default();
            let Some(latest) = self.journal.latest().await? else { return Ok(costs) };
            let unread: Vec<_> =
                latest.fragments().iter().filter(|it| !tail.fragments.contains(&it.id)).cloned().collect();
            let is_first = tail.fragments.is_empty();
            let counted = calendar.earliest_ms()..i64::MAX;
            let unread = if is_first { within(&latest, &unread, &counted).await? } else { unread };
            let columns = &["writer", "batch", "time_ms", "key", "team", "user", "cost"];
            let scanning = Scan { columns, filter: None, fragments: &unread }.run(&latest, |rows| {
                let writers = column::<UInt64Array>(rows, "writer")?;
                let numbers = column::<UInt64Array>(rows, "batch")?;
                let times = column::<Int64Array>(rows, "time_ms")?;
                let spent = column::<StringArray>(rows, "key")?.iter().zip(column::<Float64Array>(rows, "cost")?);
                let payers = column::<StringArray>(rows, "team")?.iter().zip(column::<StringArray>(rows, "user")?);
                for (row, ((key, cost), (team, user))) in spent.zip(payers).enumerate() {
                    let writer = writers.value(row);
                    let number = numbers.value(row);
                    let is_new = writer != self.writer && tail.batches.get(&writer).is_none_or(|read| number > *read);
                    if let Some((key, cost)) = key.zip(cost).filter(|_| is_new) {
                        for payer in Payer::all_of(Some(key), team, user) {
                            costs.add(payer, times.value(row), cost, calendar);
                        }
                        batches.entry(writer).and_modify(|last| *last = number.max(*last)).or_insert(number);
                    }
                }
                Ok(())
            });
            scanning.await?;
            tail.fragments = latest.fragments().iter().map(|fragment| fragment.id).collect();
            tail.batches.extend(batches);
            Ok(costs)
        };
        reading.await.map_err(failed("read"))
    }
}
