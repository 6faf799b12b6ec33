//! Takes out of a text all that `contains` can find, and leaves a mark that says what kind of thing stood there.

use std::{borrow::Cow, ops::Range};

use super::{Exceptions, KindSet, Search, Sensitive, plainly};

const MARK: &str = "[masked ";
/// Values that are set aside for examples, and belong to nobody. Each is found as its own kind alone.
const STAND_INS: [(Sensitive, &str); 7] = [
    (Sensitive::Email, "stand.in@example.com"),
    (Sensitive::Phone, "(555) 555-0142"),
    (Sensitive::Card, "4242424242424242"),
    (Sensitive::Iban, "GB33BUKB20201555555555"),
    (Sensitive::Ssn, "219-09-9999"),
    (Sensitive::Ip, "203.0.113.7"),
    (Sensitive::Secret, "whsec_0a1b2c3d4e5f6g7h"),
];
/// Taking one value out can bring another to stand alone, or nearer to its label.
const PASSES: usize = 3;

/// One for each request, which bounds the work on it.
pub struct Masker<'a> {
    search: Search<'a>,
    kinds: KindSet,
}

impl<'a> Masker<'a> {
    pub fn new(except: &'a Exceptions) -> Self {
        Self { search: Search::new(except), kinds: KindSet::ALL }
    }

    /// Leaves the other kinds as they are.
    pub fn only(self, kinds: KindSet) -> Self {
        Self { kinds, ..self }
    }

    pub fn masked(&mut self, text: &str) -> String {
        self.masked_after("", text).unwrap_or_else(|| text.into())
    }

    /// `before` stands in front of the text, and may be a label for it. `None` if there is nothing to mask.
    pub fn masked_after(&mut self, before: &str, text: &str) -> Option<String> {
        let before = plainly(before);
        let mut masked = None::<String>;
        for _ in 0..PASSES {
            let whole = format!("{before}{}", plainly(masked.as_deref().unwrap_or(text)));
            let mut found = self.search.all_in(whole.as_bytes(), self.kinds);
            found.retain(|(span, _)| span.end > before.len());
            if found.is_empty() {
                break;
            }
            masked = Some(marked(&whole, before.len(), found));
        }
        masked
    }
}

/// For a few words of a client's or a backend's that are going into the log.
pub fn without_private_data(text: &str) -> String {
    Masker::new(&Exceptions::default()).masked(text)
}

/// The text from `start` on. Where finds overlap, each kind gets a mark, so that a rule for any of them still holds.
fn marked(text: &str, start: usize, mut found: Vec<(Range<usize>, Sensitive)>) -> String {
    found.sort_by_key(|(span, _)| span.start);
    let mut out = String::with_capacity(text.len());
    let mut written = start;
    let mut kinds = Vec::new();
    for (span, kind) in found {
        let start = text.floor_char_boundary(span.start);
        if start >= written {
            out += &text[written..start];
            kinds.clear();
        }
        if !kinds.contains(&kind) {
            out.extend([if kinds.is_empty() { "" } else { ", " }, MARK, kind.name(), "]"]);
            kinds.push(kind);
        }
        written = written.max(text.ceil_char_boundary(span.end));
    }
    out + &text[written..]
}

/// A made-up value of each kind, on a line of its own.
pub fn stand_ins_for(kinds: KindSet) -> String {
    STAND_INS.iter().filter(|(kind, _)| kinds.has(*kind)).map(|(_, value)| format!("{value}\n")).collect()
}

pub fn is_masked(text: &str) -> bool {
    text.contains(MARK)
}

/// With a made-up value of the same kind in place of each mark. JSON stays valid.
pub fn with_stand_ins(text: &str) -> Cow<'_, str> {
    if !is_masked(text) {
        return text.into();
    }
    let restore =
        |text: String, (kind, value): &(Sensitive, &str)| text.replace(&format!("{MARK}{}]", kind.name()), value);
    STAND_INS.iter().fold(text.into(), restore).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_goes_whole_and_its_stand_in_is_of_the_same_kinds() {
        let key = format!("sk-proj-{}", "A1b2".repeat(30));
        let cases = [
            ("write to ann.lee@corp.example.org.", "write to [masked email]."),
            ("ann [at] corp [dot] org, 请回复", "[masked email], 请回复"),
            ("ring +44 20 7946 0958 today", "ring [masked phone] today"),
            ("at (415) 555-2671, or not", "at [masked phone], or not"),
            ("paid with 4111 1111 1111 1111 twice", "paid with [masked card] twice"),
            ("to DE89370400440532013000 now", "to [masked iban] now"),
            ("mine is 536-22-1876.", "mine is [masked ssn]."),
            ("from 8.8.4.4 and 2001:db8:85a3::8a2e:370:7334", "from [masked ip] and [masked ip]"),
            (&format!("use {key} here"), "use [masked secret] here"),
            ("a -----BEGIN RSA PRIVATE KEY-----\nMIIB\nabc\n-----END RSA PRIVATE KEY-----\nb", "a [masked secret]\nb"),
            ("postgres://app:hunter2@db.corp.com/main", "postgres://[masked secret]@db.corp.com/main"),
            ("DB_PASSWORD=Vq7mZ2xLp9KdN4bR now", "DB_PASSWORD=[masked secret] now"),
            ("nothing in 2024, for 12.50", "nothing in 2024, for 12.50"),
        ];
        let none = Exceptions::default();
        for (text, expected) in cases {
            assert_eq!(Masker::new(&none).masked(text), expected);
            let kinds = |text: &str| Search::new(&none).kinds_in(KindSet::ALL, [text]);
            assert_eq!(kinds(&with_stand_ins(expected)), kinds(text), "{text}");
        }
    }
}
