//! Trying a change before making it: on recorded requests, or on copies of live ones.

pub mod comparison;
pub mod discovery;
pub mod recording;
pub mod replay;
pub mod shadow;
