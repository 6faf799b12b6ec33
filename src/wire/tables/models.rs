//! Reads a model's name, and says which models a row of a table is about.

use std::borrow::Cow;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Family {
    Gpt,
    /// OpenAI's o1, o3 and o4.
    OSeries,
    Claude,
    Gemini,
    Grok,
    Mistral,
}

/// The word in a name that gives its family away. The version follows it.
const FAMILIES: &[(&str, Family)] = &[
    ("claude", Family::Claude),
    ("gemini", Family::Gemini),
    ("gpt", Family::Gpt),
    ("grok", Family::Grok),
    ("mistral", Family::Mistral),
    ("ministral", Family::Mistral),
    ("magistral", Family::Mistral),
    ("devstral", Family::Mistral),
    ("codestral", Family::Mistral),
];

pub(super) const SELF_HOSTED: &[&str] = &["ollama", "llama.cpp", "vllm", "lmstudio"];
/// The families that people can run themselves. On their servers, any other's name is only an alias.
const OPEN_FAMILIES: &[Family] = &[Family::Mistral];

type Version = (u8, u8);
/// A name with no number, such as `gemini-pro-latest`, stands for the newest model.
const NEWEST: Version = (u8::MAX, 0);

pub struct Model<'a> {
    pub name: &'a str,
    pub family: Option<Family>,
    lower_name: Cow<'a, str>,
    provider: Option<&'static str>,
    version: Version,
}

impl<'a> Model<'a> {
    /// Takes names such as `openai/gpt-5.5` and `eu.anthropic.claude-sonnet-4-5-20250929-v1:0`.
    pub fn new(provider: Option<&'static str>, name: &'a str) -> Self {
        let has_capitals = name.bytes().any(|byte| byte.is_ascii_uppercase());
        let lower_name = if has_capitals { name.to_ascii_lowercase().into() } else { Cow::Borrowed(name) };
        let is_self_hosted = provider.is_some_and(|provider| SELF_HOSTED.contains(&provider));
        let known = family_of(&lower_name).filter(|(family, _)| !is_self_hosted || OPEN_FAMILIES.contains(family));
        let (family, version) = known.unzip();
        Self { name, family, lower_name, provider, version: version.unwrap_or(NEWEST) }
    }

    /// Whether it is one of OpenAI's reasoning models.
    pub fn is_openai_reasoner(&self) -> bool {
        family(Family::Gpt).since(5, 0).include(self) || self.family == Some(Family::OSeries)
    }
}

fn family_of(name: &str) -> Option<(Family, Version)> {
    let own_name = name.rsplit('/').next().unwrap_or(name);
    if let [b'o', major @ b'1'..=b'9', ..] = own_name.as_bytes() {
        return Some((Family::OSeries, (major - b'0', 0)));
    }
    let mut words = own_name.split(|letter: char| !letter.is_ascii_alphanumeric()).peekable();
    let (_, family) = words.find_map(|word| FAMILIES.iter().find(|(known, _)| *known == word))?;
    let is_number = |word: &&str| word.starts_with(|first: char| first.is_ascii_digit());
    // `gpt-oss` and `gpt-audio` are not of the numbered line.
    if *family == Family::Gpt && !words.peek().is_some_and(is_number) {
        return None;
    }
    let major = words.find(is_number).and_then(|word| word.trim_end_matches(char::is_alphabetic).parse().ok());
    // A longer number is a date.
    let minor = words.next().filter(|word| word.len() <= 2).and_then(|word| word.parse().ok());
    let version = match major {
        // Azure writes GPT-3.5 so.
        Some(35) => (3, 5),
        Some(major) => (major, minor.unwrap_or(0)),
        None => NEWEST,
    };
    Some((*family, version))
}

/// The models that a row is about.
#[derive(Clone, Copy)]
pub(super) struct Models {
    providers: &'static [&'static str],
    family: Option<Family>,
    since: Version,
    before: Version,
    word: &'static str,
}

pub(super) const ANY: Models =
    Models { providers: &[], family: None, since: (0, 0), before: (u8::MAX, u8::MAX), word: "" };

pub(super) const fn family(family: Family) -> Models {
    Models { family: Some(family), ..ANY }
}

/// Every model of these providers.
pub(super) const fn at(providers: &'static [&'static str]) -> Models {
    Models { providers, ..ANY }
}

impl Models {
    pub const fn since(self, major: u8, minor: u8) -> Self {
        Self { since: (major, minor), ..self }
    }

    pub const fn before(self, major: u8, minor: u8) -> Self {
        Self { before: (major, minor), ..self }
    }

    /// Only those with this text in their names.
    pub const fn named(self, word: &'static str) -> Self {
        Self { word, ..self }
    }

    pub fn include(&self, model: &Model) -> bool {
        self.family.is_none_or(|family| model.family == Some(family))
            && (self.providers.is_empty() || model.provider.is_some_and(|own| self.providers.contains(&own)))
            && (self.since..self.before).contains(&model.version)
            && (self.word.is_empty() || model.lower_name.contains(self.word))
    }
}

#[cfg(test)]
mod tests {
    use super::{Family::*, *};

    #[test]
    fn a_name_gives_its_family_and_version_however_a_provider_spells_it() {
        for (name, expected) in [
            ("gpt-5.6-sol", Some((Gpt, (5, 6)))),
            ("gpt-5-2025-08-07", Some((Gpt, (5, 0)))),
            ("us.openai.gpt-6-luna", Some((Gpt, (6, 0)))),
            ("gpt-4o-2024-08-06", Some((Gpt, (4, 0)))),
            ("gpt-35-turbo", Some((Gpt, (3, 5)))),
            ("openai/o4-mini", Some((OSeries, (4, 0)))),
            ("eu.anthropic.claude-sonnet-4-5-20250929-v1:0", Some((Claude, (4, 5)))),
            ("claude-sonnet-4@20250514", Some((Claude, (4, 0)))),
            ("anthropic/claude-opus-4.7", Some((Claude, (4, 7)))),
            ("claude-3-5-haiku-latest", Some((Claude, (3, 5)))),
            ("gemini-pro-latest", Some((Gemini, NEWEST))),
            ("openai.gpt-oss-120b-1:0", None),
            ("llama3.2:3b", None),
        ] {
            assert_eq!(family_of(name), expected, "{name}");
        }
    }
}
