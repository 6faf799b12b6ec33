//! What goes along with a request: the gate, its accounts and telemetry, and the traits of the store.

pub mod gate;
pub mod storage;
pub mod telemetry;
