//! Pointsman, a semantic routing gateway for OpenAI-compatible clients.
//!
//! The product is the `pointsman` command; see the README. A request flows one way:
//! `server`, then `routing` to decide, then `answer` to act.

// Proving that a request's future is `Send` goes through LanceDB's deeply nested types.
#![recursion_limit = "256"]

mod answer;
mod cli;
mod config;
mod encoder;
mod error;
mod gateway;
mod knowledge;
mod learning;
mod openai;
mod routing;
mod server;
mod similarity;
mod store;
mod telemetry;
mod tools;
mod upstream;

pub use cli::run;
