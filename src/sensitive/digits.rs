//! Numbers as people write them: groups of digits, with a space or a mark between.

use std::ops::Range;

use super::labels::Labels;

/// More than a card number has.
const MAX_DIGITS: usize = 20;
const MAX_GROUPS: usize = 8;

#[derive(Clone, Copy, Default)]
pub struct Group {
    pub start: usize,
    pub end: usize,
}

impl Group {
    pub fn size(self) -> usize {
        self.end - self.start
    }
}

/// A group of digits, and some of those that follow it.
pub struct Number<'a> {
    pub text: &'a [u8],
    groups: [Group; MAX_GROUPS],
    count: usize,
    /// What joins it to a group before it, if anything does.
    pub joint_before: Option<&'a [u8]>,
    /// More groups follow than were read.
    pub runs_on: bool,
}

/// One for each group of digits that a number of interest could begin with.
pub fn numbers(text: &[u8]) -> impl Iterator<Item = Number<'_>> {
    let mut last = Group::default();
    std::iter::from_fn(move || {
        let joint_before = loop {
            let start = last.end + first_digit(&text[last.end..])?;
            let joint = Some(&text[last.end..start]).filter(|joint| last.end > 0 && is_joint(joint));
            last = group_at(text, start, usize::MAX);
            // Amid other groups, only an IP address begins with one this short.
            if joint.is_none() || last.size() > 2 || (joint != Some(b".") && text.get(last.end) == Some(&b'.')) {
                break joint;
            }
        };
        let mut number = Number { text, groups: [last; MAX_GROUPS], count: 1, joint_before, runs_on: false };
        let mut digits = last.size();
        while let Some(next) = group_after(text, number.groups[number.count - 1].end) {
            digits += next.size();
            number.runs_on = digits > MAX_DIGITS || number.count == MAX_GROUPS;
            if number.runs_on {
                break;
            }
            number.groups[number.count] = next;
            number.count += 1;
        }
        Some(number)
    })
}

fn first_digit(text: &[u8]) -> Option<usize> {
    if let Some(near) = text.iter().take(4).position(u8::is_ascii_digit) {
        return Some(near);
    }
    // Without an early exit, a block's test takes a few vector instructions.
    let is_clear = |block: &&[u8; 16]| !block.iter().fold(false, |found, byte| found | byte.is_ascii_digit());
    let skipped = text.as_chunks().0.iter().take_while(is_clear).count() * 16;
    text[skipped..].iter().position(u8::is_ascii_digit).map(|offset| skipped + offset)
}

fn group_at(text: &[u8], start: usize, most: usize) -> Group {
    Group { start, end: start + text[start..].iter().take(most).take_while(|byte| byte.is_ascii_digit()).count() }
}

fn group_after(text: &[u8], end: usize) -> Option<Group> {
    let start = end + text[end..].iter().take(4).position(u8::is_ascii_digit)?;
    is_joint(&text[end..start]).then(|| group_at(text, start, MAX_DIGITS + 1))
}

fn is_joint(bytes: &[u8]) -> bool {
    // A file in an older encoding is read with this in place of its no-break spaces and dashes.
    bytes == "\u{fffd}".as_bytes()
        || matches!(
            bytes,
            b" " | b"-" | b"." | b"/" | b"(" | b")" | b"  " | b" (" | b") " | b")-" | b"-(" | b" - " | b" / "
        )
}

impl Number<'_> {
    pub fn groups(&self) -> &[Group] {
        &self.groups[..self.count]
    }

    pub fn starts_with_groups_of(&self, sizes: &[usize]) -> bool {
        self.count >= sizes.len() && self.groups.iter().zip(sizes).all(|(group, size)| group.size() == *size)
    }

    /// The text of the first `count` groups, with what is between them.
    pub fn written(&self, count: usize) -> &[u8] {
        &self.text[self.span(count)]
    }

    pub fn span(&self, count: usize) -> Range<usize> {
        self.groups[0].start..self.groups[count - 1].end
    }

    pub fn digits(&self, count: usize) -> impl DoubleEndedIterator<Item = u8> + Clone {
        self.written(count).iter().filter(|byte| byte.is_ascii_digit()).map(|digit| digit - b'0')
    }

    pub fn size(&self, count: usize) -> usize {
        self.groups[..count].iter().map(|group| group.size()).sum()
    }

    /// What stands between a group and the next.
    pub fn joint(&self, group: usize) -> Option<&[u8]> {
        self.groups().get(group + 1).map(|next| &self.text[self.groups[group].end..next.start])
    }

    pub fn before(&self) -> &[u8] {
        &self.text[..self.groups[0].start]
    }

    pub fn after(&self, count: usize) -> &[u8] {
        &self.text[self.groups[count - 1].end..]
    }

    pub fn is_evenly_joined(&self, count: usize) -> bool {
        (1..count - 1).all(|group| self.joint(group) == self.joint(0))
    }

    /// Whether the first `count` groups are no part of a word, a fraction or a longer code.
    pub fn stands_alone(&self, count: usize) -> bool {
        let ties = |joint: Option<&[u8]>| matches!(joint, Some(b"." | b"-"));
        let is_letter = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_alphabetic);
        !ties(self.joint_before)
            && !ties(self.joint(count - 1))
            && !is_letter(self.before().last())
            && !is_letter(self.after(count).first())
    }

    pub fn is_labelled(&self, labels: &Labels) -> bool {
        labels.end(self.before())
    }
}
