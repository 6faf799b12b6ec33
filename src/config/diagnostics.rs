//! Errors and warnings about a config, collected so that they can be shown together with their lines.

use std::{fmt, path::Path};

use super::yaml;
use crate::error::Fault;

/// Finding a line reads the file again, so only this many problems of each kind are shown.
const MAX_SHOWN: usize = 40;

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// A key, and how many keys of the same name come before it.
    Key(String, usize),
    Item(usize),
}

/// A place in the file, such as `routes[2].backend`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Place(Vec<Step>);

impl Place {
    pub fn top(key: &str) -> Self {
        Self::default().key(key)
    }

    pub fn key(&self, key: &str) -> Self {
        self.then(Step::Key(key.into(), 0))
    }

    pub fn item(&self, index: usize) -> Self {
        self.then(Step::Item(index))
    }

    pub fn then(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (depth, step) in self.0.iter().enumerate() {
            match step {
                Step::Key(key, _) => write!(out, "{}{}", if depth > 0 { "." } else { "" }, printable_key(key))?,
                Step::Item(index) => write!(out, "[{index}]")?,
            }
        }
        Ok(())
    }
}

/// `{api_key:secret}`, typed without its space, is one key with the secret in it.
fn printable_key(key: &str) -> String {
    match key.split_once([':', '=', ' ']) {
        Some((name, _)) => format!("{}…", name.escape_debug()),
        None => key.escape_debug().to_string(),
    }
}

pub struct Diagnostics<'a> {
    path: &'a Path,
    text: &'a str,
    errors: Vec<(Place, String)>,
    warnings: Vec<(Place, String)>,
    /// How many of the errors are about the file's shape.
    shape_errors: usize,
}

impl<'a> Diagnostics<'a> {
    pub fn new(path: &'a Path, text: &'a str) -> Self {
        Self { path, text, errors: Vec::new(), warnings: Vec::new(), shape_errors: 0 }
    }

    pub fn shape_error(&mut self, place: Place, message: impl Into<String>) {
        self.errors.push((place, message.into()));
        self.shape_errors = self.errors.len();
    }

    /// A misshapen value is left out of the config, so whatever is then missing there is not news.
    pub fn error(&mut self, place: Place, message: impl Into<String>) {
        let mut misshapen = self.errors[..self.shape_errors.min(MAX_SHOWN)].iter();
        if !misshapen.any(|(bad, _)| !bad.0.is_empty() && (bad.0.starts_with(&place.0) || place.0.starts_with(&bad.0)))
        {
            self.errors.push((place, message.into()));
        }
    }

    pub fn warn(&mut self, place: Place, message: impl Into<String>) {
        self.warnings.push((place, message.into()));
    }

    pub fn syntax(&self, error: &serde_yaml::Error) -> Fault {
        let line = error.location().map(|location| location.line());
        let typed = line.and_then(|line| self.text.lines().nth(line.saturating_sub(1))).unwrap_or_default();
        let hint = if typed.trim_start_matches(' ').starts_with('\t') {
            ". Indent with spaces, not tabs"
        } else if typed.matches('{').count() > typed.matches("${").count() && typed.contains(" ${") {
            ". Inside { }, put quotes around \"${NAME}\""
        } else {
            ""
        };
        Fault(format!("{}: not valid YAML: {error}{hint}", self.position(line)))
    }

    /// The warnings, or all the errors as one fault.
    pub fn finish(self) -> Result<Vec<String>, Fault> {
        match self.render(&self.errors).as_slice() {
            [] => Ok(self.render(&self.warnings)),
            [only] => Err(Fault(only.clone())),
            several => Err(Fault(format!("the config has {} errors\n  {}", self.errors.len(), several.join("\n  ")))),
        }
    }

    fn render(&self, problems: &[(Place, String)]) -> Vec<String> {
        let shown = problems.iter().take(MAX_SHOWN);
        let mut located: Vec<_> =
            shown.map(|(place, message)| (yaml::line_of(self.text, &place.0), place, message)).collect();
        located.sort_by_key(|(line, ..)| *line);
        let lines = located.into_iter().map(|(line, place, message)| match place.0.is_empty() {
            true => format!("{}: {message}", self.position(line)),
            false => format!("{}: {place}: {message}", self.position(line)),
        });
        let hidden = problems.len().saturating_sub(MAX_SHOWN);
        lines.chain((hidden > 0).then(|| format!("and {hidden} more"))).collect()
    }

    fn position(&self, line: Option<usize>) -> String {
        format!("{}:{}", self.path.display(), line.unwrap_or(1))
    }
}

/// The valid name that a typo most likely meant.
pub fn nearest<'a>(typed: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed: String = typed.chars().take(128).collect::<String>().to_lowercase();
    let scored = valid.into_iter().map(|name| (strsim::jaro_winkler(&typed, &name.to_lowercase()), name));
    scored.filter(|(score, _)| *score >= 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// A sentence that offers the nearest valid name, or else lists them.
pub fn did_you_mean<'a>(typed: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    const MAX_LISTED: usize = 20;
    let valid: Vec<&str> = valid.into_iter().collect();
    match nearest(typed, valid.iter().copied()) {
        Some(name) => format!("Did you mean `{name}`?"),
        None if valid.is_empty() => "None is defined.".into(),
        None if valid.len() > MAX_LISTED => format!("Valid: {}, …", valid[..MAX_LISTED].join(", ")),
        None => format!("Valid: {}.", valid.join(", ")),
    }
}
