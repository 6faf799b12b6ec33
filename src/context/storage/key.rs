//! The address of a row: a hash of its content.

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key([u8; 32]);

impl Key {
    pub fn new(encoder: &str, input: &str) -> Self {
        Self(blake3::Hasher::new().update(encoder.as_bytes()).update(b"\n").update(input.as_bytes()).finalize().into())
    }

    pub fn bytes(&self) -> &[u8; 32] {
        &self.0
    }

    pub fn parse(stored: Option<&str>) -> Option<Self> {
        blake3::Hash::from_hex(stored?).ok().map(|hash| Self(hash.into()))
    }

    pub fn stored(&self) -> String {
        blake3::Hash::from(self.0).to_hex().to_string()
    }
}
