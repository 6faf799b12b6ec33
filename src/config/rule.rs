//! One compiled `when` block.

use globset::GlobSet;
use http::HeaderName;
use regex::{Regex, RegexBuilder};

use super::Scope;

#[derive(Default)]
pub struct Rule {
    pub keywords: Option<Keywords>,
    pub patterns: Vec<Regex>,
    pub scope: Scope,
    pub models: Option<GlobSet>,
    pub headers: Vec<(HeaderName, Vec<String>)>,
    pub keys: Option<Vec<String>>,
    pub has_images: Option<bool>,
    pub has_tools: Option<bool>,
    pub min_tokens: Option<usize>,
    pub max_tokens: Option<usize>,
}

impl Rule {
    pub fn reads_text(&self) -> bool {
        self.keywords.is_some() || !self.patterns.is_empty()
    }
}

/// Letters and digits of the scripts that put spaces between words. Only these make a word longer.
const WORD: &str = r"[\w--[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]";

/// Whole words and phrases: `cat` is not in `category`, but `C++` is in `C++17`.
pub struct Keywords {
    pattern: Regex,
    listed: Vec<String>,
}

impl Keywords {
    pub fn new(listed: Vec<String>) -> Result<Self, regex::Error> {
        let (starts_as_word, ends_as_word) = (Regex::new(&format!("^{WORD}"))?, Regex::new(&format!("{WORD}$"))?);
        let boundary =
            |needed: bool, edge: &str| if needed { format!("(?-i:{edge}|[^{WORD}])") } else { String::new() };
        // The boundary class is large, so keywords with the same kinds of edge share one copy of it.
        let groups = [(true, true), (true, false), (false, true), (false, false)].map(|(start, end)| {
            let keywords = listed.iter().map(|keyword| keyword.trim());
            let members =
                keywords.filter(|word| (starts_as_word.is_match(word), ends_as_word.is_match(word)) == (start, end));
            let members: Vec<String> = members.map(phrase).collect();
            (!members.is_empty())
                .then(|| format!("{}({}){}", boundary(start, "^"), members.join("|"), boundary(end, "$")))
        });
        let pattern = groups.into_iter().flatten().collect::<Vec<_>>().join("|");
        Ok(Self { pattern: RegexBuilder::new(&pattern).case_insensitive(true).size_limit(64 << 20).build()?, listed })
    }

    /// The keyword that was found, as the config spells it.
    pub fn find(&self, text: &str) -> Option<&str> {
        let captures = self.pattern.captures(text)?;
        let found = captures.iter().skip(1).flatten().next()?.as_str().to_lowercase();
        let is_found = |keyword: &&String| keyword.to_lowercase().split_whitespace().eq(found.split_whitespace());
        Some(self.listed.iter().find(is_found).map_or("", String::as_str))
    }
}

fn phrase(keyword: &str) -> String {
    let words: Vec<String> = keyword.split_whitespace().map(regex::escape).collect();
    words.join(r"\s+").replace(['\'', '’'], "['’]")
}
