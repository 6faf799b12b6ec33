//! Takes the place of `pdf-inspector`, so that a second PDF reader and its dozen dependencies are not built.
//!
//! anydoc, which reads office files, depends on it with no feature to switch it off. Pointsman reads PDFs with pdfrum,
//! and never gives anydoc one. These are the names that anydoc needs in order to compile.

pub enum PdfError {
    Encrypted,
    Io(std::io::Error),
    NotAPdf(String),
    InvalidStructure,
    Parse(String),
}

pub struct Inspection {
    pub pdf_type: (),
    pub page_count: u32,
    pub pages_needing_ocr: Vec<u32>,
    pub has_encoding_issues: bool,
    pub markdown: Option<String>,
}

pub fn process_pdf_mem(_pdf: &[u8]) -> Result<Inspection, PdfError> {
    Err(PdfError::Parse("this build of anydoc reads no PDF".into()))
}

pub fn extract_pages_markdown_mem(pdf: &[u8], _pages: Option<&[u32]>) -> Result<Inspection, PdfError> {
    process_pdf_mem(pdf)
}
