//! Errors and warnings about a config, collected so that they can be shown together with their lines.

use std::{
    collections::HashMap,
    fmt,
    path::{Path, PathBuf},
    rc::Rc,
};

use pointsman_base::error::Fault;

use super::yaml::{self, Document, Step, SyntaxError};

/// Of errors, and of warnings.
const MAX_SHOWN: usize = 40;

/// A place in the file, such as `routes[2].backend`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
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

/// A place in one of the config's files, which are counted from the main one.
type Spot = (usize, Place);

#[derive(PartialEq)]
struct Problem {
    spot: Spot,
    message: String,
    /// The message ends with where this is.
    other: Option<Spot>,
}

#[derive(Default)]
pub struct Diagnostics {
    files: Vec<(PathBuf, Rc<Document>)>,
    /// Set while an included file is read. Places are then that file's own.
    reading: Option<usize>,
    /// Where the parts of the merged config that the main file lacks were written.
    homes: HashMap<Place, Spot>,
    errors: Vec<Problem>,
    warnings: Vec<Problem>,
    /// Those of the errors that are about a file's shape.
    misshapen: Vec<Spot>,
}

impl Diagnostics {
    /// Parses a file, so that its problems can be given their lines. The first is the main one.
    pub fn open(&mut self, path: &Path, text: &str) -> Result<Rc<Document>, Fault> {
        let document = Rc::new(yaml::parse(text).map_err(|error| not_yaml(path, text, error))?);
        self.reading = Some(self.files.len()).filter(|file| *file > 0);
        self.files.push((path.into(), document.clone()));
        Ok(document)
    }

    /// From here on, places are those of the merged config.
    pub fn close(&mut self) {
        self.reading = None;
    }

    /// Says that `own`, of the file that is being read, is at `merged` from now on.
    pub fn moved(&mut self, own: Place, merged: Place) {
        self.homes.insert(merged, self.spot(own));
    }

    pub fn file_of(&self, merged: &Place) -> &Path {
        &self.files[self.home(merged.clone()).0].0
    }

    pub fn shape_error(&mut self, place: Place, message: impl Into<String>) {
        let spot = self.spot(place);
        self.misshapen.push(spot.clone());
        self.errors.push(Problem { spot, message: message.into(), other: None });
    }

    pub fn error(&mut self, place: Place, message: impl Into<String>) {
        self.add(Problem { spot: self.spot(place), message: message.into(), other: None });
    }

    /// `first` is a place of the merged config.
    pub fn defined_twice(&mut self, place: Place, message: impl Into<String>, first: Place) {
        self.add(Problem { spot: self.spot(place), message: message.into(), other: Some(self.home(first)) });
    }

    pub fn warn(&mut self, place: Place, message: impl Into<String>) {
        self.warnings.push(Problem { spot: self.spot(place), message: message.into(), other: None });
    }

    /// The warnings, or all the errors as one fault.
    pub fn finish(self) -> Result<Vec<String>, Fault> {
        match self.render(&self.errors).as_slice() {
            [] => Ok(self.render(&self.warnings)),
            [only] => Err(Fault(only.clone())),
            several => Err(Fault(format!("the config has {} errors\n  {}", self.errors.len(), several.join("\n  ")))),
        }
    }

    /// A misshapen value is left out of the config, so whatever is then missing there is not news.
    fn add(&mut self, error: Problem) {
        let (file, Place(place)) = &error.spot;
        let is_known = self.misshapen.iter().take(MAX_SHOWN).any(|(own, Place(bad))| {
            own == file && !bad.is_empty() && (bad.starts_with(place) || place.starts_with(bad))
        });
        if !is_known && self.errors.last() != Some(&error) {
            self.errors.push(error);
        }
    }

    fn spot(&self, place: Place) -> Spot {
        match self.reading {
            Some(file) => (file, place),
            None => self.home(place),
        }
    }

    fn home(&self, merged: Place) -> Spot {
        let moved = (1..=merged.0.len()).find_map(|depth| {
            let (outer, inner) = merged.0.split_at(depth);
            self.homes.get(&Place(outer.into())).map(|(file, own)| (*file, Place([&own.0, inner].concat())))
        });
        moved.unwrap_or((0, merged))
    }

    fn render(&self, problems: &[Problem]) -> Vec<String> {
        let line = |(file, place): &Spot| (*file, self.files[*file].1.line_of(&place.0));
        let mut located: Vec<_> = problems.iter().take(MAX_SHOWN).map(|it| (line(&it.spot), it)).collect();
        located.sort_by_key(|(line, _)| *line);
        let lines = located.into_iter().map(|(own, Problem { spot: (_, place), message, other })| {
            let place = if place.0.is_empty() { String::new() } else { format!("{place}: ") };
            let other = other.as_ref().map(|other| format!(", at {}", self.position(line(other))));
            format!("{}: {place}{message}{}", self.position(own), other.unwrap_or_default())
        });
        let hidden = problems.len().saturating_sub(MAX_SHOWN);
        lines.chain((hidden > 0).then(|| format!("and {hidden} more"))).collect()
    }

    fn position(&self, (file, line): (usize, usize)) -> String {
        format!("{}:{line}", self.files[file].0.display())
    }
}

fn not_yaml(path: &Path, text: &str, SyntaxError { line, message }: SyntaxError) -> Fault {
    let fault = |line: usize, cause: &str| Fault(format!("{}:{line}: not valid YAML: {cause}", path.display()));
    let mut from_there = text.lines().zip(1..).skip(line.saturating_sub(1)).peekable();
    let typed = from_there.peek().map_or("", |(typed, _)| typed);
    let has_tab = |typed: &str| typed.trim_start_matches(' ').starts_with('\t');
    // The parser may name the line of the value before the tab.
    if (has_tab(typed) || message.contains(" tab"))
        && let Some((_, line)) = from_there.find(|(typed, _)| has_tab(typed))
    {
        return fault(line, "this line begins with a tab. Indent with spaces, not tabs");
    }
    if typed.matches('{').count() > typed.matches("${").count() && typed.contains(" ${") {
        return fault(line, &format!("{message}. Inside {{ }}, put quotes around \"${{NAME}}\""));
    }
    fault(line, &message)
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
