//! End-to-end tests of the real binary. The encoder and LanceDB are real; chat models are scripted.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod access;
mod backends;
mod commands;
mod config;
mod connections;
mod conversations;
mod documents;
mod encoders;
mod evaluation;
mod failover;
mod faults;
mod grounding;
mod judge;
mod learning;
mod lifecycle;
mod meaning;
mod observability;
mod overload;
mod quick_stage;
mod reload;
mod requests;
mod rules;
mod store;
mod streams;
mod support;
mod tool_calls;
mod tool_modes;
