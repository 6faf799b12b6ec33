//! A JSON object whose values stay the bytes that they arrived as.

use std::{borrow::Cow, fmt};

use bytes::Bytes;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

/// Enough for any API; it keeps look-ups in a list cheap whatever a client sends.
const MAX_FIELDS: usize = 512;

#[derive(Debug, Clone, Default)]
pub struct RawObject {
    fields: Vec<(Bytes, Bytes)>,
}

impl RawObject {
    /// A repeated key is an error: the gateway and a backend might each read a different one.
    pub fn parse(json: &Bytes) -> serde_json::Result<Self> {
        let mut parser = serde_json::Deserializer::from_slice(json);
        let object = parser.deserialize_map(Fields(json))?;
        parser.end()?;
        Ok(object)
    }

    /// The value's JSON. `null` counts as absent, as it does in OpenAI's API.
    pub fn get(&self, key: &str) -> Option<&Bytes> {
        let (_, value) = self.fields.iter().find(|(name, _)| name == key)?;
        (value != "null").then_some(value)
    }

    pub fn read<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Option<T> {
        serde_json::from_slice(self.get(key)?).ok()
    }

    pub fn set(&mut self, key: &str, value: &(impl Serialize + ?Sized)) {
        self.set_raw(key, to_json(value));
    }

    pub fn set_raw(&mut self, key: &str, json: Bytes) {
        match self.fields.iter_mut().find(|(name, _)| name == key) {
            Some((_, value)) => *value = json,
            None => self.fields.push((Bytes::copy_from_slice(key.as_bytes()), json)),
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<Bytes> {
        let position = self.fields.iter().position(|(name, _)| name == key)?;
        Some(self.fields.remove(position).1).filter(|value| value != "null")
    }

    pub fn to_bytes(&self) -> Bytes {
        let size: usize = self.fields.iter().map(|(key, value)| key.len() + value.len() + 4).sum();
        let mut json = Vec::with_capacity(size + 2);
        json.push(b'{');
        for (position, (key, value)) in self.fields.iter().enumerate() {
            if position > 0 {
                json.push(b',');
            }
            if key.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_') {
                [&b"\""[..], key, b"\""].iter().for_each(|part| json.extend_from_slice(part));
            } else {
                // Writing a string to a vector cannot fail.
                let _ = serde_json::to_writer(&mut json, &String::from_utf8_lossy(key));
            }
            json.push(b':');
            json.extend_from_slice(value);
        }
        json.push(b'}');
        json.into()
    }
}

/// For the gateway's own values, all of which JSON can represent.
pub fn to_json(value: &(impl Serialize + ?Sized)) -> Bytes {
    serde_json::to_vec(value).map_or(Bytes::from_static(b"null"), Bytes::from)
}

/// Joins values that are JSON already.
pub fn json_array<'a>(items: impl IntoIterator<Item = &'a [u8]>) -> Bytes {
    let items: Vec<&[u8]> = items.into_iter().collect();
    let mut json = Vec::with_capacity(items.iter().map(|item| item.len() + 1).sum::<usize>() + 2);
    json.push(b'[');
    for (position, item) in items.iter().enumerate() {
        if position > 0 {
            json.push(b',');
        }
        json.extend_from_slice(item);
    }
    json.push(b']');
    json.into()
}

struct Fields<'a>(&'a Bytes);

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Fields<'de> {
    type Value = RawObject;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<RawObject, A::Error> {
        use serde::de::Error;
        let mut fields: Vec<(Bytes, Bytes)> = Vec::with_capacity(8);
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
            fields.push((key, self.0.slice_ref(value.get().as_bytes())));
        }
        Ok(RawObject { fields })
    }
}
