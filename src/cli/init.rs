//! `pointsman init`.

use std::{
    fs::File,
    io::{ErrorKind, Write},
    path::Path,
};

use super::output::print;
use crate::error::Fault;

const STARTER: &str = include_str!("starter.yaml");

pub fn run(path: &Path) -> Result<(), Fault> {
    let name = path.display();
    File::create_new(path).and_then(|mut file| file.write_all(STARTER.as_bytes())).map_err(|error| {
        match error.kind() {
            ErrorKind::AlreadyExists => {
                Fault(format!("{name} already exists, and was left as it is. Name another file with `-c FILE`"))
            }
            _ => Fault(format!("cannot write {name}: {error}")),
        }
    })?;
    let option = if path == Path::new("routes.yaml") { String::new() } else { format!(" -c {name}") };
    print(&format!("Wrote {name}. Point its backend at your model, then run:\n\n  pointsman serve{option}"))
}
