//! End-to-end tests of the real binary. The encoder and LanceDB are real; chat models are scripted.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod backends;
mod commands;
mod config;
mod conversations;
mod encoders;
mod evaluation;
mod failover;
mod meaning;
mod observability;
mod reload;
mod requests;
mod rules;
mod store;
mod streams;
mod support;
mod tool_calls;
mod tool_modes;
