//! A PDF's text. It has no headings to go by, so each page is a section.

mod fields;
mod lines;
mod paragraphs;

use pdfrum::{DiagKind, Document, Page, PageObject};

use super::Parsed;
use lines::Legibility;

/// A page with less text than this, over a picture that fills it, is a scan with a stamp or a number.
const STAMP_CHARS: usize = 80;
const MAX_LISTED_PAGES: usize = 10;

pub fn parse(bytes: Vec<u8>) -> Result<Parsed, String> {
    let has_end = memchr::memmem::find(&bytes[bytes.len().saturating_sub(2048)..], b"%%EOF").is_some();
    let document = Document::from_bytes(bytes).map_err(|error| match error {
        pdfrum::Error::WrongPassword => "it has a password. Save it anew, with none".into(),
        other => format!("it is damaged, and cannot be read as a PDF ({other})"),
    })?;
    let mut session = document.render_session();
    let mut texts = Vec::new();
    let [mut broken, mut scanned, mut garbled, mut incomplete] = [const { Vec::new() }; 4];
    for number in 1..=document.page_count() {
        let Ok(page) = document.page(number - 1) else {
            broken.push(number);
            continue;
        };
        let (mut lines, legibility) = lines::of(&page.text_on(&mut session).chars, &page);
        fields::fill_in(&mut lines, &page, &document);
        let text = paragraphs::joined(&lines);
        match legibility {
            Legibility::Garbled => garbled.push(number),
            Legibility::Incomplete => incomplete.push(number),
            Legibility::Whole if text.len() < STAMP_CHARS && is_scan(&page, &document, text.is_empty()) => {
                scanned.push(number)
            }
            Legibility::Whole => {}
        }
        texts.push((number, text));
    }
    let mut parsed = Parsed::default();
    let hyphens = paragraphs::Hyphens::of(texts.iter().map(|(_, text)| &**text));
    for (number, text) in texts.iter().filter(|(_, text)| text.contains(char::is_alphanumeric)) {
        parsed.push(&format!("Page {number}"), Some(2));
        parsed.push(&hyphens.resolved(text), None);
    }
    let losses = [
        (scanned, "may be scanned, with no text to read. Run it through OCR"),
        (garbled, "cannot be read, because the fonts do not say which letters they draw. Run it through OCR"),
        (incomplete, "may lack some letters, because a font does not say which they are"),
        (broken, "cannot be opened"),
    ];
    let losses = losses.iter().filter(|(pages, _)| !pages.is_empty());
    parsed.losses.extend(losses.map(|(pages, loss)| format!("{} {loss}", listed(pages))));
    if (!has_end && document.xref_was_rebuilt()) || document.all_diagnostics().contains(&DiagKind::UndecodableStream) {
        parsed.losses.push("it is damaged or cut short, so some text may be missing".into());
    }
    Ok(parsed)
}

fn is_scan(page: &Page, document: &Document, has_no_text: bool) -> bool {
    let faults = || document.all_diagnostics().recorded();
    let before = faults();
    let objects = page.objects().objects;
    let fills_page = |object: &PageObject| matches!(object, PageObject::Image(it) if it.object.matrix.determinant().abs() * 2.0 > page.width() * page.height());
    // A picture that cannot be decoded leaves only a fault behind.
    if has_no_text { !objects.is_empty() || faults() > before } else { objects.iter().any(fills_page) }
}

fn listed(pages: &[u32]) -> String {
    let shown: Vec<String> = pages.iter().take(MAX_LISTED_PAGES).map(u32::to_string).collect();
    match pages.len() {
        1 => format!("page {}", shown[0]),
        count if count > MAX_LISTED_PAGES => {
            format!("pages {} and {} more", shown.join(", "), count - MAX_LISTED_PAGES)
        }
        _ => format!("pages {}", shown.join(", ")),
    }
}
