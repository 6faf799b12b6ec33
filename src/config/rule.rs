//! One compiled `when` block.

use std::collections::HashMap;

use globset::GlobSet;
use http::HeaderName;
use regex::{Regex, RegexBuilder};
use unicode_normalization::UnicodeNormalization;

use pointsman_sensitive::KindSet;
use pointsman_wire::ClientApi;

use super::Scope;

#[derive(Default)]
pub struct Rule {
    pub keywords: Option<Keywords>,
    pub patterns: Vec<Regex>,
    pub scope: Scope,
    /// A keyword or a pattern has a letter that text may spell with combining marks.
    pub is_accented: bool,
    /// With the scope that it reads.
    pub contains: Option<(KindSet, Scope)>,
    pub models: Option<GlobSet>,
    pub headers: Vec<(HeaderName, Vec<String>)>,
    pub header_patterns: Vec<(HeaderName, Regex)>,
    pub apis: Option<Vec<ClientApi>>,
    pub keys: Option<Vec<String>>,
    pub teams: Option<Vec<String>>,
    pub has_images: Option<bool>,
    pub has_tools: Option<bool>,
    pub min_tokens: Option<usize>,
    pub max_tokens: Option<usize>,
}

impl Rule {
    /// Whether `contains` is its one condition.
    pub fn is_only_contains(&self) -> bool {
        let flags = self.has_images.or(self.has_tools).is_some() || self.min_tokens.or(self.max_tokens).is_some();
        let of_key = self.keys.is_some() || self.teams.is_some();
        let of_caller = of_key || !self.headers.is_empty() || !self.header_patterns.is_empty();
        let of_request = self.keywords.is_some() || !self.patterns.is_empty() || self.models.is_some();
        self.contains.is_some() && !(flags || of_caller || of_request || self.apis.is_some())
    }

    pub fn reads_text(&self) -> bool {
        self.keywords.is_some() || !self.patterns.is_empty() || self.contains.is_some()
    }
}

/// Letters and digits of the scripts that put spaces between words. Only these make a word longer.
const WORD: &str = r"[\w--[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]";

/// Whole words and phrases: `cat` is not in `category`, but `C++` is in `C++17`.
pub struct Keywords {
    pattern: Regex,
    /// Each keyword as the config spells it, under its plain form.
    listed: HashMap<String, String>,
}

impl Keywords {
    pub fn new(listed: Vec<String>) -> Result<Self, regex::Error> {
        let listed: Vec<String> = listed.iter().map(|keyword| keyword.nfc().collect()).collect();
        let starts_as_word = Regex::new(&format!("^{WORD}"))?;
        let ends_as_word = Regex::new(&format!("{WORD}$"))?;
        let boundary =
            |needed: bool, edge: &str| if needed { format!("(?-i:{edge}|[^{WORD}])") } else { String::new() };
        // The boundary class is large, so keywords with the same kinds of edge share one copy of it.
        let groups = [(true, true), (true, false), (false, true), (false, false)].map(|(start, end)| {
            let keywords = listed.iter().map(|keyword| keyword.trim());
            let members =
                keywords.filter(|word| (starts_as_word.is_match(word), ends_as_word.is_match(word)) == (start, end));
            let members: Vec<String> = members.map(phrase).collect();
            (!members.is_empty())
                .then(|| format!("{}(?:{}){}", boundary(start, "^"), members.join("|"), boundary(end, "$")))
        });
        let pattern = groups.into_iter().flatten().collect::<Vec<_>>().join("|");
        Ok(Self {
            pattern: RegexBuilder::new(&pattern).case_insensitive(true).size_limit(64 << 20).build()?,
            listed: listed.into_iter().rev().map(|keyword| (plain(&keyword), keyword)).collect(),
        })
    }

    /// The keyword that was found, as the config spells it.
    pub fn find(&self, text: &str) -> Option<&str> {
        // A match may hold the character on either side. A capture group would say, but at several times the cost.
        let found = self.pattern.find(text)?.as_str();
        let start = found.ceil_char_boundary(1);
        let end = found.floor_char_boundary(found.len().saturating_sub(1));
        let readings = [0..found.len(), start..found.len(), 0..end, start..end];
        let listed = readings.into_iter().find_map(|range| self.listed.get(&plain(found.get(range)?)));
        Some(listed.map_or("", String::as_str))
    }
}

fn plain(keyword: &str) -> String {
    let mut plain = String::with_capacity(keyword.len() + 1);
    for word in keyword.split_whitespace() {
        plain.extend(word.chars().flat_map(char::to_lowercase).map(|letter| match letter {
            '’' => '\'',
            'ς' => 'σ',
            other => other,
        }));
        plain.push(' ');
    }
    plain
}

fn phrase(keyword: &str) -> String {
    let words: Vec<String> = keyword.split_whitespace().map(regex::escape).collect();
    words.join(r"\s+").replace(['\'', '’'], "['’]")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_match_is_named_as_the_config_spells_it() {
        let keywords =
            super::Keywords::new(["Cat", "C++", ".NET", "don't  know", "猫", "R"].map(String::from).into()).unwrap();
        let texts = ["cat", "«CAT»", "my c++17", "asp.net!", "I DON’T\nknow", "黒猫だ", "in (r)", "category"];
        let names = ["Cat", "Cat", "C++", ".NET", "don't  know", "猫", "R"].map(Some);
        assert_eq!(texts.map(|text| keywords.find(text)).to_vec(), [&names[..], &[None]].concat());
    }
}
