//! What each visitor of `/admin` may do.

use std::sync::Arc;

use http::{Method, StatusCode};
use serde::Serialize;

use pointsman_base::error::ApiError;

use super::endpoint::Admin;

/// Each may do all that those before it may.
#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Sees their own spending and keys.
    User,
    /// Sees all spending and the gateway's health, and never a message's text.
    Viewer,
    Admin,
}

pub struct Visitor {
    pub role: Role,
    /// What the record of changes calls them.
    pub name: Arc<str>,
    /// Set for all who have signed in, and so for all but admins.
    pub user: Option<Arc<str>>,
}

impl Visitor {
    pub fn admin(name: &str) -> Self {
        Self { role: Role::Admin, name: name.into(), user: None }
    }

    pub fn may(&self, endpoint: Admin, method: &Method) -> Result<(), ApiError> {
        let message = match least_role(endpoint, method) {
            least if self.role >= least => return Ok(()),
            Role::Admin => "Only an admin may do this. `server.sign_in.admins` lists them.",
            _ => "Only a viewer or an admin may see this. `server.sign_in` lists them.",
        };
        Err(ApiError::new(StatusCode::FORBIDDEN, "role_forbidden", message))
    }

    /// The user whose rows alone they see, unless they have this role.
    pub fn confined_below(&self, role: Role) -> Option<Arc<str>> {
        (self.role < role).then(|| self.user.clone().unwrap_or_default())
    }
}

fn least_role(endpoint: Admin, method: &Method) -> Role {
    match endpoint {
        Admin::Session | Admin::Spend => Role::User,
        Admin::Keys if method == Method::GET => Role::User,
        Admin::Status | Admin::Comparisons => Role::Viewer,
        // These show or take text. The routes' map has learned examples, which are users' messages.
        Admin::Routes
        | Admin::Decisions
        | Admin::Traffic
        | Admin::Review
        | Admin::Replay
        | Admin::Route
        | Admin::Chat
        | Admin::Examples
        | Admin::Example => Role::Admin,
        Admin::Keys | Admin::Key | Admin::Rotation | Admin::Audit | Admin::Unknown => Role::Admin,
    }
}
