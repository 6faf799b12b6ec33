//! Tokens from the company's OpenID Connect provider, and the console's way of getting one.

mod console;
mod provider;
mod token;

pub use provider::Providers;
pub use token::{Audience, Person, is_from_issuer};
