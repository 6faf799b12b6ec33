//! Reads PDFs and office files in a child process of this same program, under the system's limits.
//!
//! A small file can unpack to gigabytes, or nest until the stack overflows, and no library bounds all of that.

use std::{
    io::{self, Read, Write},
    path::PathBuf,
    process::{Command, Stdio},
};

use rlimit::Resource;
use tokio::io::AsyncWriteExt;

use super::{Kind, Parsed, attachment, office, pdf};

const MAX_MEMORY: u64 = 1 << 30;
const MAX_CPU_SECONDS: u64 = 300;
/// In the place of an extension.
const ATTACHMENT: &str = "attachment";

pub fn parse(bytes: &[u8], extension: &str) -> Result<Parsed, String> {
    let output =
        ask(bytes, extension).map_err(|error| format!("the process that reads it cannot be started ({error})"))?;
    let crashed = |_| "it is damaged, or needs more than 1 GiB of memory or 5 minutes. Split it, or save it anew";
    serde_json::from_slice(&output).map_err(crashed)?
}

/// All the text in a PDF or an archive, shown or not. `None` if it cannot be read. Dropping the future ends the child.
pub async fn read_attachment(bytes: &[u8]) -> io::Result<Option<Parsed>> {
    let mut child = tokio::process::Command::from(command(ATTACHMENT)?).kill_on_drop(true).spawn()?;
    if let Some(mut input) = child.stdin.take() {
        // If this fails, the child has ended, and its output says so.
        let _ = input.write_all(bytes).await;
    }
    let output = child.wait_with_output().await?.stdout;
    Ok(serde_json::from_slice::<Result<Parsed, String>>(&output).ok().and_then(Result::ok))
}

fn ask(bytes: &[u8], extension: &str) -> io::Result<Vec<u8>> {
    let mut child = command(extension)?.spawn()?;
    // If this fails, the child has ended, and its output says so.
    let _ = child.stdin.take().map(|mut input| input.write_all(bytes));
    Ok(child.wait_with_output()?.stdout)
}

fn command(extension: &str) -> io::Result<Command> {
    // On Linux this is still the running version after an upgrade has replaced the file.
    let program =
        Some(PathBuf::from("/proc/self/exe")).filter(|own| own.exists()).map_or_else(std::env::current_exe, Ok)?;
    let mut command = Command::new(program);
    // The allocator otherwise reserves a gigabyte at once, which counts against the limit.
    command.args(["read-document", extension]).env_clear().env("MIMALLOC_ARENA_RESERVE", "64MiB");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    Ok(command)
}

/// The child's side: a file on standard input, and what came of it as JSON on standard output.
pub fn read_for_parent(extension: &str) -> io::Result<()> {
    for (resource, limit) in [(Resource::DATA, MAX_MEMORY), (Resource::CPU, MAX_CPU_SECONDS), (Resource::CORE, 0)] {
        // It fails where a lower limit already holds.
        let _ = resource.set(limit, limit);
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let parsed = match Kind::of(extension) {
        _ if extension == ATTACHMENT => attachment::parse(bytes),
        Some(Kind::Pdf) => pdf::parse(bytes),
        _ => office::parse(&bytes, extension),
    };
    io::stdout().write_all(&serde_json::to_vec(&parsed)?)?;
    io::stdout().flush()
}
