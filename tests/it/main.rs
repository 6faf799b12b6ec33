//! End-to-end tests of the real binary. The encoder and LanceDB are real; chat models are scripted.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod access;
mod accounts;
mod ambiguity;
mod backends;
mod commands;
mod config;
mod connections;
mod conversations;
mod corrections;
mod documents;
mod embeddings;
mod encoders;
mod evaluation;
mod explanations;
mod failover;
mod faults;
mod grounding;
mod guards;
mod healing;
mod judge;
mod judge_providers;
mod learning;
mod lifecycle;
mod meaning;
mod observability;
mod outcomes;
mod overload;
mod private_data;
mod protocols;
mod quick_stage;
mod real_traffic;
mod reload;
mod requests;
mod rules;
mod simulation;
mod slips;
mod stalls;
mod store;
mod stored_responses;
mod streams;
mod support;
mod tool_calls;
mod tool_modes;
mod translation;
