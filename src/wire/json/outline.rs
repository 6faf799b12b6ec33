//! Where a large body's long values end. It is noted while the body is validated, so that no text is scanned twice.

use std::sync::Arc;

use super::validate::Visitor;

/// A shorter value is scanned again as quickly as it is looked up.
const MIN_VALUE_BYTES: usize = 48;
const MIN_BODY_BYTES: usize = 4 << 10;
/// With this, the outline of the most deeply nested body is still much smaller than the body.
const MIN_BYTES_A_SPAN: usize = 32;

/// A long string, list or object. The spans of those within it follow it directly.
#[derive(Clone, Copy)]
pub struct LongValue {
    start: u32,
    end: u32,
    /// The index of the first span that is not within it.
    next: u32,
}

/// That of one list or object.
#[derive(Clone)]
pub struct Outline {
    spans: Arc<Vec<LongValue>>,
    own: u32,
}

impl Outline {
    pub fn cursor(&self) -> Cursor {
        Cursor { next: self.own + 1, base: self.spans[self.own as usize].start }
    }

    /// If a long value begins at `start` of the outlined one: where it ends, and its span if it has long parts itself.
    /// Values must be asked for in their order.
    #[inline]
    pub fn skip(&self, cursor: &mut Cursor, start: usize) -> Option<(usize, Option<u32>)> {
        let own = cursor.next;
        let span = self.spans.get(own as usize).filter(|span| span.start as usize == cursor.base as usize + start)?;
        cursor.next = span.next;
        Some(((span.end - cursor.base) as usize, (span.next > own + 1).then_some(own)))
    }

    pub fn within(&self, span: u32) -> Self {
        Self { spans: self.spans.clone(), own: span }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Cursor {
    next: u32,
    base: u32,
}

pub struct Outliner {
    spans: Vec<LongValue>,
    room: usize,
    /// The span of each open list or object, if there was room for one.
    open: Vec<Option<usize>>,
}

impl Outliner {
    /// `None` for a body that needs no outline.
    pub fn for_body(bytes: usize) -> Option<Self> {
        let room = bytes / MIN_BYTES_A_SPAN;
        let is_worth_it = (MIN_BODY_BYTES..u32::MAX as usize).contains(&bytes);
        is_worth_it.then(|| Self { spans: Vec::with_capacity(room.min(1024)), room, open: Vec::with_capacity(16) })
    }

    pub fn finish(self) -> Option<Outline> {
        (self.spans.len() > 1).then(|| Outline { spans: self.spans.into(), own: 0 })
    }

    fn add(&mut self, start: usize, end: usize) -> Option<usize> {
        let index = Some(self.spans.len()).filter(|index| *index < self.room)?;
        self.spans.push(LongValue { start: start as u32, end: end as u32, next: index as u32 + 1 });
        Some(index)
    }
}

impl Visitor for Outliner {
    fn open(&mut self, start: usize, _: bool) {
        let index = self.add(start, start);
        self.open.push(index);
    }

    fn close(&mut self, end: usize) {
        let Some(Some(index)) = self.open.pop() else { return };
        let next = self.spans.len() as u32;
        let span = &mut self.spans[index];
        span.end = end as u32;
        span.next = next;
        if end - (span.start as usize) < MIN_VALUE_BYTES {
            self.spans.truncate(index);
        }
    }

    fn string(&mut self, start: usize, end: usize) {
        if end - start >= MIN_VALUE_BYTES {
            self.add(start, end);
        }
    }
}
