//! What two wordings of one question must have in common.
//!
//! An encoder finds "is it safe" and "is it not safe" nearly the same, and likewise two sums or two names. So every word
//! counts unless it is listed as one that does not, and a language with no list is matched word for word.

use std::{collections::HashMap, sync::LazyLock};

/// Past this, a text is more than a question, and is matched exactly.
const MAX_BYTES: usize = 400;
/// Each ties the word after it to a role, which holds wherever the two stand in the sentence.
const PREPOSITIONS: &[&str] = &["about", "at", "by", "for", "from", "in", "into", "of", "on", "than", "to", "with"];
/// Words that only say what kind of answer is wanted. One wording may have one that the other lacks.
const KINDS: &[&str] =
    &["city", "country", "name", "year", "date", "person", "number", "word", "term", "steps", "language"];

/// From a phrase to the one that stands for it. They are model-written.
static REWORDINGS: LazyLock<HashMap<Vec<&str>, &str>> = LazyLock::new(|| {
    let lines = include_str!("rewordings.txt").lines().filter_map(|line| line.split_once(':'));
    lines
        .flat_map(|(usual, others)| others.split(',').map(move |it| (it.split_whitespace().collect(), usual)))
        .collect()
});
const LONGEST_PHRASE: usize = 6;

pub struct Gist {
    pub text: String,
    /// The words that count, each in its role and its order.
    pub words: String,
    kinds: Vec<String>,
}

impl Gist {
    /// `None` for a text in which case, spacing or small words may be the very subject, such as code or a quotation.
    pub fn of(text: String) -> Option<Self> {
        let has_quotation = text.contains(['"', '`', '“', '«', '‘', '\n', ':']) || text.contains(" '");
        if text.len() > MAX_BYTES || has_quotation {
            return None;
        }
        let (mut roles, mut kinds, mut preposition) = (Vec::<(&str, &str)>::new(), Vec::new(), None);
        let tokens = tokens(&text);
        let words = reworded(&tokens);
        for (position, word) in words.iter().copied().enumerate() {
            match word {
                _ if KINDS.contains(&word) && position == 0 && words.len() > 2 => kinds.push(word.into()),
                "'s" => {
                    roles.last_mut().into_iter().for_each(|(role, _)| *role = if role.is_empty() { "of" } else { role })
                }
                _ if PREPOSITIONS.contains(&word) => {
                    roles.extend(preposition.replace(word).map(|earlier| ("", earlier)))
                }
                _ => roles.push((preposition.take().unwrap_or_default(), word)),
            }
        }
        roles.extend(preposition.map(|last| ("", last)));
        roles.sort_by_key(|(role, _)| *role);
        let words: String = roles.iter().map(|(role, word)| format!("{role} {word}\n")).collect();
        (!words.is_empty()).then_some(Self { text, words, kinds })
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        self.words == other.words && (self.kinds.is_empty() || other.kinds.is_empty() || self.kinds == other.kinds)
    }
}

/// Words, without the marks that end them. Any other sign stays in its word, as in `2+2`, `C#` and `-3.5`.
fn tokens(text: &str) -> Vec<String> {
    let mut tokens = Vec::new();
    for (position, word) in text.replace('’', "'").split_whitespace().enumerate() {
        let word = word.trim_end_matches(['?', '.', ',', '？', '。']).trim_start_matches(['¿', '¡']);
        // After a number it is a factorial.
        let word = if word.contains(|it: char| it.is_alphabetic()) { word.trim_end_matches('!') } else { word };
        // "Vitamin A", "US" and "MB" are not "a", "us" and "Mb".
        let keeps_case = (word == "A" && position > 0) || word.chars().skip(1).any(char::is_uppercase);
        let word = if keeps_case { word.into() } else { word.to_lowercase() };
        match word.strip_suffix("'s").filter(|_| !REWORDINGS.contains_key(&[&*word][..])) {
            Some(owner) => tokens.extend([owner.into(), "'s".into()]),
            None => tokens.extend(Some(word).filter(|word| !word.is_empty())),
        }
    }
    tokens
}

/// Each longest phrase that has a usual wording, replaced by that.
fn reworded(tokens: &[String]) -> Vec<&str> {
    let tokens: Vec<&str> = tokens.iter().map(String::as_str).collect();
    let (mut rest, mut words) = (&tokens[..], Vec::new());
    while let Some(first) = rest.first() {
        let mut lengths = (1..=LONGEST_PHRASE.min(rest.len())).rev();
        let (length, usual) = lengths.find_map(|it| Some((it, *REWORDINGS.get(&rest[..it])?))).unwrap_or((1, first));
        words.extend(usual.split_whitespace());
        rest = &rest[length..];
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agree(left: &str, right: &str) -> bool {
        Gist::of(left.into()).zip(Gist::of(right.into())).is_some_and(|(left, right)| left.agrees_with(&right))
    }

    #[test]
    fn rewordings_agree() {
        for (left, right) in [
            ("What is the capital of Peru?", "what's Peru's capital"),
            ("What is the capital of Peru?", "Which city is the capital of Peru?"),
            ("How do I sort a list in Python?", "In Python, how can I sort a list?"),
            ("Where can I buy a big tent?", "Please tell me where I can purchase a large tent."),
            ("Why doesn't my printer work", "Why does not my printer work?"),
        ] {
            assert!(agree(left, right), "{left} / {right}");
        }
    }

    #[test]
    fn another_number_name_negation_or_order_does_not() {
        for (left, right) in [
            ("What is 2+2?", "What is 2*2?"),
            ("What is 5!", "What is 5"),
            ("Is -3 odd?", "Is 3 odd?"),
            ("What is the second longest river?", "What is the longest river?"),
            ("capital of sudan", "capital of south sudan"),
            ("What does vitamin A do?", "What does vitamin do?"),
            ("Can I eat raw eggs?", "Can't I eat raw eggs?"),
            ("Ist das Wasser trinkbar?", "Ist das Wasser nicht trinkbar?"),
            ("flights from Oslo to Lima", "flights from Lima to Oslo"),
            ("Did Spain beat Italy?", "Did Italy beat Spain?"),
            ("Who is the king of Spain?", "Who was the king of Spain?"),
            ("Which city hosts the games?", "Which country hosts the games?"),
            ("Translate \"a big dog\"", "Translate \"the large dog\""),
        ] {
            assert!(!agree(left, right), "{left} / {right}");
        }
    }
}
