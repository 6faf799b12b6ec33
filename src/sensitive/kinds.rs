//! The kinds of private data, and sets of them.

use schemars::JsonSchema;
use serde::Deserialize;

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
}

/// A bit for each kind but `Personal`, which stands for five of them.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct KindSet(u8);

impl KindSet {
    pub const ALL: Self = Self::of(&Self::IN_ORDER);
    pub(super) const NUMBERS: Self =
        Self::of(&[Sensitive::Card, Sensitive::Iban, Sensitive::Ssn, Sensitive::Ip, Sensitive::Phone]);
    /// The surest first, because one number can pass for several kinds.
    const IN_ORDER: [Sensitive; 7] = {
        use Sensitive::*;
        [Secret, Email, Card, Iban, Ssn, Ip, Phone]
    };

    pub const fn of(kinds: &[Sensitive]) -> Self {
        use Sensitive::*;
        let mut set = Self(0);
        let mut rest = kinds;
        while let [kind, later @ ..] = rest {
            set = set.or(if matches!(kind, Personal) {
                Self::of(&[Email, Phone, Card, Iban, Ssn])
            } else {
                Self(1 << *kind as u8)
            });
            rest = later;
        }
        set
    }

    pub const fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn has(self, kind: Sensitive) -> bool {
        self.0 & (1 << kind as u8) != 0
    }

    pub fn first(self) -> Option<Sensitive> {
        Self::IN_ORDER.into_iter().find(|kind| self.has(*kind))
    }
}

impl From<Sensitive> for KindSet {
    fn from(kind: Sensitive) -> Self {
        Self::of(&[kind])
    }
}

impl FromIterator<KindSet> for KindSet {
    fn from_iter<T: IntoIterator<Item = Self>>(sets: T) -> Self {
        sets.into_iter().fold(Self::default(), Self::or)
    }
}
