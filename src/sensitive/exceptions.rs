//! Values that have the form of private data, and that the operator says are not.

use std::collections::HashSet;

use regex::bytes::{RegexSet, RegexSetBuilder};

use super::{KindSet, Sensitive};

#[derive(Clone, Default)]
pub struct Exceptions {
    /// In lower case.
    values: HashSet<String>,
    /// The same without their spaces and marks, because a number is written in many ways.
    bare_values: HashSet<String>,
    patterns: Option<RegexSet>,
}

impl Exceptions {
    /// A `*` in an entry stands for any text.
    pub fn new(entries: &[String]) -> Result<Self, regex::Error> {
        let (patterns, values): (Vec<&str>, Vec<&str>) =
            entries.iter().map(|entry| entry.trim()).partition(|entry| entry.contains('*'));
        let as_regex = |entry: &&str| format!("^{}$", regex::escape(entry).replace(r"\*", ".*"));
        let compiled = RegexSetBuilder::new(patterns.iter().map(as_regex)).case_insensitive(true).build()?;
        Ok(Self { patterns: (!patterns.is_empty()).then_some(compiled), ..Self::exactly(values) })
    }

    pub fn exactly(values: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let values: HashSet<String> = values.into_iter().map(|value| value.as_ref().to_lowercase()).collect();
        Self { bare_values: values.iter().map(|value| bare(value)).collect(), values, patterns: None }
    }

    pub(super) fn has(&self, value: &[u8], kind: Sensitive) -> bool {
        if self.patterns.as_ref().is_some_and(|patterns| patterns.is_match(value)) {
            return true;
        }
        if self.values.is_empty() {
            return false;
        }
        let value = String::from_utf8_lossy(value).to_lowercase();
        // The dots of an IP address are part of its meaning.
        let is_grouped_freely = KindSet::NUMBERS.has(kind) && kind != Sensitive::Ip;
        if is_grouped_freely { self.bare_values.contains(&bare(&value)) } else { self.values.contains(&value) }
    }
}

fn bare(value: &str) -> String {
    value.chars().filter(char::is_ascii_alphanumeric).collect()
}
