//! Fetches a price list, and changes the config's files.

use std::{io::Write, path::Path, time::Duration};

use pointsman_base::{
    error::{Fault, root_cause},
    files::decode_text,
};

const MAX_DOWNLOAD_BYTES: usize = 64 << 20;

pub async fn download(url: &str) -> Result<String, String> {
    let failed = |error: reqwest::Error| root_cause(&error.without_url());
    let client = reqwest::Client::builder().connect_timeout(Duration::from_secs(15)).timeout(Duration::from_secs(120));
    let response = client.build().map_err(failed)?.get(url).send().await.map_err(failed)?;
    let mut response = response.error_for_status().map_err(failed)?;
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > MAX_DOWNLOAD_BYTES {
            return Err(format!("it is larger than the limit of {} MiB", MAX_DOWNLOAD_BYTES >> 20));
        }
    }
    decode_text(&bytes).map_err(|line| format!("line {line} is not UTF-8 text"))
}

/// The file's text after `edit`, whose error says why it cannot be made.
pub fn edited(path: &Path, edit: impl FnOnce(String) -> Result<String, String>) -> Result<String, Fault> {
    let saved = std::fs::read_to_string(path).map_err(|error| unchanged(path, &error))?;
    let (mark, text) = saved.split_at(if saved.starts_with('\u{feff}') { 3 } else { 0 });
    edit(text.into()).map(|text| format!("{mark}{text}")).map_err(|cause| unchanged(path, &cause))
}

/// By a rename, so that a running gateway never reads half of it. A new file has the permissions of `like`.
pub fn replace(path: &Path, text: &str, like: &Path) -> Result<(), Fault> {
    let replacing = || -> std::io::Result<()> {
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        file.as_file().set_permissions(path.metadata().or_else(|_| like.metadata())?.permissions())?;
        file.write_all(text.as_bytes()).and_then(|()| file.as_file().sync_all())?;
        Ok(file.persist(path).map(drop)?)
    };
    replacing().map_err(|error| unchanged(path, &error))
}

fn unchanged(path: &Path, cause: &dyn std::fmt::Display) -> Fault {
    Fault(format!("{} was left as it is: {cause}", path.display()))
}
