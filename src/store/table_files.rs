//! A table's files, reached without trusting its manifests.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::TryStreamExt;
use lance::{
    Dataset,
    dataset::{
        CommitBuilder,
        builder::DatasetBuilder,
        transaction::{Operation, Transaction},
    },
    io::ObjectStore,
};
use lance_table::{
    format::Fragment,
    io::{commit::ManifestNamingScheme, deletion::deletion_file_path},
};
use object_store::{ObjectMeta, ObjectStoreExt, path::Path};

use pointsman_base::clock::unix_time_ms;

use super::Place;

/// Stands between a table's name and a time, in the name of a folder that a repair has set aside.
const SET_ASIDE: &str = ".damaged-";

pub struct TableFiles {
    pub name: String,
    pub store: Arc<ObjectStore>,
    /// The table's own folder.
    pub folder: Path,
    pub files: Vec<ObjectMeta>,
    place: Place,
    root: Path,
}

impl TableFiles {
    pub async fn list(place: &Place, name: &str) -> lancedb::Result<Self> {
        let (store, root) = place.object_store().await?;
        let folder = root.clone().join(format!("{name}.lance"));
        let files = store.inner.list(Some(&folder)).try_collect().await?;
        Ok(Self { name: name.into(), store, folder, files, place: place.clone(), root })
    }

    pub fn has_rows(&self) -> bool {
        let data = self.folder.clone().join("data");
        self.files.iter().any(|file| file.location.prefix_matches(&data) && file.location.extension() == Some("lance"))
    }

    /// Each manifest with its version, the newest first.
    pub fn manifests(&self) -> Vec<(u64, &Path)> {
        let versioned =
            self.files.iter().filter(|file| file.location.extension() == Some("manifest")).filter_map(|file| {
                let name = file.location.filename()?;
                Some((ManifestNamingScheme::detect_scheme(name)?.parse_version(name)?, &file.location))
            });
        versioned.collect::<BTreeSet<_>>().into_iter().rev().collect()
    }

    /// Whether a version has come or gone since the files were listed.
    pub async fn have_changed(&self) -> lancedb::Result<bool> {
        Ok(self.manifests() != Self::list(&self.place, &self.name).await?.manifests())
    }

    /// A fragment's files, each with its size if the manifest gives that.
    pub fn of_fragment(&self, fragment: &Fragment) -> Vec<(Path, Option<u64>)> {
        let data = fragment.files.iter().map(|file| {
            let path = self.folder.clone().join("data").join(file.path.as_str());
            (path, file.file_size_bytes.get().map(u64::from))
        });
        let deletions =
            fragment.deletion_file.iter().map(|it| (deletion_file_path(&self.folder, fragment.id, it), None));
        data.chain(deletions).collect()
    }

    /// The same place as `path` has in the table, but in another folder.
    pub fn relocated(&self, path: &Path, folder: &Path) -> Path {
        path.parts().skip(self.folder.parts().count()).fold(folder.clone(), Path::join)
    }

    /// The data files that this version does not name.
    pub fn unused_by(&self, version: &Dataset) -> impl Iterator<Item = &ObjectMeta> {
        let folder = version.data_dir();
        let files = version.fragments().iter().flat_map(|fragment| &fragment.files);
        let used: BTreeSet<Path> = files.map(|file| folder.clone().join(file.path.as_str())).collect();
        self.files.iter().filter(move |file| file.location.prefix_matches(&folder) && !used.contains(&file.location))
    }

    /// The data files that the listed versions name. A version that cannot be read is left out.
    pub async fn once_used(&self, latest: &Dataset) -> BTreeSet<Path> {
        let mut used = BTreeSet::new();
        for (number, _) in self.manifests() {
            let Ok(version) = Box::pin(latest.checkout_version(number)).await else { continue };
            used.extend(version.fragments().iter().flat_map(|it| self.of_fragment(it)).map(|(path, _)| path));
        }
        used
    }

    pub async fn delete(&self) -> lancedb::Result<()> {
        self.delete_where(|_| true).await
    }

    pub async fn delete_where(&self, is_doomed: impl Fn(&Path) -> bool) -> lancedb::Result<()> {
        let doomed = self.files.iter().map(|file| &file.location).filter(|path| is_doomed(path));
        self.place.remove(doomed.cloned().collect()).await
    }

    /// Copies all files but those of the `staying` fragments to a new folder of the store, and returns its name.
    pub async fn set_aside(&self, staying: &[Fragment]) -> lancedb::Result<String> {
        let name = format!("{}{SET_ASIDE}{}", self.name, unix_time_ms());
        let folder = self.root.clone().join(name.as_str());
        let staying: BTreeSet<Path> =
            staying.iter().flat_map(|it| self.of_fragment(it)).map(|(path, _)| path).collect();
        for file in &self.files {
            if !staying.contains(&file.location) {
                self.store.inner.copy(&file.location, &self.relocated(&file.location, &folder)).await?;
            }
        }
        Ok(name)
    }

    /// Removes the manifests after `version`, so that it is the one that opens.
    pub async fn go_back_to(&self, version: u64) -> lancedb::Result<()> {
        let later: Vec<&Path> =
            self.manifests().into_iter().filter(|(own, _)| *own > version).map(|(_, path)| path).collect();
        self.delete_where(|path| later.contains(&path) || path.filename().is_some_and(|name| name.contains("hint")))
            .await
    }

    /// Commits a version after `version` that lacks these fragments.
    pub async fn drop_fragments(&self, version: u64, ids: Vec<u64>) -> lancedb::Result<()> {
        let uri = format!("{}/{}.lance", self.place.uri.trim_end_matches('/'), self.name);
        let opening = DatasetBuilder::from_uri(&uri).with_storage_options(self.place.options());
        let dataset = Box::pin(opening.with_version(version).load()).await?;
        let deletion =
            Operation::Delete { updated_fragments: Vec::new(), deleted_fragment_ids: ids, predicate: String::new() };
        Box::pin(CommitBuilder::new(Arc::new(dataset)).execute(Transaction::new(version, deletion, None))).await?;
        Ok(())
    }
}

pub fn age_of(file: &ObjectMeta) -> Duration {
    Duration::from_millis((unix_time_ms() - file.last_modified.timestamp_millis()).max(0) as u64)
}

/// The folders that repairs of these tables have set aside, each with the time at which it was made.
pub async fn set_aside_of(place: &Place, tables: &[&str]) -> lancedb::Result<Vec<(String, i64)>> {
    let (store, root) = place.object_store().await?;
    let timed = |name: String| {
        let (_, time) = name.split_once(SET_ASIDE).filter(|(table, _)| tables.contains(table))?;
        let time_ms = time.parse().ok()?;
        Some((name, time_ms))
    };
    Ok(store.read_dir(root).await?.into_iter().filter_map(timed).collect())
}

/// Users' text must not outlive its time in a copy.
pub async fn expire_set_aside(place: &Place, table: &str, keep: Duration) -> lancedb::Result<()> {
    let (store, root) = place.object_store().await?;
    for (name, time_ms) in set_aside_of(place, &[table]).await? {
        if time_ms < unix_time_ms() - keep.as_millis() as i64 {
            store.remove_dir_all(root.clone().join(name)).await?;
        }
    }
    Ok(())
}
