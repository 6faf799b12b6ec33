//! Gives back the memory that only a start or a reload needed.

/// Most of the program is LanceDB's, and runs only while the store is opened or tidied. The system maps a page again
/// from its cache when the page is next used.
pub fn shrink() {
    mimalloc::collect(true);
    #[cfg(target_os = "linux")]
    for (start, end) in unwritten_parts_of_program().unwrap_or_default() {
        // SAFETY: the range is a read-only mapping of the program's file, and no page of it has been written to. So
        // every byte reads the same afterwards.
        #[allow(unsafe_code)]
        unsafe {
            libc::madvise(start as *mut libc::c_void, end - start, libc::MADV_DONTNEED)
        };
    }
}

#[cfg(target_os = "linux")]
fn unwritten_parts_of_program() -> Option<Vec<(usize, usize)>> {
    use procfs::process::{MMPermissions, MMapPath, Process};
    let program = MMapPath::Path(std::env::current_exe().ok()?);
    let parts = Process::myself().ok()?.smaps().ok()?.into_iter().filter(|part| {
        // Relocated tables are read-only too, but their pages are this process's own.
        let is_unwritten = ["Anonymous", "Swap"].iter().all(|size| part.extension.map.get(*size) == Some(&0));
        part.pathname == program && !part.perms.contains(MMPermissions::WRITE) && is_unwritten
    });
    Some(parts.map(|part| (part.address.0 as usize, part.address.1 as usize)).collect())
}
