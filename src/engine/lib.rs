//! All that happens to a request between its arrival and its reply, and what is learned from it. It knows no socket.

pub mod answer;
pub mod experiments;
pub mod gateway;
pub mod learning;
pub mod people;
pub mod pipeline;
pub mod responses;
pub mod spending;
mod tending;
