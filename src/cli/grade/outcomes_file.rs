//! The file that `grade` adds to, a whole line at a time, so that a run can be cut short anywhere.

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value};

use pointsman_base::{
    error::Fault,
    files::{extension, read_bounded},
};
use pointsman_config::{Config, Outcome, Sources, parse_outcomes};

pub struct OutcomesFile {
    path: PathBuf,
    file: File,
    is_new: bool,
    /// Its last line has no end yet.
    is_unended: bool,
}

impl OutcomesFile {
    pub fn open(path: &Path) -> Result<Self, Fault> {
        let unwritable = |cause: &dyn std::fmt::Display| Fault(format!("cannot write {}: {cause}", path.display()));
        if matches!(&*extension(path), "csv" | "tsv" | "txt") {
            return Err(unwritable(&"outcomes are written as JSON Lines, so name a .jsonl file"));
        }
        let is_new = !path.exists();
        let file = File::options().create(true).append(true).open(path).map_err(|error| unwritable(&error))?;
        let bytes = read_bounded(path).map_err(|error| unwritable(&error))?;
        if bytes.contains(&0) {
            return Err(unwritable(&"it is not UTF-8 text"));
        }
        let last = bytes.rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
        let is_ours =
            [&b"{\"text\":"[..], b"{\"messages\":"].iter().any(|it| last.starts_with(it) || it.starts_with(last));
        let is_cut_short = !last.is_empty() && is_ours && serde_json::from_slice::<Value>(last).is_err();
        if is_cut_short {
            file.set_len((bytes.len() - last.len()) as u64).map_err(|error| unwritable(&error))?;
        }
        Ok(Self { path: path.into(), file, is_new, is_unended: !last.is_empty() && !is_cut_short })
    }

    /// Fails for a file that holds anything else, which is then not added to.
    pub fn outcomes(&self, config: &Config) -> Result<Vec<Outcome>, Fault> {
        parse_outcomes(&self.path, &Sources::default().read(&self.path)?, &config.backend_names())
    }

    pub fn add(&mut self, prompt: &Value, scores: Map<String, Value>) -> Result<(), Fault> {
        if scores.is_empty() {
            return Ok(());
        }
        let mut row = prompt.clone();
        let start = if std::mem::take(&mut self.is_unended) { "\n" } else { "" };
        row["scores"] = scores.into();
        self.is_new = false;
        let written = self.file.write_all(format!("{start}{row}\n").as_bytes());
        written.map_err(|error| Fault(format!("cannot write {}: {error}", self.path.display())))
    }
}

/// A run that graded nothing leaves nothing behind.
impl Drop for OutcomesFile {
    fn drop(&mut self) {
        if self.is_new {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}
