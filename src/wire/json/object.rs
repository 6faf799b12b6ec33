//! A request's top level: an object whose fields can be changed one by one.

use std::{borrow::Cow, fmt, ops::Index};

use bytes::Bytes;
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{Emit, Json, ObjectWriter};

/// Enough for any API; it keeps look-ups in a list cheap whatever a client sends.
const MAX_FIELDS: usize = 512;

static NONE: Json = Json(Bytes::new());

#[derive(Debug, Clone, Default)]
pub struct Object {
    fields: Vec<(Bytes, Json)>,
}

impl Object {
    /// A repeated key is an error: the gateway and a backend might each read a different one.
    pub fn parse(json: &Bytes) -> serde_json::Result<Self> {
        let mut parser = serde_json::Deserializer::from_slice(json);
        let object = parser.deserialize_map(Fields(json))?;
        parser.end()?;
        Ok(object)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.fields.iter().map(|(key, value)| (str::from_utf8(key).unwrap_or_default(), value))
    }

    /// A value that is none changes nothing.
    pub fn set(&mut self, key: &str, value: impl Emit) {
        let value = value.to_json();
        match self.fields.iter_mut().find(|(name, _)| name == key) {
            _ if value.0.is_empty() => {}
            Some((_, old)) => *old = value,
            None => self.fields.push((Bytes::copy_from_slice(key.as_bytes()), value)),
        }
    }

    /// Sets a field of the object at `outer`, and keeps its others.
    pub fn set_inside(&mut self, outer: &str, key: &str, value: impl Emit) {
        let value = value.to_json();
        if value.exists() {
            self.set(outer, self[outer].with(key, value));
        }
    }

    pub fn remove(&mut self, key: &str) -> Json {
        let position = self.fields.iter().position(|(name, _)| name == key);
        position.map(|position| self.fields.remove(position).1).filter(Json::exists).unwrap_or_default()
    }

    pub fn remove_all(&mut self, keys: &[&str]) {
        self.fields.retain(|(name, _)| keys.iter().all(|key| name != key));
    }

    pub fn to_json(&self) -> Json {
        let size: usize = self.fields.iter().map(|(key, value)| key.len() + value.0.len() + 4).sum();
        let mut writer = ObjectWriter::with_capacity(size + 2);
        self.iter().for_each(|(key, value)| writer.add(key, value));
        writer.finish()
    }
}

impl Index<&str> for Object {
    type Output = Json;

    fn index(&self, key: &str) -> &Json {
        let field = self.fields.iter().find(|(name, _)| name == key);
        field.map(|(_, value)| value).filter(|value| value.exists()).unwrap_or(&NONE)
    }
}

struct Fields<'a>(&'a Bytes);

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Fields<'de> {
    type Value = Object;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object, A::Error> {
        use serde::de::Error;
        let mut fields: Vec<(Bytes, Json)> = Vec::with_capacity(8);
        while let Some((Key(key), value)) = map.next_entry::<Key, &RawValue>()? {
            let key = match key {
                Cow::Borrowed(key) => self.0.slice_ref(key.as_bytes()),
                Cow::Owned(key) => key.into(),
            };
            if fields.iter().any(|(name, _)| *name == key) {
                return Err(A::Error::custom("a key is repeated"));
            }
            if fields.len() == MAX_FIELDS {
                return Err(A::Error::custom(format_args!("more than {MAX_FIELDS} keys in one object")));
            }
            fields.push((key, Json(self.0.slice_ref(value.get().as_bytes()))));
        }
        Ok(Object { fields })
    }
}
