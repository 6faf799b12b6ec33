//! Learned examples.

use async_trait::async_trait;
use serde::Serialize;

use pointsman_base::{clock::unix_time_ms, error::Fault};

use super::Key;

/// What put a row there. Later ones outrank earlier ones.
///
/// The rows that are no examples have an empty `route`, so that no release takes them for one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Author {
    /// No example: the routes that the teacher knew of when it made the examples that have this row's time.
    Roll,
    /// No example: why nothing is used of what the teacher wrote for a route.
    Refusal,
    /// The teacher wrote it.
    Teacher,
    /// The teacher labelled it, for `pointsman tune`.
    Tune,
    Judge,
    /// No example: a person has struck out one that the teacher wrote.
    Struck,
    Person,
}

impl Author {
    const ALL: [Self; 7] =
        [Self::Roll, Self::Refusal, Self::Teacher, Self::Tune, Self::Judge, Self::Struck, Self::Person];

    pub fn name(self) -> &'static str {
        match self {
            Self::Roll => "roll",
            Self::Refusal => "refusal",
            Self::Teacher => "teacher",
            Self::Tune => "tune",
            Self::Judge => "judge",
            Self::Struck => "struck",
            Self::Person => "person",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|author| author.name() == name)
    }

    pub fn is_of_examples(self) -> bool {
        !matches!(self, Self::Roll | Self::Refusal | Self::Struck)
    }

    pub fn is_a_person(self) -> bool {
        self >= Self::Struck
    }
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Learned {
    /// The same for texts that differ only in case and spacing, so that one text has one route.
    pub id: String,
    pub text: String,
    pub route: String,
    pub source: Author,
    pub created_ms: i64,
    /// Known only until it is stored.
    #[serde(skip)]
    pub origin: Option<Source>,
}

/// The request that an example was taken from.
#[derive(Clone, PartialEq)]
pub struct Source {
    pub request_id: String,
    pub key: Option<String>,
    pub team: Option<String>,
    pub user: Option<String>,
}

impl Learned {
    pub fn new(text: &str, route: &str, source: Author) -> Self {
        Self {
            id: Self::id_of(text),
            text: text.trim().into(),
            route: route.into(),
            source,
            created_ms: unix_time_ms(),
            origin: None,
        }
    }

    pub fn id_of(text: &str) -> String {
        Key::new("examples", &text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ")).stored()[..24]
            .into()
    }
}

/// A write is on disk before it returns.
#[async_trait]
pub trait ExampleTable: Send + Sync {
    /// Rises with every write, by any process.
    async fn version(&self) -> Result<u64, Fault>;

    async fn count(&self) -> Result<usize, Fault>;

    /// In the order of their ids.
    async fn all(&self) -> Result<Vec<Learned>, Fault>;

    /// A person's rows replace any with the same id, and a model's never do. The last of one id counts.
    async fn put(&self, examples: &[Learned]) -> Result<(), Fault>;

    /// Returns how many of them there were.
    async fn delete(&self, ids: &[&str]) -> Result<usize, Fault>;
}
