//! Writes JSON from pieces that are JSON already. A field whose value is none is left out.

use std::borrow::Cow;

use super::Json;

/// `object! {"key": value}`.
macro_rules! object {
    ($($key:literal: $value:expr),* $(,)?) => {{
        #[allow(unused_mut)]
        let mut writer = $crate::wire::json::ObjectWriter::default();
        $(writer.add($key, &$value);)*
        writer.finish()
    }};
}
pub(crate) use object;

/// A value that can be written as JSON. None writes nothing.
pub trait Emit {
    fn emit(&self, out: &mut Vec<u8>);

    fn to_json(&self) -> Json {
        let mut json = Vec::new();
        self.emit(&mut json);
        Json(json.into())
    }
}

impl Emit for Json {
    fn emit(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.0);
    }

    fn to_json(&self) -> Json {
        self.clone()
    }
}

impl<T: Emit> Emit for Option<T> {
    fn emit(&self, out: &mut Vec<u8>) {
        self.iter().for_each(|value| value.emit(out));
    }
}

impl<T: Emit + ?Sized> Emit for &T {
    fn emit(&self, out: &mut Vec<u8>) {
        T::emit(self, out);
    }

    fn to_json(&self) -> Json {
        T::to_json(self)
    }
}

impl<T: Emit> Emit for Vec<T> {
    fn emit(&self, out: &mut Vec<u8>) {
        list(self, out);
    }
}

impl<T: Emit, const N: usize> Emit for [T; N] {
    fn emit(&self, out: &mut Vec<u8>) {
        list(self, out);
    }
}

macro_rules! emit_by_serde {
    ($($kind:ty),*) => {$(
        impl Emit for $kind {
            fn emit(&self, out: &mut Vec<u8>) {
                // Writing these to a vector cannot fail.
                let _ = serde_json::to_writer(out, self);
            }
        }
    )*};
}
emit_by_serde!(str, String, Cow<'_, str>, bool, i32, u64, usize, f64, serde_json::Value);

pub(super) fn list<T: Emit>(items: impl IntoIterator<Item = T>, out: &mut Vec<u8>) {
    out.push(b'[');
    for item in items {
        let start = out.len();
        item.emit(out);
        if out.len() > start {
            out.push(b',');
        }
    }
    out.pop_if(|last| *last == b',');
    out.push(b']');
}

pub struct ObjectWriter(Vec<u8>);

impl Default for ObjectWriter {
    fn default() -> Self {
        Self::with_capacity(128)
    }
}

impl ObjectWriter {
    pub fn with_capacity(bytes: usize) -> Self {
        let mut json = Vec::with_capacity(bytes);
        json.push(b'{');
        Self(json)
    }

    pub fn add(&mut self, key: &str, value: impl Emit) {
        let start = self.0.len();
        key.emit(&mut self.0);
        self.0.push(b':');
        let value_start = self.0.len();
        value.emit(&mut self.0);
        if self.0.len() == value_start { self.0.truncate(start) } else { self.0.push(b',') }
    }

    pub fn finish(mut self) -> Json {
        self.0.pop_if(|last| *last == b',');
        self.0.push(b'}');
        Json(self.0.into())
    }
}
