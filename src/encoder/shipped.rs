//! The default encoder's vectors of the built-in texts, so that a first start need not make them.
//!
//! `make vectors` writes the file. A record is the start of a text's key, then a signed byte for each dimension.
//! The key covers the encoder, so under another one, or after an edit, a text is simply not found.

use pointsman_context::storage::{Key, Vector};

const RECORDS: &[u8] = include_bytes!("shipped.bin");
pub const KEY_BYTES: usize = 8;
pub const DIMENSIONS: usize = 384;

pub fn find(key: &Key) -> Option<Vector> {
    let records = RECORDS.as_chunks::<{ KEY_BYTES + DIMENSIONS }>().0;
    let wanted = &key.bytes()[..KEY_BYTES];
    let record = &records[records.binary_search_by(|record| record[..KEY_BYTES].cmp(wanted)).ok()?];
    let values = record[KEY_BYTES..].iter().map(|byte| f32::from(byte.cast_signed()));
    let length = values.clone().map(|value| value * value).sum::<f32>().sqrt();
    Some(values.map(|value| value / length).collect())
}
