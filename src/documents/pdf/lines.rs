//! A page's characters as lines, each with its place.

use std::cell::LazyCell;

use pdfrum::{CharBox, Page, PageObject, Point};
use pdfrum_text::CharType;
use unicode_normalization::UnicodeNormalization;
use unicode_script::{Script, UnicodeScript};

/// Stands for a hyphen at the end of a line, until it is known whether the word has one.
pub const BREAK: char = '\u{ad}';

pub struct TextRun {
    pub text: String,
    /// On its baseline.
    pub origin: Point,
    pub size: f64,
}

/// In reading order, and never empty.
pub type TextLine = Vec<TextRun>;

pub enum Legibility {
    Whole,
    Incomplete,
    Garbled,
}

pub fn of(chars: &[CharBox], page: &Page) -> (Vec<TextLine>, Legibility) {
    let drawn = || chars.iter().filter(|it| it.char_type != CharType::Generated && it.unicode != u32::from(' '));
    let total = drawn().count();
    let unknown = drawn().filter(|it| is_unknown(it)).count();
    // Such a character's code is often its ASCII, as in TeX's bitmap fonts. If so, most are small letters.
    let small_letters = drawn().filter(|it| is_unknown(it) && matches!(it.unicode, 0x61..=0x7A)).count();
    let are_codes_text = small_letters * 2 > unknown;
    let legibility = match unknown {
        _ if are_codes_text || unknown * 10 <= total => Legibility::Whole,
        _ if unknown * 2 > total => Legibility::Garbled,
        _ => Legibility::Incomplete,
    };
    let keeps_codes = are_codes_text || matches!(legibility, Legibility::Whole);
    let mut lines = vec![TextLine::new()];
    let objects = LazyCell::new(|| page.objects().objects);
    let is_letter = |it: &CharBox| matches!(it.char_type, CharType::Normal | CharType::Piece);
    for glyph in chars.chunk_by(|a, b| is_letter(a) && (a.code, a.origin) == (b.code, b.origin)) {
        let first = &glyph[0];
        let mut letters = glyph.iter().filter_map(|it| char::from_u32(it.unicode)).collect::<Vec<_>>();
        // Where a font spells a ligature out, its letters come turned round with the rest of their line.
        let is_from_right = letters.iter().any(|letter| matches!(letter.script(), Script::Arabic | Script::Hebrew));
        if letters.len() > 1 && is_from_right && is_spelled_backwards(&letters, first, &objects) {
            letters.reverse();
        }
        let text = match first.char_type {
            CharType::Hyphen => BREAK.into(),
            CharType::NotUnicode if !keeps_codes || first.unicode > 0xFF => String::new(),
            _ => letters.iter().copied().flat_map(plain).collect(),
        };
        let size = first.loose_char_box.height().abs().max(first.loose_char_box.width().abs());
        if let Some(line) = lines.last_mut().filter(|_| !text.is_empty()) {
            line.push(TextRun { text, origin: first.origin, size });
        }
        if first.char_type == CharType::Hyphen || letters.contains(&'\n') {
            lines.push(TextLine::new());
        }
    }
    lines.retain(|line| line.iter().any(|piece| !piece.text.trim().is_empty()));
    (lines, legibility)
}

fn is_spelled_backwards(letters: &[char], glyph: &CharBox, objects: &[PageObject]) -> bool {
    objects.iter().any(|object| match object {
        PageObject::Form(form) => is_spelled_backwards(letters, glyph, &form.object.objects),
        PageObject::Text(text) => text.object.font.as_ref().zip(glyph.code).is_some_and(|((font, _), code)| {
            font.unicode_from_charcode(code).into_iter().eq(letters.iter().rev().copied())
        }),
        _ => false,
    })
}

fn is_unknown(glyph: &CharBox) -> bool {
    glyph.char_type == CharType::NotUnicode || matches!(glyph.unicode, 0xE000..=0xF8FF | 0xFFFD)
}

/// As it would be typed, and so searched for.
fn plain(letter: char) -> Vec<char> {
    match letter {
        '\t' | '\u{a0}' => vec![' '],
        // Radicals that stand in for characters, ligatures, and the shapes of Arabic letters.
        '\u{2f00}'..='\u{2fdf}' | '\u{fb00}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}' => letter.nfkc().collect(),
        BREAK | '\u{e000}'..='\u{f8ff}' | '\u{fffd}'..='\u{ffff}' => Vec::new(),
        _ if letter.is_control() => Vec::new(),
        _ => vec![letter],
    }
}
