//! Reading while other processes tidy.

/// Under load, a table's files are replaced several times a second.
const MAX_READS_OF_MISSING_FILES: usize = 6;

/// Another process may remove the files that are being read, so a failed read is made again. `read` is told whether it
/// has failed before.
pub async fn retry_if_pruned<T, F>(read: impl Fn(bool) -> F) -> lancedb::Result<T>
where
    F: Future<Output = lancedb::Result<T>>,
{
    let mut reads = 0;
    loop {
        reads += 1;
        match Box::pin(read(reads > 1)).await {
            Err(error) if reads == 1 || (is_missing(&error) && reads < MAX_READS_OF_MISSING_FILES) => {}
            outcome => return outcome,
        }
    }
}

/// Lance passes this error on in several wrappings, and in some of them only as text.
pub fn is_missing(error: &lancedb::Error) -> bool {
    error.to_string().to_lowercase().contains("not found")
}
