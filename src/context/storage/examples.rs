//! Learned examples.

use async_trait::async_trait;
use serde::Serialize;

use pointsman_base::{clock::unix_time_ms, error::Fault};

use super::{Key, RequestName};

/// Later ones outrank earlier ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Teacher {
    Judge,
    Person,
}

impl Teacher {
    pub fn name(self) -> &'static str {
        if self == Self::Judge { "judge" } else { "person" }
    }
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Learned {
    /// The same for texts that differ only in case and spacing, so that one text has one route.
    pub id: String,
    pub text: String,
    pub route: String,
    pub source: Teacher,
    pub created_ms: i64,
    /// Known only until it is stored.
    #[serde(skip)]
    pub origin: Option<RequestName>,
}

impl Learned {
    pub fn new(text: &str, route: &str, source: Teacher) -> Self {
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

    /// A person's examples replace any with the same id, and the judge's never do. The last of one id counts.
    async fn put(&self, examples: &[Learned]) -> Result<(), Fault>;

    /// Whether there was such an example.
    async fn delete(&self, id: &str) -> Result<bool, Fault>;
}
