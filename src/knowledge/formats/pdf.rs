//! A PDF's text. It has no headings to go by, so each page is a section.
//!
//! A small PDF can unpack to gigabytes, or draw itself inside itself until the stack overflows, and the library bounds
//! neither. So it runs in a child process of this same program, under the system's limits.

use std::{
    fmt::Display,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use rlimit::Resource;
use serde::{Deserialize, Serialize};

use super::Parsed;

const MAX_MEMORY: u64 = 1 << 30;
const MAX_CPU_SECONDS: u64 = 300;

#[derive(Serialize, Deserialize)]
struct Page {
    number: u32,
    text: String,
    has_images: bool,
}

type Pages = Result<Vec<Page>, String>;

pub fn parse(bytes: &[u8], path: &Path) -> Result<Parsed, String> {
    let output =
        ask_child(bytes).map_err(|error| format!("the process that reads PDFs cannot be started ({error})"))?;
    let pages = serde_json::from_slice::<Pages>(&output).map_err(
        |_| "it is damaged, or needs more than 1 GiB of memory or 5 minutes. Split it, or print it to a new PDF",
    )??;
    let (mut parsed, mut scanned) = (Parsed::default(), Vec::new());
    for Page { number, text, has_images } in pages {
        if text.contains(char::is_alphanumeric) {
            parsed.push(&format!("Page {number}"), Some(2));
            parsed.push(&text.replace('\0', "").replace('ﬁ', "fi").replace('ﬂ', "fl").replace('ﬀ', "ff"), None);
        } else if has_images {
            scanned.push(number);
        }
    }
    if parsed.text.is_empty() {
        return Err("it holds no text, and may be a scan. Run it through OCR".into());
    }
    if let Some(first) = scanned.first() {
        let (file, pages) = (path.to_string_lossy(), scanned.len());
        tracing::warn!(
            file = &*file,
            pages,
            first,
            "some pages of a PDF hold only images, and are left out. Run it through OCR"
        );
    }
    Ok(parsed)
}

fn ask_child(bytes: &[u8]) -> io::Result<Vec<u8>> {
    // On Linux this is still the running version after an upgrade has replaced the file.
    let program =
        Some(PathBuf::from("/proc/self/exe")).filter(|own| own.exists()).map_or_else(std::env::current_exe, Ok)?;
    let mut command = Command::new(program);
    // The allocator otherwise reserves a gigabyte at once, which counts against the limit.
    command.arg("read-pdf").env_clear().env("MIMALLOC_ARENA_RESERVE", "64MiB");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    // If this fails, the child has ended, and its output says so.
    let _ = child.stdin.take().map(|mut input| input.write_all(bytes));
    Ok(child.wait_with_output()?.stdout)
}

/// The child's side: a PDF on standard input, and its pages as JSON on standard output.
pub fn read_pdf_for_parent() -> io::Result<()> {
    for (resource, limit) in [(Resource::DATA, MAX_MEMORY), (Resource::CPU, MAX_CPU_SECONDS), (Resource::CORE, 0)] {
        // It fails where a lower limit already holds.
        let _ = resource.set(limit, limit);
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    io::stdout().write_all(&serde_json::to_vec(&pages(&bytes))?)?;
    io::stdout().flush()
}

fn pages(bytes: &[u8]) -> Pages {
    let unreadable = |error: &dyn Display| format!("it is damaged or locked, and cannot be read as a PDF ({error})");
    let mut document = pdf_extract::Document::load_mem(bytes).map_err(|error| unreadable(&error))?;
    if document.is_encrypted() {
        document.decrypt("").map_err(|error| unreadable(&error))?;
    }
    // Page by page, because the library's own loop stops at a bad page without saying so.
    let each = document.get_pages().into_iter().map(|(number, id)| {
        let mut text = String::new();
        let mut output = pdf_extract::PlainTextOutput::new(&mut text);
        pdf_extract::output_doc_page(&document, &mut output, number).map_err(|error| unreadable(&error))?;
        let has_images = text.trim().is_empty() && document.get_page_images(id).is_ok_and(|images| !images.is_empty());
        Ok(Page { number, text, has_images })
    });
    each.collect()
}
