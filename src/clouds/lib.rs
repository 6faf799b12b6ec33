//! Signs in to AWS, Google Cloud and Azure, through each cloud's own library. Never knows about models.

mod aws;
mod entra;
mod frames;
mod google;
mod grant;
mod login;

pub use aws::Unsigned;
pub use frames::Unframer;
pub use grant::Grant;
pub use login::{Login, Logins};

/// A library's own error.
type Error = Box<dyn std::error::Error + Send + Sync>;
