//! What the other crates share. It knows nothing of models or routes.

pub mod background;
pub mod breaker;
pub mod clock;
pub mod delimited;
pub mod error;
pub mod files;
pub mod redaction;
pub mod spreadsheet;
pub mod write_behind;
pub mod write_together;
