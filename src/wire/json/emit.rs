//! Writes JSON from pieces that are JSON already. A field whose value is none is left out.

use std::borrow::Cow;

use super::Json;

/// `object! {"key": value}`.
macro_rules! object {
    ($($field:tt)*) => { $crate::json::Emit::to_json(&$crate::json::fields! {$($field)*}) };
}

/// The same for an object inside another, into which it is written directly. Keys need no escaping.
macro_rules! fields {
    ($($key:literal: $value:expr),* $(,)?) => {
        $crate::json::Fields(&[$((concat!("\"", $key, "\":"), &$value as &dyn $crate::json::Emit)),*])
    };
}
pub(crate) use {fields, object};

/// Each key with its quotes and its colon.
pub struct Fields<'a>(pub &'a [(&'static str, &'a dyn Emit)]);

impl Emit for Fields<'_> {
    fn emit(&self, out: &mut Vec<u8>) {
        out.push(b'{');
        for (key, value) in self.0 {
            let start = out.len();
            out.extend_from_slice(key.as_bytes());
            finish_field(start, value, out);
        }
        out.pop_if(|last| *last == b',');
        out.push(b'}');
    }

    fn size(&self) -> usize {
        2 + self.0.iter().map(|(key, value)| key.len() + value.size() + 1).sum::<usize>()
    }
}

/// `out` has the field's key from `start` on, which goes again if there is no value.
fn finish_field(start: usize, value: impl Emit, out: &mut Vec<u8>) {
    let value_start = out.len();
    value.emit(out);
    if out.len() == value_start { out.truncate(start) } else { out.push(b',') }
}

/// A value that can be written as JSON. None writes nothing.
pub trait Emit {
    fn emit(&self, out: &mut Vec<u8>);

    /// About how many bytes it writes, so that a long text is not moved as its buffer grows.
    fn size(&self) -> usize {
        24
    }

    fn to_json(&self) -> Json {
        let mut json = Vec::with_capacity(self.size());
        self.emit(&mut json);
        Json::new(json)
    }
}

impl Emit for Json {
    fn emit(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.bytes);
    }

    fn size(&self) -> usize {
        self.bytes.len()
    }

    fn to_json(&self) -> Json {
        self.clone()
    }
}

impl<T: Emit> Emit for Option<T> {
    fn emit(&self, out: &mut Vec<u8>) {
        if let Some(value) = self {
            value.emit(out);
        }
    }

    fn size(&self) -> usize {
        self.as_ref().map_or(0, T::size)
    }

    fn to_json(&self) -> Json {
        self.as_ref().map(T::to_json).unwrap_or_default()
    }
}

impl<T: Emit + ?Sized> Emit for &T {
    fn emit(&self, out: &mut Vec<u8>) {
        T::emit(self, out);
    }

    fn size(&self) -> usize {
        T::size(self)
    }

    fn to_json(&self) -> Json {
        T::to_json(self)
    }
}

impl<T: Emit> Emit for Vec<T> {
    fn emit(&self, out: &mut Vec<u8>) {
        list(self, out);
    }

    fn size(&self) -> usize {
        2 + self.iter().map(|item| item.size() + 1).sum::<usize>()
    }
}

impl<T: Emit, const N: usize> Emit for [T; N] {
    fn emit(&self, out: &mut Vec<u8>) {
        list(self, out);
    }

    fn size(&self) -> usize {
        2 + self.iter().map(|item| item.size() + 1).sum::<usize>()
    }
}

macro_rules! emit_by_serde {
    ($($kind:ty $(: $length:ident)?),*) => {$(
        impl Emit for $kind {
            fn emit(&self, out: &mut Vec<u8>) {
                // Writing these to a vector cannot fail.
                let _ = serde_json::to_writer(out, self);
            }

            $(fn size(&self) -> usize {
                self.$length() + self.$length() / 4 + 2
            })?
        }
    )*};
}
emit_by_serde!(str: len, String: len, Cow<'_, str>: len, bool, i32, u64, usize, f64, serde_json::Value);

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

/// For a long list, whose items are written straight into it.
pub struct ListWriter(Vec<u8>);

impl ListWriter {
    pub fn with_capacity(bytes: usize) -> Self {
        let mut json = Vec::with_capacity(bytes);
        json.push(b'[');
        Self(json)
    }

    pub fn add(&mut self, item: impl Emit) {
        finish_field(self.0.len(), item, &mut self.0);
    }

    pub fn finish(mut self) -> Json {
        self.0.pop_if(|last| *last == b',');
        self.0.push(b']');
        Json::new(self.0)
    }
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
        finish_field(start, value, &mut self.0);
    }

    pub fn finish(mut self) -> Json {
        self.0.pop_if(|last| *last == b',');
        self.0.push(b'}');
        Json::new(self.0)
    }
}
