//! The vectors that were made for one request. Kept with its recording, they spare a replay the encoder, which is most
//! of its time.

use std::sync::Arc;

use parking_lot::Mutex;

/// Of a long conversation, the earlier turns have theirs in earlier recordings.
const MAX_VECTORS: usize = 32;
const NAME_BYTES: usize = 16;

/// A hash of the encoder and its input.
type Name = [u8; NAME_BYTES];
type Named = (Name, Arc<[f32]>);

#[derive(Default)]
pub struct Encodings(Mutex<Vec<Named>>);

fn name_of(encoder: &str, input: &str) -> Name {
    let mut name = Name::default();
    blake3::Hasher::new()
        .update(encoder.as_bytes())
        .update(b"\0")
        .update(input.as_bytes())
        .finalize_xof()
        .fill(&mut name);
    name
}

impl Encodings {
    /// `None` unless it has them all.
    pub fn get(&self, encoder: &str, inputs: &[String]) -> Option<Vec<Arc<[f32]>>> {
        let all = self.0.lock();
        let find = |name: Name| all.iter().find(|(own, _)| *own == name).map(|(_, vector)| vector.clone());
        inputs.iter().map(|input| find(name_of(encoder, input))).collect()
    }

    pub fn note(&self, encoder: &str, inputs: &[String], vectors: &[Arc<[f32]>]) {
        let mut all = self.0.lock();
        let room = MAX_VECTORS.saturating_sub(all.len());
        all.extend(inputs.iter().map(|input| name_of(encoder, input)).zip(vectors.iter().cloned()).take(room));
    }

    /// Each is its name, its length and its values, with numbers as four bytes, the lowest first.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (name, vector) in self.0.lock().iter() {
            bytes.extend(name.iter().copied().chain((vector.len() as u32).to_le_bytes()));
            bytes.extend(vector.iter().flat_map(|value| value.to_le_bytes()));
        }
        bytes
    }

    pub fn from_bytes(mut bytes: &[u8]) -> Self {
        let next = || {
            let (name, rest) = bytes.split_first_chunk::<NAME_BYTES>()?;
            let (length, rest) = rest.split_first_chunk()?;
            let values;
            (values, bytes) = rest.split_at_checked(4 * u32::from_le_bytes(*length) as usize)?;
            Some((*name, values.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()))
        };
        Self(Mutex::new(std::iter::from_fn(next).collect()))
    }
}
