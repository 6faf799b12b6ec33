//! Reading while other processes tidy.

/// Another process may prune the version that is being read, so a failed read is made once more. `read` is told
/// whether it is the second.
pub async fn retry_if_pruned<T, F>(read: impl Fn(bool) -> F) -> lancedb::Result<T>
where
    F: Future<Output = lancedb::Result<T>>,
{
    match Box::pin(read(false)).await {
        Err(_) => Box::pin(read(true)).await,
        found => found,
    }
}
