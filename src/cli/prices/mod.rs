//! `pointsman prices`.

mod changes;
mod files;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use pointsman_base::error::{Fault, counted};
use pointsman_config::{Backend, Config, Location, PriceList, Sources};

use super::output::{print, section};
use changes::Change;

/// Beside the config.
const USUAL_FILE: &str = "prices.json";

#[derive(clap::Args)]
pub struct Options {
    /// A file or URL in the format of models.dev or of LiteLLM
    #[arg(default_value = "https://models.dev/api.json")]
    list: String,
    /// Add to the config what its backends lack, and save the list for its wildcards
    #[arg(long)]
    write: bool,
    /// Also replace the prices that differ from the list's, and the saved list. Each change is shown
    #[arg(long)]
    update: bool,
}

pub async fn run(location: &Location, options: Options) -> Result<(), Fault> {
    let config = location.load_to_price()?;
    // A query may hold a key.
    let name = options.list.split('?').next().unwrap_or_default();
    let text = match ["http://", "https://"].iter().any(|scheme| options.list.starts_with(scheme)) {
        true => files::download(&options.list).await.map_err(|cause| Fault(format!("cannot fetch {name}: {cause}")))?,
        false => Sources::default().read(Path::new(&options.list))?,
    };
    let at_line = |(line, message)| Fault(format!("{name}:{line}: {message}"));
    let list = PriceList::parse(&text).map_err(at_line)?;
    let mut changes = Vec::new();
    for backend in &config.backends {
        let found = backend.model().map_or(Ok(Err("it names no `model`".into())), |model| list.find(backend, model));
        let change = match found.map_err(at_line)? {
            Ok(listed) => Change::of(backend, listed, config.price_file.is_some(), options.update),
            Err(_) if takes_any_model(backend, &config) => {
                Change::noting("is priced by the model that is asked for".into())
            }
            Err(_) if backend.price.is_some() => Change::noting("keeps its own price".into()),
            Err(why) => Change::noting(format!("unpriced: {why}")),
        };
        changes.push((&*backend.name, change));
    }
    let rows = changes.iter().flat_map(|(name, change)| change.lines().map(|line| vec![name.to_string(), line]));
    print(section(&format!("From {name}, in US dollars, with tokens by the million:"), rows).trim_start())?;
    let mut kept = 0;
    if !options.update {
        kept = changes.iter_mut().filter_map(|(_, change)| change.new_price.take()).count();
    }
    changes.retain(|(_, change)| change.new_price.is_some() || !change.additions.is_empty());
    let saving = file_for_list(&config, &location.path, (&text, &list), options.update)?;
    if options.write {
        write(&config, &location.path, &changes, saving.as_deref().map(|file| (file, &*text)))?;
    }
    print(&outcome(&config, &location.path, &changes, saving.as_deref(), &options))?;
    match kept {
        0 => Ok(()),
        _ => print(&format!("`--update` would replace {}.", counted(kept, "differing price"))),
    }
}

fn takes_any_model(backend: &Backend, config: &Config) -> bool {
    let is_meant_to = config.price_file.is_some() || config.models.iter().next().is_some();
    is_meant_to && backend.model().is_none() && !backend.is_self_hosted()
}

/// Where the list is to be saved, if anywhere. It shows what that would change in a list that is there already.
fn file_for_list(
    config: &Config,
    main: &Path,
    (text, list): (&str, &PriceList),
    updates: bool,
) -> Result<Option<PathBuf>, Fault> {
    let is_needed = config.backends.iter().any(|backend| takes_any_model(backend, config));
    let Some(file) = config.price_file.clone().or(is_needed.then(|| main.with_file_name(USUAL_FILE))) else {
        return Ok(None);
    };
    if !file.exists() {
        return Ok(Some(file));
    }
    let saved = Sources::default().read(&file)?;
    if config.price_file.is_none() && saved != text {
        return Err(Fault(format!("{} holds something else. Add `price_list: FILE` to the config", file.display())));
    }
    if let Some(saved) = PriceList::parse(&saved).ok().filter(|_| updates) {
        let rows = changes::between_lists(config, &saved, list);
        if !rows.is_empty() {
            print(section(&format!("In {}:", file.display()), rows).trim_end())?;
        }
    }
    Ok(((updates && saved != text) || config.price_file.is_none()).then_some(file))
}

fn file_of<'a>(backend: &str, config: &'a Config, main: &'a Path) -> &'a Path {
    config.backend_files.get(backend).map_or(main, PathBuf::as_path)
}

/// Nothing is written unless every change can be made.
fn write(config: &Config, main: &Path, changes: &[(&str, Change)], list: Option<(&Path, &str)>) -> Result<(), Fault> {
    let names_list = list.is_some() && config.price_file.is_none();
    let mut by_file = BTreeMap::<&Path, Vec<_>>::from_iter(names_list.then_some((main, Vec::new())));
    for change in changes {
        by_file.entry(file_of(change.0, config, main)).or_default().push(change);
    }
    let mut texts = Vec::new();
    for (file, own) in by_file {
        let edit = |text: String| {
            let text = own.iter().try_fold(text, |text, (backend, change)| change.made_in(text, backend))?;
            if names_list && file == main { naming_list(&text) } else { Ok(text) }
        };
        texts.push((file, files::edited(file, edit)?));
    }
    let texts = texts.iter().map(|(file, text)| (*file, text.as_str()));
    list.into_iter().chain(texts).try_for_each(|(file, text)| files::replace(file, text, main))
}

fn naming_list(text: &str) -> Result<String, String> {
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let gap = if text.ends_with('\n') { "" } else { line_end };
    let named = format!("{text}{gap}price_list: {USUAL_FILE}{line_end}");
    let is_named =
        serde_yaml::from_str::<serde_yaml::Value>(&named).is_ok_and(|config| config["price_list"] == USUAL_FILE);
    is_named.then_some(named).ok_or_else(|| format!("add `price_list: {USUAL_FILE}` to it by hand"))
}

fn outcome(
    config: &Config,
    main: &Path,
    changes: &[(&str, Change)],
    saving: Option<&Path>,
    options: &Options,
) -> String {
    let mut files: Vec<_> = changes.iter().map(|(name, _)| file_of(name, config, main).display().to_string()).collect();
    files.sort();
    files.dedup();
    let (does, done) = if options.update { ("changes", "Changed") } else { ("fills in", "Filled in") };
    let backends = format!("{} of {}", counted(changes.len(), "backend"), files.join(" and "));
    let mut lines = Vec::new();
    if !changes.is_empty() {
        lines.push(if options.write { format!("{done} {backends}.") } else { format!("`--write` {does} {backends}.") });
    }
    if let Some(file) = saving {
        let verb = if options.write { "Saved" } else { "`--write` saves" };
        lines.push(format!("{verb} the list as {}, the config's `price_list`.", file.display()));
    }
    if lines.is_empty() {
        lines.push(format!("There is nothing to add to {}.", main.display()));
    }
    format!("\n{}", lines.join("\n"))
}
