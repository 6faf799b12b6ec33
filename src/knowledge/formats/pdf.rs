//! A PDF's text. It has no headings to go by, so each page is a section.

use super::Parsed;

pub fn parse(bytes: &[u8]) -> Result<Parsed, String> {
    let unreadable =
        |error: &dyn std::fmt::Display| format!("it is damaged or locked, and cannot be read as a PDF ({error})");
    let mut document = pdf_extract::Document::load_mem(bytes).map_err(|error| unreadable(&error))?;
    if document.is_encrypted() {
        document.decrypt("").map_err(|error| unreadable(&error))?;
    }
    let mut parsed = Parsed::default();
    // Page by page, because the library's own loop stops at a bad page without saying so.
    for number in document.get_pages().into_keys() {
        let mut text = String::new();
        let mut output = pdf_extract::PlainTextOutput::new(&mut text);
        pdf_extract::output_doc_page(&document, &mut output, number).map_err(|error| unreadable(&error))?;
        if text.contains(char::is_alphanumeric) {
            parsed.push(&format!("Page {number}"), Some(2));
            parsed.push(&text.replace('\0', "").replace('ﬁ', "fi").replace('ﬂ', "fl").replace('ﬀ', "ff"), None);
        }
    }
    if parsed.text.is_empty() {
        Err("it holds no text, and may be a scan. Run it through OCR".into())
    } else {
        Ok(parsed)
    }
}
