//! Adds the ledger up by groups, in one pass.

use std::{collections::HashMap, ops::Range};

use arrow::array::{
    Array, BooleanArray, Float32Array, Float64Array, Int64Array, RecordBatch, StringArray, UInt16Array, UInt64Array,
};
use foldhash::fast::RandomState;
use futures::future::try_join_all;
use lance::Dataset;
use lance_table::format::Fragment;
use lancedb::expr::{DfExpr, col, lit};

use pointsman_base::{background::on_own_thread, clock::DAY_MS, error::Fault};
use pointsman_context::storage::{Dimension, Group, Sums};
use pointsman_wire::Usage;

use super::Ledger;
use crate::{
    column, failed,
    journal::{Scan, within},
};

/// Threads that each add up a share of the files.
const READERS: usize = 2;
const MAX_GROUPS: usize = 200_000;
const TOKENS: [&str; 5] =
    ["prompt_tokens", "completion_tokens", "cached_tokens", "cache_write_tokens", "reasoning_tokens"];
const SUMMED: [&str; 6] = ["time_ms", "status", "duration_ms", "estimated", "cost", "baseline_cost"];

impl Ledger {
    pub(super) async fn read_sums(
        &self,
        by: &[Dimension],
        times: Range<i64>,
        user: Option<&str>,
    ) -> Result<Vec<Group>, Fault> {
        let finding = async {
            let Some(latest) = self.journal.latest().await? else { return Ok(None) };
            Ok(Some((within(&latest, latest.fragments(), &times).await?, latest)))
        };
        let Some((fragments, latest)) = Box::pin(finding).await.map_err(failed("read"))? else { return Ok(Vec::new()) };
        if let Some(lacking) = by.iter().find(|it| **it != Dimension::Day && latest.schema().field(it.name()).is_none())
        {
            let name = lacking.name();
            return Err(Fault(format!(
                "this store has no {name}s' names yet. Start `pointsman serve` once to upgrade it"
            )));
        }
        let filter = user.map(|user| col("user").eq(lit(user)));
        let parts = (0..READERS).map(|reader| {
            let own = fragments.iter().skip(reader).step_by(READERS).cloned().collect();
            on_own_thread(add_up(latest.clone(), own, by.into(), times.clone(), filter.clone()))
        });
        let mut all = Groups::default();
        for (id, group) in try_join_all(parts).await?.into_iter().flatten() {
            all.entry(id).and_modify(|known| known.sums.add(&group.sums)).or_insert(group);
        }
        Ok(all.into_values().collect())
    }
}

/// They go by their labels' bytes, so that a row needs one look-up and no allocation.
type Groups = HashMap<Vec<u8>, Group, RandomState>;

async fn add_up(
    version: Dataset,
    fragments: Vec<Fragment>,
    by: Vec<Dimension>,
    times: Range<i64>,
    filter: Option<DfExpr>,
) -> Result<Groups, Fault> {
    let named = by.iter().map(|it| it.name()).filter(|name| *name != "day");
    let columns = named.chain(SUMMED).chain(TOKENS).collect::<Vec<_>>();
    let mut groups = Groups::default();
    let scan = Scan { columns: &columns, filter, fragments: &fragments };
    Box::pin(scan.run(&version, |batch| add_batch(batch, &by, &times, &mut groups))).await.map_err(failed("read"))?;
    Ok(groups)
}

fn add_batch(batch: &RecordBatch, by: &[Dimension], wanted: &Range<i64>, groups: &mut Groups) -> lancedb::Result<()> {
    let names =
        by.iter().map(|it| (*it != Dimension::Day).then(|| column::<StringArray>(batch, it.name())).transpose());
    let names: Vec<Option<&StringArray>> = names.collect::<Result<_, _>>()?;
    let tokens: Vec<&UInt64Array> = TOKENS.iter().map(|name| column(batch, name)).collect::<Result<_, _>>()?;
    let times = column::<Int64Array>(batch, "time_ms")?;
    let statuses = column::<UInt16Array>(batch, "status")?;
    // Only a call has a duration, and numbers are quicker to read than its backend's name.
    let calls = column::<Float32Array>(batch, "duration_ms")?;
    let estimated = column::<BooleanArray>(batch, "estimated")?;
    let costs = column::<Float64Array>(batch, "cost")?;
    let baseline_costs = column::<Float64Array>(batch, "baseline_cost")?;
    let mut id = Vec::new();
    for row in (0..batch.num_rows()).filter(|row| wanted.contains(&times.value(*row))) {
        let day = times.value(row).div_euclid(DAY_MS);
        id.clear();
        for column in &names {
            match column {
                Some(names) => id.extend_from_slice(names.value(row).as_bytes()),
                None => id.extend_from_slice(&day.to_le_bytes()),
            }
            id.push(0);
        }
        let amount = |column: &Float64Array| if column.is_valid(row) { column.value(row) } else { 0.0 };
        let [prompt, completion, cache_read, cache_written, reasoning] =
            std::array::from_fn(|at| tokens[at].value(row));
        let sums = Sums {
            requests: statuses.is_valid(row).into(),
            calls: calls.is_valid(row).into(),
            estimated_calls: estimated.value(row).into(),
            unpriced_calls: (calls.is_valid(row) && costs.is_null(row)).into(),
            usage: Usage { prompt, completion, cache_read, cache_written, reasoning, ..Usage::default() },
            cost: amount(costs),
            baseline_cost: amount(baseline_costs),
        };
        if let Some(group) = groups.get_mut(&id) {
            group.sums.add(&sums);
            continue;
        }
        if groups.len() == MAX_GROUPS {
            let message = format!("there are more than {MAX_GROUPS} groups. Ask for less time or fewer groupings");
            return Err(lancedb::Error::InvalidInput { message });
        }
        let label = |column: &Option<&StringArray>| match column {
            Some(names) => names.is_valid(row).then(|| names.value(row).to_string()),
            None => chrono::DateTime::from_timestamp_millis(day * DAY_MS).map(|time| time.date_naive().to_string()),
        };
        groups.insert(id.clone(), Group { labels: names.iter().map(label).collect(), sums });
    }
    Ok(())
}
