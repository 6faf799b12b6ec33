//! `ledger`, and a `budget`, as they are written.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The record of every call to a backend. `off` writes none.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum LedgerOrOff {
    Off(Off),
    On(Ledger),
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Off {
    Off,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ledger {
    /// How long a row is kept. Default: 90d.
    pub keep: Option<String>,
    /// The backend that savings are measured against. Default: the dearest that a route answers with.
    pub baseline: Option<String>,
    pub record: Option<Record>,
}

/// Keeps requests' text, with private data masked, for `replay` and `discover`. Omitted: none is kept.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Record {
    /// The share of the requests to keep. Default: 1.
    #[schemars(range(min = 0, max = 1))]
    pub share: Option<f64>,
    /// How long each is kept. Default: 7d.
    pub keep: Option<String>,
    /// The most that they take together. The oldest go first. Default: 1GiB.
    pub size: Option<String>,
}

/// The most that may be spent.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["amount", "per"]))]
pub struct Budget {
    /// In the currency of the backends' prices.
    #[schemars(range(min = 0))]
    pub amount: f64,
    /// Each begins at midnight UTC, and a week on Monday.
    pub per: Period,
    /// The route that answers once it is spent. Omitted: requests are refused.
    pub then: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Period {
    #[default]
    Day,
    Week,
    Month,
}

impl Period {
    pub const ALL: [Self; 3] = [Self::Day, Self::Week, Self::Month];

    pub fn name(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
        }
    }
}
