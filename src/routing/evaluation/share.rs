//! How many of some cases were right.

use serde::{Serialize, ser::SerializeStruct};

#[derive(Clone, Copy, Default)]
pub struct Share {
    pub right: usize,
    pub cases: usize,
}

impl Share {
    pub fn of(results: impl IntoIterator<Item = bool>) -> Self {
        results.into_iter().fold(Self::default(), Self::with)
    }

    pub fn with(self, is_right: bool) -> Self {
        Self { right: self.right + usize::from(is_right), cases: self.cases + 1 }
    }

    pub fn accuracy(self) -> Option<f64> {
        (self.cases > 0).then(|| self.right as f64 / self.cases as f64)
    }
}

impl Serialize for Share {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Share", 3)?;
        fields.serialize_field("right", &self.right)?;
        fields.serialize_field("cases", &self.cases)?;
        fields.serialize_field("accuracy", &self.accuracy())?;
        fields.end()
    }
}
