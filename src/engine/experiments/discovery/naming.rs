//! A name for each group, from the words that set it apart.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use pointsman_routing::Reference;

const WORDS: usize = 2;

fn words_in(text: &str) -> BTreeSet<String> {
    let words = text.split(|letter: char| !letter.is_alphanumeric()).map(str::to_lowercase);
    let is_telling = |word: &String| (3..=24).contains(&word.len()) && word.chars().all(char::is_alphabetic);
    words.filter(|word| is_telling(word) && word != "masked").collect()
}

/// The share of the texts that has each word.
fn shares<'a>(texts: impl Iterator<Item = &'a str>) -> BTreeMap<String, f32> {
    let mut counts = BTreeMap::<String, f32>::new();
    let mut total = 0.0;
    for text in texts {
        for word in words_in(text) {
            *counts.entry(word).or_default() += 1.0;
        }
        total += 1.0;
    }
    counts.into_iter().map(|(word, count)| (word, count / total)).collect()
}

pub struct Namer {
    /// Of the traffic and of the built-in texts, which know the common words even if the traffic is all of one kind.
    usual: BTreeMap<String, f32>,
    taken: HashSet<String>,
}

impl Namer {
    pub fn new<'a>(traffic: impl Iterator<Item = &'a str>, taken: impl Iterator<Item = &'a str>) -> Self {
        let built_in: Vec<&'a str> = Reference::texts().collect();
        Self { usual: shares(traffic.chain(built_in)), taken: taken.map(String::from).collect() }
    }

    pub fn name<'a>(&mut self, texts: impl Iterator<Item = &'a str>) -> String {
        let weigh = |(word, share): (String, f32)| {
            (share * self.usual.get(&word).map_or(0.0, |usual| usual.ln().powi(2)), word)
        };
        let mut words: Vec<_> = shares(texts).into_iter().map(weigh).collect();
        words.sort_by(|a, b| b.0.total_cmp(&a.0));
        let words: Vec<_> = words.into_iter().take(WORDS).map(|(_, word)| word).collect();
        let stem = if words.is_empty() { "found".into() } else { words.join("_") };
        let mut names = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}_{number}")));
        names.find(|name| self.taken.insert(name.clone())).unwrap_or_default()
    }
}
