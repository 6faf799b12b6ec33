//! The `.env` file beside the config, which supplies the variables that the environment lacks.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use super::{env, sources::Sources};

/// How the names begin of the variables that the process and its libraries read for themselves.
const OF_THE_PROCESS: &[&str] = &[
    "POINTSMAN_",
    "AWS_",
    "HF_",
    "OTEL_",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_CLOUD_QUOTA_PROJECT",
    "AZURE_TENANT_ID",
    "AZURE_CLIENT_",
    "AZURE_FEDERATED_",
    "AZURE_AUTHORITY_HOST",
    "AZURE_TOKEN_CREDENTIALS",
];

#[derive(Default)]
pub struct EnvFile {
    variables: HashMap<String, String>,
    /// Never errors, because the file may have been written for another program. They hold no value.
    pub(super) warnings: Vec<String>,
}

impl EnvFile {
    pub fn beside(config: &Path, sources: &mut Sources) -> Self {
        let path = config.with_file_name(".env");
        match sources.read(&path) {
            Ok(text) => Self::parse(&text, path),
            Err(fault) => Self { warnings: Vec::from_iter(path.is_file().then_some(fault.0)), ..Self::default() },
        }
    }

    fn parse(text: &str, path: PathBuf) -> Self {
        let mut file = Self::default();
        for (number, line) in (1..).zip(text.lines()) {
            let Some(parsed) = dotenvy::from_read_iter(line.trim().as_bytes()).next() else { continue };
            // The library would take a `$` in a key for the start of a variable, and leave the rest out.
            let is_cut =
                |value: &str| line.split(" #").next().is_some_and(|it| it.contains('$')) && !value.contains('$');
            match parsed.ok().filter(|(_, value)| !is_cut(value)) {
                Some((name, value)) => drop(file.variables.insert(name, value)),
                None => file.warnings.push(format!(
                    "{}:{number}: this line is left out. Write NAME=value, with single quotes around a value that has \
                     a space, a backslash or a `$`",
                    path.display()
                )),
            }
        }
        file
    }

    /// The environment's value, and else the file's.
    pub fn variable(&self, name: &str) -> Option<String> {
        env::variable(name).or_else(|| self.variables.get(name).cloned())
    }
}

/// Puts the file's settings of the process into the environment. Call it before any thread starts.
pub fn export_process_settings(config: &Path) {
    let is_setting = |name: &str| name != "POINTSMAN_CONFIG" && OF_THE_PROCESS.iter().any(|it| name.starts_with(it));
    for (name, value) in EnvFile::beside(config, &mut Sources::default()).variables {
        if is_setting(&name) && std::env::var_os(&name).is_none() {
            // SAFETY: the command calls this at its start, when no other thread can be reading the environment.
            #[allow(unsafe_code)]
            unsafe {
                std::env::set_var(name, value)
            };
        }
    }
}
