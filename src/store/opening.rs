//! Opens tables, and creates each exactly once however many gateways try together.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use lance::{dataset::WriteParams, io::ObjectStore};
use lance_table::{
    format::{IndexMetadata, Manifest, Transaction},
    io::commit::{
        CommitError, CommitHandler, ManifestLocation, ManifestNamingScheme, ManifestWriter, commit_handler_from_url,
    },
};
use lancedb::{Connection, Table, table::WriteOptions};
use object_store::path::Path;

pub async fn open_if_present(database: &Connection, name: &str) -> lancedb::Result<Option<Table>> {
    match database.open_table(name).execute().await {
        // A table whose creation was cut short has a folder and no version.
        Err(lancedb::Error::TableNotFound { .. } | lancedb::Error::TableCorrupted { .. }) => Ok(None),
        table => table.map(Some),
    }
}

pub async fn open_or_create(database: &Connection, name: &str, schema: SchemaRef) -> lancedb::Result<Table> {
    if let Some(table) = open_if_present(database, name).await? {
        return Ok(table);
    }
    if !database.uri().contains("://") {
        let folder = std::path::Path::new(database.uri()).join(format!("{name}.lance"));
        super::permissions::make_closed(&folder).map_err(lance::Error::from)?;
    }
    // Lance checks that a table is absent, and later commits it as an overwrite. Left alone, that would empty a table
    // that another process made in between.
    let params = WriteParams { commit_handler: Some(only_version(database.uri(), 1).await?), ..Default::default() };
    let options = WriteOptions { lance_write_params: Some(params) };
    let created = database.create_empty_table(name, schema).write_options(options).execute().await;
    // Opened either way: another process may have made it, and the handle from a create would refuse every write.
    database.open_table(name).execute().await.map_err(|error| created.err().unwrap_or(error))
}

/// Makes a commit fail, with `DatasetAlreadyExists`, if it would be any other version. Each can be written only once.
pub async fn only_version(uri: &str, version: u64) -> lance::Result<Arc<dyn CommitHandler>> {
    Ok(Arc::new(OnlyVersion(commit_handler_from_url(uri, &None).await?, version)))
}

#[derive(Debug)]
struct OnlyVersion(Arc<dyn CommitHandler>, u64);

#[async_trait::async_trait]
impl CommitHandler for OnlyVersion {
    fn is_version_not_found_definitive(&self) -> bool {
        self.0.is_version_not_found_definitive()
    }

    async fn commit(
        &self,
        manifest: &mut Manifest,
        indices: Option<Vec<IndexMetadata>>,
        folder: &Path,
        store: &ObjectStore,
        writer: ManifestWriter,
        naming: ManifestNamingScheme,
        transaction: Option<Transaction>,
    ) -> Result<ManifestLocation, CommitError> {
        if manifest.version != self.1 {
            return Err(lance::Error::dataset_already_exists(folder.to_string()).into());
        }
        self.0.commit(manifest, indices, folder, store, writer, naming, transaction).await
    }
}
