//! Words that say what a number shortly after them is.

use aho_corasick::AhoCorasick;

use super::BREAK;

/// How far before a number a word can name it.
const REACH: usize = 40;
/// A label of up to this many letters must be a word by itself.
const SHORT: usize = 4;
/// Words that may follow a label within one name. Any other makes it the name of something else, as in `cell_size`.
const SEQUELS: &str = "number numbers no num nr phone card security digits home work mobile cell office primary main \
    me us to from e164 value";

pub struct Labels(Option<AhoCorasick>);

impl Labels {
    /// The words have a `|` between them.
    pub fn new(words: &str) -> Self {
        Self(AhoCorasick::builder().ascii_case_insensitive(true).build(words.split('|')).ok())
    }

    /// Whether a label stands near the end of this text.
    pub fn end(&self, before: &[u8]) -> bool {
        let near = &before[before.len().saturating_sub(REACH)..];
        let near = &near[memchr::memrchr(BREAK as u8, near).map_or(0, |at| at + 1)..];
        let mut found = self.0.iter().flat_map(|words| words.find_overlapping_iter(near));
        found.any(|label| {
            let is_letter = |at: usize| near.get(at).is_some_and(u8::is_ascii_alphabetic);
            let stands_alone = !is_letter(label.start().wrapping_sub(1)) && !is_letter(label.end());
            (label.len() > SHORT || stands_alone) && ends_its_name(&near[label.end() - 1..])
        })
    }
}

/// `rest` begins with a label's last letter.
fn ends_its_name(rest: &[u8]) -> bool {
    let length = rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count();
    let is_sequel = |word: &String| word.parse::<u8>().is_ok() || is_listed(SEQUELS, word.as_bytes());
    words_of(&rest[..length]).iter().skip(1).all(is_sequel)
}

/// The words of `list` have a space between them. Letter case does not count.
pub fn is_listed(list: &str, word: &[u8]) -> bool {
    list.split(' ').any(|listed| listed.as_bytes().eq_ignore_ascii_case(word))
}

/// The words of a name such as `clientSecret`, `DB_PASSWORD` or `X-Api-Key`, in lower case.
pub fn words_of(name: &[u8]) -> Vec<String> {
    let parts = name.split(|byte| b"_-".contains(byte));
    let words = parts.flat_map(|part| part.chunk_by(|a, b| a.is_ascii_uppercase() || !b.is_ascii_uppercase()));
    words.map(|word| String::from_utf8_lossy(word).to_lowercase()).collect()
}
