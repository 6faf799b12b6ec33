//! `eval --misses`: the cases that went wrong, as a file to import.

use std::path::Path;

use serde_json::json;

use pointsman_base::{
    error::{Fault, counted},
    files::extension,
};
use pointsman_config::Config;
use pointsman_routing::evaluation::CaseResult;

use crate::output::complain;

pub fn check(file: &Path, cases: &Path) -> Result<(), Fault> {
    if extension(file) != "jsonl" {
        return Err(Fault::new("the file of `--misses` must end in .jsonl"));
    }
    if file.canonicalize().is_ok_and(|file| cases.canonicalize().is_ok_and(|cases| cases == file)) {
        return Err(Fault::new("`--misses` would overwrite the cases. Name another file"));
    }
    Ok(())
}

pub fn write(file: &Path, outcomes: &[CaseResult], config: &Config) -> Result<(), Fault> {
    let misses: Vec<_> = outcomes.iter().filter(|outcome| !outcome.is_right()).collect();
    let examples = misses.iter().filter_map(|miss| miss.case.as_example());
    let lines: Vec<String> = examples
        .map(|(text, route)| format!("{}\n", json!({"text": text, "route": config.routes[route].name})))
        .collect();
    std::fs::write(file, lines.concat()).map_err(|error| Fault(format!("cannot write {}: {error}", file.display())))?;
    let mut note = format!("Wrote {} to {}.", counted(lines.len(), "case"), file.display());
    if lines.len() < misses.len() {
        note += &format!(" Left out {} with earlier turns or several routes.", misses.len() - lines.len());
    }
    complain(&note);
    Ok(())
}
