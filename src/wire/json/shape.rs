//! Makes sure that a backend cannot read a body otherwise than the gateway does.
//!
//! Parsers differ in which of two equal keys they take, and Go's takes `MODEL` or `meſſageſ` for the key that it
//! knows.

use super::{
    outline::{Outline, Outliner},
    string::{is_same, key_text},
    validate::{Flaw, Visitor, validate},
};

/// The keys of an object that the gateway reads or sets, all in lower case. A list has the shape of each of its items.
pub struct Shape {
    pub keys: &'static [&'static str],
    /// Further keys, with the shapes of their values.
    pub nested: &'static [(&'static str, &'static Shape)],
}

impl Shape {
    pub const ANY: Self = Self::flat(&[]);

    pub const fn flat(keys: &'static [&'static str]) -> Self {
        Self { keys, nested: &[] }
    }

    fn is_any(&self) -> bool {
        self.keys.is_empty() && self.nested.is_empty()
    }

    fn known(&self) -> impl Iterator<Item = (&'static str, &'static Self)> {
        self.nested.iter().copied().chain(self.keys.iter().map(|key| (*key, &Self::ANY)))
    }
}

/// An object or a list that has been opened.
struct Level {
    shape: &'static Shape,
    is_object: bool,
    /// One bit for each known key.
    seen: u128,
}

struct Checker {
    open: Vec<Level>,
    /// That of the value which follows the last key.
    next_shape: &'static Shape,
    ambiguous: Option<&'static str>,
    outliner: Option<Outliner>,
}

/// Validates a body in one pass. A large one gets an outline on the way.
pub fn check(json: &[u8], shape: &'static Shape) -> Result<Option<Outline>, Flaw> {
    let outliner = Outliner::for_body(json.len());
    let mut checker = Checker { open: Vec::with_capacity(8), next_shape: shape, ambiguous: None, outliner };
    validate(json, &mut checker)?;
    checker.ambiguous.map_or_else(|| Ok(checker.outliner.and_then(Outliner::finish)), |key| Err(Flaw::Ambiguous(key)))
}

impl Visitor for Checker {
    #[inline]
    fn open(&mut self, start: usize, is_object: bool) {
        let shape = self.open.last().filter(|outer| !outer.is_object).map_or(self.next_shape, |list| list.shape);
        self.open.push(Level { shape, is_object, seen: 0 });
        if let Some(outliner) = &mut self.outliner {
            outliner.open(start, is_object);
        }
    }

    #[inline]
    fn close(&mut self, end: usize) {
        self.open.pop();
        if let Some(outliner) = &mut self.outliner {
            outliner.close(end);
        }
    }

    #[inline(always)]
    fn key(&mut self, key: &[u8]) {
        self.next_shape = &Shape::ANY;
        match self.open.last_mut().filter(|level| !level.shape.is_any()).map(|level| level.enter(key)) {
            Some(Ok(shape)) => self.next_shape = shape,
            Some(Err(name)) => _ = self.ambiguous.get_or_insert(name),
            None => {}
        }
    }

    #[inline]
    fn string(&mut self, start: usize, end: usize) {
        if let Some(outliner) = &mut self.outliner {
            outliner.string(start, end);
        }
    }
}

impl Level {
    /// The shape of this key's value, or else the known key that it could be taken for.
    fn enter(&mut self, key: &[u8]) -> Result<&'static Shape, &'static str> {
        let key = key_text(key);
        match self.shape.known().enumerate().find(|(_, (name, _))| is_same(name, &key)) {
            Some((index, (name, _))) if self.seen & (1 << index) != 0 => Err(name),
            Some((index, (_, shape))) => {
                self.seen |= 1 << index;
                Ok(shape)
            }
            // Most keys have no other spelling, and need no comparing.
            None if key.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'_')) => Ok(&Shape::ANY),
            None => {
                let key = String::from_utf8_lossy(&key);
                self.shape.known().find(|(name, _)| reads_as(&key, name)).map_or(Ok(&Shape::ANY), |(name, _)| Err(name))
            }
        }
    }
}

/// Whether some parser would take `key` for `name`: under Unicode's case folding, or cut at a NUL as C strings are.
pub fn reads_as(key: &str, name: &str) -> bool {
    let folded = |letter: char| match letter {
        'ſ' => 's',
        'ı' | 'İ' => 'i',
        _ => letter.to_lowercase().next().unwrap_or(letter),
    };
    key.chars().take_while(|letter| *letter != '\0').map(folded).eq(name.chars().map(folded))
}
