//! The keys in the store, and the record of what admins have changed. One log holds both.

mod change;
mod edits;
mod keyring;
mod listing;
mod log;
mod office;
mod patch;

pub use change::{Change, Deed, KEY_PREFIX, StoredKey};
pub use edits::{Edit, Edited, USUAL_GRACE};
pub use keyring::{Keyring, NoAccess};
pub use listing::{KeyQuery, described, time_text};
pub use office::KeyOffice;
pub use patch::Patch;
