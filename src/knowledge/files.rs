//! Finds the files that a knowledge base's `paths` name.

use std::{collections::BTreeMap, os::unix::fs::MetadataExt, path::PathBuf, sync::Arc};

use walkdir::{DirEntry, WalkDir};

use pointsman_config::Root;

const MAX_FILES: usize = 200_000;

/// A file, with what changes whenever its content does.
#[derive(Clone, PartialEq)]
pub struct File {
    pub path: PathBuf,
    stamp: (u64, u64, i64, i64),
}

/// By source name. An error says why that name cannot be read.
pub type Listing = BTreeMap<Arc<str>, Result<File, String>>;

pub fn list(roots: &[Root]) -> Listing {
    let mut listing = Listing::new();
    let mut seen = std::collections::HashSet::new();
    let mut others = 0;
    for root in roots {
        // Hidden names include a ConfigMap's own folders and the store. `~$` marks Word's lock files.
        let is_visible = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0 || !(name.starts_with('.') || name.starts_with("~$"))
        };
        let mut is_empty = true;
        for entry in
            WalkDir::new(&root.path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible)
        {
            let path =
                entry.as_ref().map_or_else(|error| error.path().unwrap_or(&root.path), DirEntry::path).to_path_buf();
            let inner = path.strip_prefix(&root.path).unwrap_or(&path);
            let is_named = inner.as_os_str().is_empty();
            let unread = pointsman_documents::unread_because(&path).filter(|_| !is_named);
            let file = match entry.and_then(|entry| entry.metadata()) {
                Err(error) => Err(error.io_error().map_or("its links form a loop".into(), ToString::to_string)),
                Ok(found) if !found.is_file() => continue,
                Ok(_) if root.glob.as_ref().is_some_and(|glob| !glob.is_match(inner)) => continue,
                // A file that `paths` names by itself is read, even if a folder holds it too.
                Ok(_) if unread.is_some() && roots.iter().any(|root| root.path == path) => continue,
                Ok(_) if unread.is_some() => Err(unread.clone().unwrap_or_default()),
                Ok(found) => Ok(File {
                    path: path.clone(),
                    stamp: (found.ino(), found.len(), found.ctime(), found.ctime_nsec()),
                }),
            };
            is_empty = false;
            // Files of other kinds have a limit of their own, so that they keep out no document.
            others += usize::from(unread.is_some());
            if unread.is_some() && others > MAX_FILES {
                continue;
            }
            if listing.len() == MAX_FILES + others.min(MAX_FILES) {
                listing.insert(
                    root.named.as_str().into(),
                    Err(format!("it holds more than the limit of {MAX_FILES} files")),
                );
                return listing;
            }
            if seen.insert(path.clone()) {
                // The shortest name that is still free, so that the machine's own folders stay private.
                let parts: Vec<_> = path.iter().map(|part| part.to_string_lossy()).collect();
                let names = (0..=parts.len() - inner.iter().count().max(1)).rev().map(|start| parts[start..].join("/"));
                let name = names.into_iter().find(|name| !listing.contains_key(name.as_str()));
                listing.extend(name.map(|name| (name.into(), file)));
            }
        }
        if is_empty {
            listing.entry(root.named.as_str().into()).or_insert(Err("it holds no documents".into()));
        }
    }
    listing
}
