//! `pointsman documents`.

use std::sync::Arc;

use serde::Serialize;

use pointsman_base::error::{Fault, counted};
use pointsman_config::{Knowledge, Location, did_you_mean};
use pointsman_context::telemetry::progress;
use pointsman_knowledge::files_of;
use pointsman_wire::estimate_tokens;

use super::output::{complain, one_line, print, print_json, section};

#[derive(clap::Args)]
pub struct Options {
    /// A name under `knowledge` [default: all]
    name: Option<String>,
    /// One of its files, as the list names it
    file: Option<String>,
    /// Print the list as JSON
    #[arg(long, conflicts_with = "file")]
    json: bool,
}

#[derive(Serialize)]
struct Listed {
    knowledge: Arc<str>,
    source: Arc<str>,
    /// `read`, `partial` or `skipped`.
    state: &'static str,
    tokens: usize,
    reason: Option<String>,
}

pub fn run(location: &Location, options: Options) -> Result<(), Fault> {
    let all = location.load().0?.knowledge;
    let chosen: Vec<_> = all.iter().filter(|it| options.name.as_ref().is_none_or(|name| *it.name == *name)).collect();
    match (&chosen[..], &options.name, &options.file) {
        ([], Some(name), _) => Err(Fault(format!(
            "no knowledge base is named `{name}`. {}",
            did_you_mean(name, all.iter().map(|it| &*it.name))
        ))),
        ([], None, _) => Err(Fault(format!("{} has no `knowledge`", location.path.display()))),
        ([knowledge], _, Some(file)) => show(knowledge, file),
        _ if options.json => print_json(&chosen.iter().flat_map(|knowledge| list(knowledge)).collect::<Vec<_>>()),
        _ => chosen.iter().try_for_each(|knowledge| print(&describe(&knowledge.name, &list(knowledge)))),
    }
}

fn show(knowledge: &Knowledge, wanted: &str) -> Result<(), Fault> {
    let mut files: Vec<_> = files_of(knowledge).collect();
    // Its path will do too, as a shell completes it.
    let matching = (0..files.len()).filter(|at| std::path::Path::new(wanted).ends_with(&*files[*at].0));
    let Some(at) = matching.max_by_key(|at| files[*at].0.len()) else {
        let hint = one_line(&did_you_mean(wanted, files.iter().map(|(source, _)| &**source)), 2000);
        return Err(Fault(format!("`{}` has no file `{wanted}`. {hint}", knowledge.name)));
    };
    let parsed =
        files.swap_remove(at).1().map_err(|reason| Fault(format!("it is skipped: {}", one_line(&reason, 500))))?;
    for loss in &parsed.losses {
        complain(&format!("warning: it is only partly read: {}", one_line(loss, 500)));
    }
    print(&parsed.text.replace(|letter: char| letter.is_control() && !matches!(letter, '\n' | '\t'), " "))
}

fn list(knowledge: &Knowledge) -> Vec<Listed> {
    let files: Vec<_> = files_of(knowledge).collect();
    let bar = progress("reading", files.len());
    let each = bar.wrap_iter(files.into_iter()).map(|(source, read)| {
        let (state, tokens, reason) = match read() {
            Ok(parsed) if parsed.losses.is_empty() => ("read", estimate_tokens(&parsed.text), None),
            Ok(parsed) => ("partial", estimate_tokens(&parsed.text), Some(parsed.losses.join("; "))),
            Err(reason) => ("skipped", 0, Some(reason)),
        };
        Listed { knowledge: knowledge.name.clone(), source, state, tokens, reason }
    });
    let listed = each.collect();
    bar.finish_and_clear();
    listed
}

fn describe(name: &str, files: &[Listed]) -> String {
    let [partial, skipped] =
        ["partial", "skipped"].map(|state| files.iter().filter(|file| file.state == state).count());
    let documents = counted(files.len() - skipped, "document");
    let tokens = files.iter().map(|file| file.tokens).sum::<usize>();
    let heading =
        format!("`{name}` holds {documents} of about {tokens} tokens. Partly read: {partial}. Skipped: {skipped}.");
    let rows = files.iter().map(|Listed { source, state, tokens, reason, .. }| {
        let size = if *state == "skipped" { "-".into() } else { counted(*tokens, "token") };
        vec![
            one_line(source, 200),
            size,
            reason.as_ref().map(|it| format!("{state}: {}", one_line(it, 500))).unwrap_or_default(),
        ]
    });
    if files.is_empty() { format!("`{name}` has no `paths`.") } else { section(&heading, rows).trim_start().into() }
}
