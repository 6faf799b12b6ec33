//! What goes along with a request: the gate, its accounts and telemetry, and the traits of the store.

pub mod accounts;
mod credentials;
mod encodings;
pub mod gate;
mod hops;
mod record;
mod request;
mod settlement;
pub mod storage;
pub mod telemetry;

pub use credentials::{ClientCredentials, bearer_token, keys_in};
pub use encodings::Encodings;
pub use hops::Hops;
pub use record::{Record, Routed};
pub use request::RequestContext;
