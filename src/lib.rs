//! Pointsman, a semantic routing gateway for clients of language models.
//!
//! The product is the `pointsman` command; see the README. A request flows one way:
//! `server`, then `routing` to decide, then `answer` to act.

// Proving that a request's future is `Send` goes through LanceDB's deeply nested types.
#![recursion_limit = "256"]

mod answer;
mod background;
mod breaker;
mod choice;
mod cli;
mod clock;
mod comparison;
mod config;
mod discovery;
mod documents;
mod encoder;
mod error;
mod files;
mod gate;
mod gateway;
mod knowledge;
mod learning;
mod ledger;
mod recording;
mod redaction;
mod replay;
mod responses;
mod routing;
mod sensitive;
mod server;
mod shadow;
mod similarity;
mod spreadsheet;
mod storage;
mod store;
mod telemetry;
mod tools;
mod upstream;
mod wire;
mod write_behind;

pub use cli::run;
