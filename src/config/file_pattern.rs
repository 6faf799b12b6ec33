//! A file's name, or a glob for several.

use std::path::{Component, Path, PathBuf};

use globset::GlobBuilder;
use walkdir::WalkDir;

/// The folders are walked twice a second, to notice new files.
const MAX_ENTRIES: usize = 10_000;

#[derive(Debug, Clone, PartialEq)]
pub struct FilePattern {
    /// The part that has no wildcard.
    start: PathBuf,
    glob: PathBuf,
}

/// The first parts of a path, up to one with a wildcard.
pub fn plain_start(named: &str) -> PathBuf {
    let is_plain = |part: &Component| !part.as_os_str().to_string_lossy().contains(['*', '?', '[', '{']);
    Path::new(named).components().take_while(is_plain).collect()
}

impl FilePattern {
    pub fn new(folder: &Path, named: &str) -> Self {
        let start = plain_start(named);
        let glob = Path::new(named).components().skip(start.components().count()).collect();
        Self { start: folder.join(start), glob }
    }

    /// A glob passes over hidden files, such as editors' drafts and the copies inside a ConfigMap.
    pub fn files(&self) -> Result<Vec<PathBuf>, String> {
        let glob = self.glob.to_string_lossy();
        if glob.is_empty() {
            return Ok(vec![self.start.clone()]);
        }
        let matcher = GlobBuilder::new(&glob).literal_separator(true).build().map_err(|error| error.to_string())?;
        let matcher = matcher.compile_matcher();
        let start = Path::new(".").join(&self.start);
        let depth = if glob.contains("**") { usize::MAX } else { self.glob.components().count() };
        let walk = WalkDir::new(&start).follow_links(true).min_depth(1).max_depth(depth).sort_by_file_name();
        let visible = walk.into_iter().filter_entry(|it| !it.file_name().as_encoded_bytes().starts_with(b"."));
        let mut files = Vec::new();
        for (count, entry) in visible.enumerate() {
            let path = match entry {
                _ if count == MAX_ENTRIES => return Err(format!("its folders hold more than {MAX_ENTRIES} entries")),
                Ok(entry) if entry.file_type().is_dir() => continue,
                Ok(entry) => entry.into_path(),
                // A broken link is reported when it is read, if it is wanted at all.
                Err(error) => match error.io_error().map(std::io::Error::kind).zip(error.path()) {
                    Some((std::io::ErrorKind::NotFound, path)) => path.into(),
                    _ => return Err(error.to_string()),
                },
            };
            let inner = path.strip_prefix(&start).unwrap_or(&path);
            let is_wanted =
                matcher.is_match(inner) && inner.file_name().is_some_and(|it| !it.as_encoded_bytes().starts_with(b"."));
            files.extend(is_wanted.then(|| self.start.join(inner)));
        }
        Ok(files)
    }
}
