//! What is known of providers and models, as data. Each file is one table, and a new fact is a new row.
//!
//! The rows come from the providers' SDKs and docs, and from their users' reports. No hosted provider was called.

pub mod betas;
pub mod errors;
pub mod limits;
mod models;
pub mod refusals;
pub mod schemas;
pub mod stops;
pub mod thinking;

pub use models::{Family, Model};
