//! Which keys the config's files list now. A key that is taken out ends at once, even if the edit is refused.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use super::{
    Config, EnvFile, KeyHash, Location, Sources, env,
    file_pattern::FilePattern,
    yaml::{self, Node},
};

/// Sections whose `key` is a key's name.
const KEYLESS_SECTIONS: [&str; 2] = ["routes", "tests"];

/// It is read leniently, so that a slip elsewhere in a file revokes nothing.
#[derive(Default)]
pub struct ListedKeys {
    hashes: HashSet<KeyHash>,
    key_files: HashSet<PathBuf>,
    /// Files that cannot be made out, and whose keys therefore stand.
    illegible: HashSet<PathBuf>,
    /// Set if the main file has a `server` that could name an admin key.
    has_server: bool,
}

impl ListedKeys {
    /// Also returns the files that were read.
    pub fn read(location: &Location, running: &Config) -> (Self, Sources) {
        let mut listed = Self::default();
        let mut sources = Sources::default();
        let variables = EnvFile::beside(&location.path, &mut sources);
        let main = listed.add_file(&location.path, &variables, &mut sources);
        listed.has_server = main.as_ref().is_some_and(|tree| field(tree, "server").is_some());
        let included = main.and_then(|tree| included_by(&tree, &location.path, &variables, &mut sources));
        // With no list to go by, the files that had keys are taken to be included still.
        let earlier = || running.server.api_keys.iter().map(|key| key.written_in.clone()).collect();
        for file in included.unwrap_or_else(earlier) {
            listed.add_file(&file, &variables, &mut sources);
        }
        (listed, sources)
    }

    /// Returns its tree, if it is YAML.
    fn add_file(&mut self, file: &Path, variables: &EnvFile, sources: &mut Sources) -> Option<Node> {
        let text = sources.read(file).ok();
        let tree = text.as_deref().and_then(|text| Some(yaml::parse(text).ok()?.root));
        let mut values = Vec::new();
        match (&tree, &text) {
            (Some(Node::Map(sections)), _) => {
                let sections = sections.iter().filter(|(name, _)| !KEYLESS_SECTIONS.contains(&&**name));
                for (_, section) in sections {
                    collect_keys(section, &mut values);
                }
            }
            (Some(Node::Scalar { value, .. }), _) if value.is_null() => {}
            (_, Some(text)) if text.contains("api_keys") => values.extend(words_of(text)),
            _ if file.exists() => drop(self.illegible.insert(file.into())),
            _ => {}
        }
        for value in values.into_iter().filter_map(|value| env::expand(value, |name| variables.variable(name)).ok()) {
            self.hashes.extend(KeyHash::of_written(&value));
            self.hashes.extend(KeyHash::from_hex(&value));
            self.key_files.insert(file.with_file_name(value));
        }
        tree.filter(|tree| matches!(tree, Node::Map(_)))
    }

    /// Revokes the config's keys that are no longer listed, and restores those that are listed again.
    pub fn apply_to(&self, config: &Config) {
        let has = |hash: Option<KeyHash>| hash.is_some_and(|hash| self.hashes.contains(&hash));
        for listed in config.server.api_keys.iter() {
            let is_listed =
                listed.file.as_ref().map_or_else(|| has(listed.secret.hash()), |file| self.key_files.contains(file));
            if listed.secret.set_listed(is_listed || self.illegible.contains(&listed.written_in)) {
                tracing::warn!(key = &*listed.key.name, "a client key is no longer in the config, so it is revoked");
            }
        }
        if let Some(secret) = &config.server.admin_key
            && secret.set_listed(!self.has_server || has(secret.hash()))
        {
            tracing::warn!("the admin key is no longer in the config, so it is revoked");
        }
    }
}

fn field<'a>(node: &'a Node, name: &str) -> Option<&'a Node> {
    let Node::Map(entries) = node else { return None };
    entries.iter().find(|(key, _)| key == name).map(|(_, value)| value)
}

fn text_of(node: &Node) -> Option<&str> {
    if let Node::Scalar { text, .. } = node { Some(text) } else { None }
}

/// `None` if a pattern cannot be followed.
fn included_by(main: &Node, path: &Path, variables: &EnvFile, sources: &mut Sources) -> Option<HashSet<PathBuf>> {
    let patterns = match field(main, "include") {
        Some(Node::List(patterns)) => &patterns[..],
        Some(one) => std::slice::from_ref(one),
        None => &[],
    };
    let mut files = HashSet::new();
    for pattern in patterns {
        let named = env::expand(text_of(pattern)?, |name| variables.variable(name)).ok()?;
        files.extend(sources.list(FilePattern::new(path.parent().unwrap_or(path), &named)).ok()?);
    }
    Some(files)
}

/// The values of `key`, `key_file`, `key_sha256` and `admin_key`, at any depth.
fn collect_keys<'a>(node: &'a Node, values: &mut Vec<&'a str>) {
    match node {
        Node::Map(entries) => {
            for (name, value) in entries {
                if ["key", "key_file", "key_sha256", "admin_key"].contains(&&**name) {
                    values.extend(text_of(value));
                }
                collect_keys(value, values);
            }
        }
        Node::List(items) => {
            for item in items {
                collect_keys(item, values);
            }
        }
        Node::Scalar { .. } => {}
    }
}

/// Of a text that is not YAML: all that could be a value, outside its comments.
fn words_of(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let words = lines.flat_map(|line| line.split(" #").next().unwrap_or(line).split([' ', '\t', '"', '\'']));
    words.flat_map(|word| [word, word.trim_end_matches([',', '}', ']'])])
}
