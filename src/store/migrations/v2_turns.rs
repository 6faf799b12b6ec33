//! Format 2 has one row of `exchanges` for a response. Format 1 had several rows of `responses`: one for the response
//! with all of its history, one for each output item, and an empty one named after the request.

use std::collections::{HashMap, HashSet};

use arrow::{
    array::LargeStringArray,
    datatypes::{Int64Type, UInt64Type},
};
use async_trait::async_trait;
use lance::{Dataset, dataset::ProjectionRequest};
use object_store::path::Path;
use tokio::sync::Mutex;

use pointsman_context::storage::{StoredResponse, short_hash};
use pointsman_wire::Json;

use super::Migration;
use crate::{
    LanceStore,
    cells::each_row,
    column,
    examination::Depth,
    format,
    journal::{Journal, Precondition, Scan, in_parts},
    responses::rows::batch_of,
    table_files::TableFiles,
    versions::Versions,
};

pub const OLD_TABLE: &str = "responses";
const COPIED_AT_ONCE: u64 = 4 << 20;

pub struct ResponsesAsTurns;

#[async_trait]
impl Migration for ResponsesAsTurns {
    async fn build(&self, store: &LanceStore) -> lancedb::Result<()> {
        let is_done = async || Ok::<_, lancedb::Error>(format::read(&store.ground.database).await? >= Some(2));
        // A table that another gateway is clearing away looks damaged, but that gateway has written the number by then.
        if let Some(damage) = store.healer.damage_in_journal(OLD_TABLE, Depth::Sizes).await? {
            if is_done().await? {
                return Ok(());
            }
            store.healer.mend_journal(damage).await?;
        }
        match Box::pin(copy(store)).await {
            Err(_) if is_done().await? => Ok(()),
            Err(error) => mend_and_copy(store, error).await,
            copied => copied,
        }
    }

    async fn clear_away(&self, store: &LanceStore) -> lancedb::Result<()> {
        let place = &store.ground.place;
        let files = TableFiles::list(place, OLD_TABLE).await?;
        if files.files.is_empty() {
            return Ok(());
        }
        // A gateway of format 1 that was still running may have added rows.
        let copied = match Box::pin(copy(store)).await {
            Err(error) if !files.have_changed().await? => mend_and_copy(store, error).await,
            copied => copied,
        };
        // Whoever has changed it is either clearing it away too, or has added rows for the next time.
        if files.have_changed().await? {
            return Ok(());
        }
        copied?;
        // The newest version goes last of the versions and before the rows, so the table is either whole or absent.
        for (_, manifest) in files.manifests().into_iter().rev() {
            place.remove(vec![Path::clone(manifest)]).await?;
        }
        files.delete().await?;
        if let Some(folder) = &place.folder {
            let _ = tokio::fs::remove_dir_all(folder.join(format!("{OLD_TABLE}.lance"))).await;
        }
        Ok(())
    }
}

/// After a failed copy. If the old table is not damaged, that failure stands.
async fn mend_and_copy(store: &LanceStore, failure: lancedb::Error) -> lancedb::Result<()> {
    let damage = store.healer.damage_in_journal(OLD_TABLE, Depth::Rows).await?.ok_or(failure)?;
    store.healer.mend_journal(damage).await?;
    Box::pin(copy(store)).await
}

/// A response's row in the old table.
struct Old {
    /// It follows from the row, so that a second attempt knows what the first has copied.
    serial: u64,
    address: u64,
    bytes: u64,
}

async fn copy(store: &LanceStore) -> lancedb::Result<()> {
    let Some(old) = Versions::new(&store.ground.database, OLD_TABLE).latest().await? else { return Ok(()) };
    let (responses, request_ids) = survey(&old).await?;
    let journal = &store.responses.journal;
    let copied = Copied::default();
    for part in in_parts(&responses, COPIED_AT_ONCE, |row| row.bytes) {
        loop {
            let wanted = copied.lacking(journal, part).await?;
            if wanted.is_empty() {
                break;
            }
            let rows = turns_in(&old, &wanted, &request_ids).await?;
            let is_first = NoneCopied { copied: &copied, serials: wanted.iter().map(|row| row.serial).collect() };
            if rows.is_empty() || journal.append_if(vec![batch_of(&Vec::from_iter(&rows))?], &is_first).await? {
                break;
            }
        }
    }
    Ok(())
}

/// Reads no text. The ids of the requests are under their responses' serials.
async fn survey(old: &Dataset) -> lancedb::Result<(Vec<Old>, HashMap<u64, String>)> {
    let mut responses = Vec::new();
    let mut request_ids = HashMap::new();
    let columns = &["id", "response_id", "owner", "created_ms", "bytes", "_rowaddr"];
    let scanning = Scan { columns, filter: None, fragments: old.fragments() }.run(old, |batch| {
        for cells in each_row(batch) {
            let id = cells.string("id")?;
            let response_id = cells.string("response_id")?;
            let time = cells.number::<Int64Type>("created_ms")?.to_string();
            let serial = short_hash(&[&cells.string("owner")?, &response_id, &time]);
            if id == response_id {
                let bytes = cells.number::<Int64Type>("bytes")? as u64;
                responses.push(Old { serial, address: cells.number::<UInt64Type>("_rowaddr")?, bytes });
            } else if let Some(request_id) = id.strip_prefix("request:") {
                request_ids.insert(serial, request_id.to_string());
            }
        }
        Ok(())
    });
    scanning.await?;
    // Of those with one id in one write, only the last could be found.
    let mut seen = HashSet::new();
    responses.reverse();
    responses.retain(|row| seen.insert(row.serial));
    responses.reverse();
    Ok((responses, request_ids))
}

async fn turns_in(
    old: &Dataset,
    wanted: &[&Old],
    request_ids: &HashMap<u64, String>,
) -> lancedb::Result<Vec<StoredResponse>> {
    let addresses: Vec<u64> = wanted.iter().map(|row| row.address).collect();
    let columns = ProjectionRequest::from_columns(["owner", "created_ms", "input", "json"], old.schema());
    let batch = Box::pin(old.take_rows(&addresses, columns)).await?;
    let inputs = column::<LargeStringArray>(&batch, "input")?;
    let responses = column::<LargeStringArray>(&batch, "json")?;
    let mut turns = Vec::new();
    for (position, (cells, row)) in each_row(&batch).zip(wanted).enumerate() {
        let input = Json::from_text(inputs.value(position));
        let Some((input, response)) = input.zip(Json::from_text(responses.value(position))) else { continue };
        let time_ms = cells.number::<Int64Type>("created_ms")?;
        let items = Vec::from_iter(input.items());
        let turn = StoredResponse::new(&cells.string("owner")?, &items, &response, row.serial, time_ms);
        turns.push(StoredResponse { request_id: request_ids.get(&row.serial).cloned(), ..turn });
    }
    Ok(turns)
}

/// The serials in the new table, and the ids of the fragments that they were read from.
#[derive(Default)]
struct Copied(Mutex<(HashSet<u64>, HashSet<u64>)>);

impl Copied {
    async fn lacking<'a>(&self, journal: &Journal, rows: &'a [Old]) -> lancedb::Result<Vec<&'a Old>> {
        if let Some(latest) = journal.latest().await? {
            self.catch_up_with(&latest).await?;
        }
        let (serials, _) = &*self.0.lock().await;
        Ok(rows.iter().filter(|row| !serials.contains(&row.serial)).collect())
    }

    async fn catch_up_with(&self, version: &Dataset) -> lancedb::Result<()> {
        let (serials, read) = &mut *self.0.lock().await;
        let unread: Vec<_> = version.fragments().iter().filter(|it| !read.contains(&it.id)).cloned().collect();
        let scanning = Scan { columns: &["serial"], filter: None, fragments: &unread }.run(version, |batch| {
            each_row(batch).try_for_each(|cells| cells.number::<UInt64Type>("serial").map(|it| _ = serials.insert(it)))
        });
        scanning.await?;
        read.extend(unread.iter().map(|fragment| fragment.id));
        Ok(())
    }
}

struct NoneCopied<'a> {
    copied: &'a Copied,
    serials: Vec<u64>,
}

#[async_trait]
impl Precondition for NoneCopied<'_> {
    async fn holds(&self, version: &Dataset) -> lancedb::Result<bool> {
        self.copied.catch_up_with(version).await?;
        let (copied, _) = &*self.copied.0.lock().await;
        Ok(self.serials.iter().all(|serial| !copied.contains(serial)))
    }
}
