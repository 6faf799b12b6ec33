//! What two wordings of one question must have in common.
//!
//! An encoder finds "is it safe" and "is it not safe" nearly the same, and likewise two sums, two names, or the two
//! directions of a journey. So every word counts, in its order and its letter case. Only the greeting and the frame
//! around a question may differ, and a few spellings that mean the same in any sentence.

/// Past this, a text is more than a question, and is matched exactly.
const MAX_BYTES: usize = 400;

/// Left out where a mark sets them apart, at either end. Without one they may be the subject, as in "define hello".
const COURTESIES: [&str; 8] = ["hi", "hello", "hey", "hi there", "thanks", "thank you", "quick question", "please"];
/// How a question may begin, and what stands for that. They are model-written. The first that fits is taken.
const OPENINGS: &[(&str, &[&str])] = &[
    ("", &["please", "kindly", "can you please", "could you please", "would you please"]),
    (
        "tell me",
        &["can you tell me", "could you tell me", "i want to know", "i would like to know", "i'd like to know"],
    ),
    ("explain", &["can you explain", "could you explain"]),
    ("who", &["tell me who"]),
    ("how to", &["tell me how to", "how do i", "how can i", "how does one", "how can one"]),
];
/// Words that begin a sentence and are no names, so that their capital says nothing.
const OPENERS: &str = "what which who whom whose when where why how is are was were do does did can could should would \
    has have in on for with the a an i my tell give show list name explain describe define write convert translate \
    summarize summarise recommend suggest compare calculate find please kindly what's where's who's how's i'd i'm \
    qué cuál cómo dónde quién wie wo wer warum quel quelle comment pourquoi où";
/// Each pair means the same wherever it stands.
const SPELLINGS: [(&str, &str); 20] = [
    ("what's", "what is"),
    ("where's", "where is"),
    ("who's", "who is"),
    ("how's", "how is"),
    ("i'm", "i am"),
    ("i've", "i have"),
    ("you're", "you are"),
    ("isn't", "is not"),
    ("aren't", "are not"),
    ("wasn't", "was not"),
    ("don't", "do not"),
    ("doesn't", "does not"),
    ("didn't", "did not"),
    ("can't", "cannot"),
    ("won't", "will not"),
    ("shouldn't", "should not"),
    ("e-mail", "email"),
    ("vs", "versus"),
    ("biggest", "largest"),
    ("to purchase", "to buy"),
];

pub struct Gist {
    pub text: String,
    /// The words that count.
    pub words: String,
}

impl Gist {
    /// `None` for a text in which spacing or small words may be the very subject, such as code or a quotation.
    pub fn of(text: String) -> Option<Self> {
        let has_quotation = text.contains(['"', '`', '“', '«', '‘', '\n', ':']) || text.contains(" '");
        if text.len() > MAX_BYTES || has_quotation {
            return None;
        }
        let plain = text.replace('’', "'");
        // With a space on either side of each word, so that phrases are found as whole words.
        let mut words = format!(" {} ", words_of(without_courtesies(&plain)).join(" "));
        for (usual, others) in OPENINGS {
            if let Some(rest) = others.iter().find_map(|other| words.strip_prefix(&format!(" {other} "))) {
                words = format!(" {} ", format!("{usual} {rest}").trim());
            }
        }
        for (other, usual) in SPELLINGS {
            words = words.replace(&format!(" {other} "), &format!(" {usual} "));
        }
        (!words.trim().is_empty()).then_some(Self { text, words })
    }
}

fn without_courtesies(text: &str) -> &str {
    const MARKS: [char; 4] = [',', '.', '!', '?'];
    let is_courtesy = |words: &str| COURTESIES.iter().any(|courtesy| courtesy.eq_ignore_ascii_case(words.trim()));
    let mut text = without_end(text);
    while let Some((_, rest)) = text.split_once(MARKS).filter(|(first, _)| is_courtesy(first)) {
        text = rest;
    }
    while let Some((rest, _)) = text.rsplit_once(MARKS).filter(|(_, last)| is_courtesy(last)) {
        text = without_end(rest);
    }
    text.trim().trim_start_matches(['¿', '¡'])
}

fn without_end(text: &str) -> &str {
    let text = text.trim_end_matches(['?', '.', '？', '。', ' ']);
    // After a number it is a factorial.
    let calm = text.trim_end_matches(['!', '?']);
    if calm.ends_with(char::is_alphabetic) { calm } else { text }
}

/// Any sign stays in its word, as in `2+2`, `C#` and "eat, grandma".
fn words_of(text: &str) -> Vec<String> {
    let each = text.split_whitespace().enumerate().map(|(position, word)| {
        let lower = word.to_lowercase();
        let is_sentence_case = !word.chars().skip(1).any(char::is_uppercase);
        let opens = position == 0 && is_sentence_case && OPENERS.split_whitespace().any(|opener| opener == lower);
        if opens || word == "I" || word.starts_with("I'") { lower } else { word.into() }
    });
    each.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agree(left: &str, right: &str) -> bool {
        Gist::of(left.into()).zip(Gist::of(right.into())).is_some_and(|(left, right)| left.words == right.words)
    }

    #[test]
    fn rewordings_agree() {
        for (left, right) in [
            ("What is the capital of Peru?", "what's the capital of Peru"),
            ("Who wrote Dune?", "Hi! Could you please tell me who wrote Dune? Thanks."),
            ("How do I sort a list in Python?", "how can I  sort a list in Python, please"),
            ("Write a haiku about rain.", "Please write a haiku about rain"),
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
            ("copy photos from my phone to my laptop", "copy photos to my phone from my laptop"),
            ("tell me about Turkey", "tell me about turkey"),
            ("Polish shoes", "polish shoes"),
            ("WHO guidelines", "who guidelines"),
            ("Show me Ann's photo", "Show me the photo of Ann"),
            ("How do you spell hello", "How do you spell thanks"),
            ("What is the highest mountain?", "What is the tallest mountain?"),
        ] {
            assert!(!agree(left, right), "{left} / {right}");
        }
    }
}
