//! Finds personal data and secrets in text, by their form and their checksums. Every search is linear.

mod addresses;
mod assignments;
mod digits;
mod exceptions;
mod identifiers;
mod kinds;
mod labels;
mod mask;
mod numbers;
mod phones;
mod placeholders;
mod secrets;

use std::{borrow::Cow, ops::Range, sync::LazyLock};

use regex::{Captures, Regex};

pub use exceptions::Exceptions;
pub use kinds::{KindSet, Sensitive};
pub use mask::{Masker, is_masked, stand_ins_for, with_stand_ins, without_private_data};
use phones::Phones;

/// Keeps apart texts that are searched as one. No value and no label reaches across it.
pub const BREAK: char = '\0';

/// One for each request, which bounds the work on it.
pub struct Search<'a> {
    except: [&'a Exceptions; 2],
    phones: Phones,
}

impl<'a> Search<'a> {
    pub fn new(except: &'a Exceptions) -> Self {
        Self { except: [except; 2], phones: Phones::default() }
    }

    pub fn also_except(self, more: &'a Exceptions) -> Self {
        Self { except: [self.except[0], more], ..self }
    }

    /// Those of the `wanted` kinds that are in any of the texts.
    pub fn kinds_in<'t>(&mut self, wanted: KindSet, texts: impl IntoIterator<Item = &'t str>) -> KindSet {
        let mut missing = wanted;
        for text in texts {
            if missing.is_empty() {
                break;
            }
            self.visit(plainly(text).as_bytes(), missing, |_, kind| {
                missing = missing.without(kind.into());
                missing
            });
        }
        wanted.without(missing)
    }

    /// Every value of any kind, as it is written.
    pub fn values_in(&mut self, text: &str) -> Vec<String> {
        let text = plainly(text);
        let found = self.all_in(text.as_bytes(), KindSet::ALL);
        found.into_iter().map(|(span, _)| String::from_utf8_lossy(&text.as_bytes()[span]).into()).collect()
    }

    fn all_in(&mut self, text: &[u8], wanted: KindSet) -> Vec<(Range<usize>, Sensitive)> {
        let mut found = Vec::new();
        self.visit(text, wanted, |span, kind| {
            found.push((span, kind));
            wanted
        });
        found
    }

    /// `note` is given each value, and returns the kinds that are still wanted.
    fn visit(&mut self, text: &[u8], mut wanted: KindSet, mut note: impl FnMut(Range<usize>, Sensitive) -> KindSet) {
        use Sensitive::*;
        let except = self.except;
        let mut offer = |span: Range<usize>, kind: Sensitive, wanted: &mut KindSet| {
            if !except.iter().any(|except| except.has(&text[span.clone()], kind)) {
                *wanted = note(span, kind);
            }
        };
        let searches: [(Sensitive, &mut dyn Iterator<Item = Range<usize>>); 4] = [
            (Secret, &mut secrets::secrets(text)),
            (Secret, &mut assignments::secrets(text)),
            (Email, &mut addresses::emails(text)),
            (Ip, &mut addresses::ipv6_addresses(text)),
        ];
        for (kind, spans) in searches {
            while wanted.has(kind)
                && let Some(span) = spans.next()
            {
                offer(span, kind, &mut wanted);
            }
        }
        let mut all_numbers = digits::numbers(text);
        while !wanted.and(KindSet::NUMBERS).is_empty()
            && let Some(number) = all_numbers.next()
        {
            for kind in [Card, Iban, Ssn, Ip, Phone] {
                let span = match kind {
                    _ if !wanted.has(kind) => None,
                    Card => numbers::card(&number),
                    Iban => numbers::iban(&number),
                    Ssn => numbers::ssn(&number),
                    Ip => addresses::ipv4(&number),
                    _ => self.phones.phone(&number),
                };
                if let Some(span) = span
                    && !identifiers::is_in_identifier(&number)
                {
                    offer(span, kind, &mut wanted);
                }
            }
        }
    }
}

/// With ASCII for the marks that word processors, wide fonts, URLs and wary authors put in its place.
fn plainly(text: &str) -> Cow<'_, str> {
    static SPELLED: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"%40| \[at\] | \(at\) |\[at\]|\(at\)| \[dot\] | \(dot\) |\[dot\]|\(dot\)").ok());
    static UNUSUAL: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new("[\u{a0}\u{2007}\u{2009}\u{200b}\u{202f}\u{2010}-\u{2013}（）＋－．０-９＠]").ok());
    let as_ascii = |found: &Captures| match found[0].chars().next().unwrap_or_default() {
        '\u{200b}' => String::new(),
        '\u{2010}'..='\u{2013}' => "-".into(),
        wide @ '（'..='＠' => char::from((u32::from(wide) - 0xFEE0) as u8).into(),
        _ => " ".into(),
    };
    let as_mark = |found: &Captures| if found[0].contains("dot") { "." } else { "@" };
    let text = SPELLED.as_ref().map_or(text.into(), |spelled| spelled.replace_all(text, as_mark));
    match UNUSUAL.as_ref().filter(|_| !text.is_ascii()).map(|unusual| unusual.replace_all(&text, as_ascii)) {
        Some(Cow::Owned(plain)) => plain.into(),
        _ => text,
    }
}
