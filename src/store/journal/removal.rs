//! Takes rows out of a journal. Only the files that hold them are touched.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use arrow::{
    array::{BooleanArray, RecordBatch, UInt64Array},
    compute::filter_record_batch,
    datatypes::{Schema, UInt64Type},
};
use async_trait::async_trait;
use futures::StreamExt;
use lance::{Dataset, dataset::transaction::Operation};
use lance_table::format::Fragment;
use lancedb::{
    arrow::{SendableRecordBatchStream, SimpleRecordBatchStream},
    expr::DfExpr,
};

use pointsman_context::storage::Retention;

use super::{
    Holds, Journal, Scan,
    blanking::Blanked,
    files::{bytes_in, in_parts, paths_of},
    fragment_of,
    inbox::Moved,
};
use crate::{cells::each_row, column, retry::retry_if_pruned};

/// Other gateways may merge the same files, or move the same notes, meanwhile.
const MAX_TRIES: usize = 20;

/// Which of a journal's rows have had their time.
#[async_trait]
pub trait Expiry: Sync {
    /// `limits` is `None` on a gateway that adds no rows. The answer is `None` if there is no table.
    async fn doomed(&self, limits: Option<Retention>) -> lancedb::Result<Option<Doomed>>;

    /// Is called when some of those rows have left the table, and can still be read in their old version.
    async fn before_files_go(&self) -> lancedb::Result<()> {
        Ok(())
    }
}

/// Rows of one version.
pub struct Doomed {
    pub version: Dataset,
    /// The ids of fragments that go with all their rows.
    pub fragments: BTreeSet<u64>,
    /// The positions of the other rows, under their fragments' ids.
    rows: BTreeMap<u64, BTreeSet<u32>>,
    /// How many of them go before their time, for want of room.
    pub early: u64,
    /// A cell that the surviving rows lose.
    pub(super) blanked: Option<Blanked>,
}

impl Doomed {
    pub fn none_of(version: Dataset) -> Self {
        Self { version, fragments: BTreeSet::new(), rows: BTreeMap::new(), early: 0, blanked: None }
    }

    pub fn add(&mut self, address: u64) {
        self.rows.entry(fragment_of(address)).or_default().insert(address as u32);
    }

    pub async fn add_where(&mut self, filter: DfExpr, fragments: &[Fragment]) -> lancedb::Result<()> {
        let version = self.version.clone();
        let scanning = Scan { columns: &["_rowaddr"], filter: Some(filter), fragments }.run(&version, |batch| {
            each_row(batch).try_for_each(|cells| cells.number::<UInt64Type>("_rowaddr").map(|it| self.add(it)))
        });
        Box::pin(scanning).await
    }

    pub(super) fn spare(&mut self, fragments: &[Fragment]) {
        for fragment in fragments {
            self.fragments.remove(&fragment.id);
            self.rows.remove(&fragment.id);
        }
    }

    /// The fragments that lose any row.
    pub(super) fn touched(&self) -> Vec<Fragment> {
        let is_touched = |it: &&Fragment| self.fragments.contains(&it.id) || self.rows.contains_key(&it.id);
        self.version.fragments().iter().filter(is_touched).cloned().collect()
    }

    pub(super) fn survivors_in(&self, fragment: &Fragment) -> usize {
        match self.fragments.contains(&fragment.id) {
            true => 0,
            false => fragment.num_rows().unwrap_or(usize::MAX) - self.rows.get(&fragment.id).map_or(0, BTreeSet::len),
        }
    }
}

impl Journal {
    /// False if some are left, because another process has changed their files first.
    pub(super) async fn remove(&self, doomed: &Doomed, expiry: Option<&dyn Expiry>) -> lancedb::Result<bool> {
        let mut touched = doomed.touched();
        if self.holds == Holds::Figures {
            return Ok(touched.is_empty() || self.mark(&touched, doomed).await?);
        }
        // Those that need no room go first.
        touched.sort_by_key(|fragment| doomed.survivors_in(fragment));
        let room_for = |fragment: &Fragment| if doomed.survivors_in(fragment) == 0 { 0 } else { bytes_in(fragment) };
        for step in in_parts(&touched, self.backlog.step_size(), room_for) {
            let groups: Vec<Vec<Fragment>> = step.iter().map(|fragment| vec![fragment.clone()]).collect();
            if !self.replace(&groups, doomed).await? {
                return Ok(false);
            }
            if let Some(expiry) = expiry {
                expiry.before_files_go().await?;
            }
            self.release(&doomed.version, step).await?;
        }
        Ok(true)
    }

    /// Takes the rows that pass the filter out of the inbox, the table and its files.
    pub async fn erase(&self, filter: DfExpr) -> lancedb::Result<()> {
        let is_erased = || async {
            let is_inbox_empty = self.empty_inbox(Moved::All).await?;
            let Some(latest) = self.latest().await? else { return Ok(is_inbox_empty) };
            let fragments = latest.fragments().clone();
            let mut doomed = Doomed::none_of(latest);
            doomed.add_where(filter.clone(), &fragments).await?;
            // An earlier release only marked the rows that it removed.
            let marked = fragments.iter().filter(|fragment| fragment.deletion_file.is_some());
            marked.for_each(|fragment| _ = doomed.rows.entry(fragment.id).or_default());
            self.remove(&doomed, None).await?;
            Ok(is_inbox_empty && doomed.touched().is_empty())
        };
        self.until_done(is_erased).await
    }

    /// For work that returns false if another process has got in its way.
    pub(super) async fn until_done<F>(&self, work: impl Fn() -> F) -> lancedb::Result<()>
    where
        F: Future<Output = lancedb::Result<bool>>,
    {
        for _ in 0..MAX_TRIES {
            if retry_if_pruned(|_| work()).await? {
                return Ok(());
            }
        }
        Err(self.failure("keeps being changed by others. Run the command again"))
    }

    /// Writes each group again as one file, without the doomed rows. False if another process has changed one first.
    pub(super) async fn replace(&self, groups: &[Vec<Fragment>], doomed: &Doomed) -> lancedb::Result<bool> {
        let mut new = Vec::new();
        let replacing = async {
            for group in groups.iter().filter(|group| group.iter().any(|it| doomed.survivors_in(it) > 0)) {
                new.extend(self.write_files(&doomed.version, self.survivors(group, doomed).await?).await?);
            }
            self.ground.place.sync(&paths_of(&doomed.version, &new)).await
        };
        let written = Box::pin(replacing).await;
        let old = groups.concat();
        if written.is_ok() && self.change(&old, update(old.iter().map(|it| it.id), Vec::new(), new.clone())).await? {
            return Ok(true);
        }
        self.ground.place.remove(paths_of(&doomed.version, &new)).await?;
        // A file that another process has replaced may be gone already.
        if written.is_err() && self.latest_with(&old).await?.is_some() { written.map(|()| false) } else { Ok(false) }
    }

    /// Removes the files of fragments that have left the table, if they hold text.
    pub(super) async fn release(&self, version: &Dataset, fragments: &[Fragment]) -> lancedb::Result<()> {
        match self.holds {
            Holds::Texts => self.ground.place.remove(paths_of(version, fragments)).await,
            Holds::Figures => Ok(()),
        }
    }

    pub(super) async fn survivors(
        &self,
        fragments: &[Fragment],
        doomed: &Doomed,
    ) -> lancedb::Result<SendableRecordBatchStream> {
        let mut scanner = doomed.version.scan();
        scanner.with_fragments(fragments.into()).with_row_address();
        scanner.batch_size(8192).batch_size_bytes(4 << 20);
        scanner.batch_readahead(1).fragment_readahead(2).io_buffer_size(32 << 20);
        let own = fragments.iter().filter_map(|fragment| Some((fragment.id, doomed.rows.get(&fragment.id)?.clone())));
        let left_out: BTreeMap<u64, BTreeSet<u32>> = own.collect();
        // The table's own, because a later release may have added columns while this gateway runs.
        let schema = Arc::new(Schema::from(doomed.version.schema()));
        let of_table = schema.clone();
        let blanked = doomed.blanked.clone();
        let batches = Box::pin(scanner.try_into_stream()).await?.map(move |batch| {
            let batch = batch?;
            let stays = |it: &u64| left_out.get(&fragment_of(*it)).is_none_or(|rows| !rows.contains(&(*it as u32)));
            let staying = column::<UInt64Array>(&batch, "_rowaddr")?.values().iter().map(|it| Some(stays(it)));
            let rows = RecordBatch::try_new(Arc::clone(&schema), batch.columns()[..schema.fields().len()].into())?;
            let rows = filter_record_batch(&rows, &staying.collect::<BooleanArray>())?;
            blanked.iter().try_fold(rows, |rows, cell| cell.taken_from(&rows))
        });
        Ok(Box::pin(SimpleRecordBatchStream::new(batches, of_table)))
    }

    async fn mark(&self, touched: &[Fragment], doomed: &Doomed) -> lancedb::Result<bool> {
        let (gone, shortened): (Vec<&Fragment>, Vec<_>) = touched.iter().partition(|it| doomed.survivors_in(it) == 0);
        let mut marked = Vec::new();
        for fragment in shortened.iter().filter_map(|it| doomed.version.get_fragment(it.id as usize)) {
            let rows: Vec<u32> = doomed.rows.get(&fragment.metadata().id).into_iter().flatten().copied().collect();
            marked.extend(Box::pin(fragment.extend_deletions(rows)).await?.map(|it| it.metadata().clone()));
        }
        self.change(touched, update(gone.iter().map(|it| it.id), marked, Vec::new())).await
    }

    /// False, with nothing done, if another process has changed one of `old` first.
    pub(super) async fn change(&self, old: &[Fragment], operation: Operation) -> lancedb::Result<bool> {
        // Lance finds conflicts only in the versions that are still there, so it starts from the latest.
        let Some(latest) = self.latest_with(old).await? else { return Ok(false) };
        let Some(committed) = self.commit(latest, operation, None).await? else { return Ok(false) };
        self.holding.lock().bytes = committed.fragments().iter().map(bytes_in).sum();
        self.sync_version(&committed).await.map(|()| true)
    }

    /// The latest version, if it has all of these fragments just as they are.
    async fn latest_with(&self, fragments: &[Fragment]) -> lancedb::Result<Option<Dataset>> {
        let has_all = |latest: &Dataset| fragments.iter().all(|fragment| latest.fragments().contains(fragment));
        Ok(self.latest().await?.filter(has_all))
    }
}

pub(super) fn update(removed: impl Iterator<Item = u64>, updated: Vec<Fragment>, new: Vec<Fragment>) -> Operation {
    Operation::Update {
        removed_fragment_ids: removed.collect(),
        updated_fragments: updated,
        new_fragments: new,
        fields_modified: Vec::new(),
        compacted_sstables: Vec::new(),
        fields_for_preserving_frag_bitmap: Vec::new(),
        update_mode: None,
        inserted_rows_filter: None,
        updated_fragment_offsets: None,
    }
}
