//! `models`, as it is written.

use schemars::JsonSchema;
use serde::Deserialize;

/// Where a name leads. Set `backend` or `route`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ModelName {
    /// The backend that answers, followed by its fallbacks.
    pub backend: Option<String>,
    /// The route that answers. `auto` has the request routed like one for `auto`.
    pub route: Option<String>,
    /// What a backend with no `model` is asked for. A `*` stands for what the name's `*` matched. Default: that, or else the name.
    pub model: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OtherModels {
    #[default]
    Route,
    Refuse,
}
