//! Finds personal data and secrets in text, by their form and their checksums. Every search is linear.

mod addresses;
mod digits;
mod mask;
mod numbers;
mod phones;
mod secrets;

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::Deserialize;

use digits::Number;
pub use mask::{Masker, with_stand_ins};
use phones::Phones;

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Sensitive {
    Email,
    Phone,
    Card,
    Iban,
    Ssn,
    Ip,
    Secret,
    Personal,
}

impl Sensitive {
    pub fn name(self) -> &'static str {
        match self {
            Self::Email => "email",
            Self::Phone => "phone",
            Self::Card => "card",
            Self::Iban => "iban",
            Self::Ssn => "ssn",
            Self::Ip => "ip",
            Self::Secret => "secret",
            Self::Personal => "personal",
        }
    }

    fn covers(self, other: Self) -> bool {
        self == other || (self == Self::Personal && !matches!(other, Self::Ip | Self::Secret))
    }
}

/// The first of the `wanted` kinds that is found in any of the texts.
pub fn find<'a>(wanted: &[Sensitive], texts: impl IntoIterator<Item = &'a str>) -> Option<Sensitive> {
    use Sensitive::*;
    let wants = |kind: Sensitive| wanted.iter().any(|listed| listed.covers(kind));
    let [email, phone, card, iban, ssn, ip, secret] = [Email, Phone, Card, Iban, Ssn, Ip, Secret].map(wants);
    let mut phones = Phones::default();
    texts.into_iter().find_map(|text| {
        let text = plainly(text);
        let text = text.as_bytes();
        let mut in_number = |number: &Number| match () {
            () if card && numbers::card(number).is_some() => Some(Card),
            () if iban && numbers::iban(number).is_some() => Some(Iban),
            () if ssn && numbers::ssn(number).is_some() => Some(Ssn),
            () if ip && addresses::ipv4(number).is_some() => Some(Ip),
            () if phone && phones.phone(number).is_some() => Some(Phone),
            () => None,
        };
        match () {
            () if secret && secrets::secrets(text).next().is_some() => Some(Secret),
            () if email && addresses::emails(text).next().is_some() => Some(Email),
            () if ip && addresses::ipv6_addresses(text).next().is_some() => Some(Ip),
            () if card || iban || ssn || ip || phone => digits::numbers(text).find_map(|number| in_number(&number)),
            () => None,
        }
    })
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
