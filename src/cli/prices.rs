//! `pointsman prices`.

use std::{collections::BTreeMap, io::Write, path::Path, time::Duration};

use pointsman_base::{
    error::{Fault, counted, root_cause},
    files::decode_text,
};
use pointsman_config::{Backend, Listed, Location, Price, PriceList, Rates, Sources, with_backend_keys};

use super::output::{print, section};

const MAX_DOWNLOAD_BYTES: usize = 64 << 20;

#[derive(clap::Args)]
pub struct Options {
    /// A file or URL in the format of models.dev or of LiteLLM
    #[arg(default_value = "https://models.dev/api.json")]
    list: String,
    /// Add to the config what its backends lack. Nothing that is set is changed
    #[arg(long)]
    write: bool,
}

type Entries = Vec<(&'static str, String)>;

pub async fn run(location: &Location, options: Options) -> Result<(), Fault> {
    let config = location.load_to_price()?;
    // A query may hold a key.
    let name = options.list.split('?').next().unwrap_or_default();
    let text = match ["http://", "https://"].iter().any(|scheme| options.list.starts_with(scheme)) {
        true => download(&options.list).await.map_err(|cause| Fault(format!("cannot fetch {name}: {cause}")))?,
        false => Sources::default().read(Path::new(&options.list))?,
    };
    let at_line = |(line, message)| Fault(format!("{name}:{line}: {message}"));
    let list = PriceList::parse(&text).map_err(at_line)?;
    let mut rows = Vec::new();
    let mut additions = Vec::new();
    for backend in &config.backends {
        let (lacking, notes) = match list.find(backend).map_err(at_line)? {
            Ok(listed) => compared(backend, listed),
            Err(_) if backend.price.is_some() => (Vec::new(), vec!["keeps its own price".into()]),
            Err(why) => (Vec::new(), vec![format!("unpriced: {why}")]),
        };
        let lines = lacking.iter().map(|(key, value)| format!("{key}: {value}")).chain(notes);
        rows.extend(lines.map(|line| vec![backend.name.to_string(), line]));
        additions.extend((!lacking.is_empty()).then_some((&*backend.name, lacking)));
    }
    print(section(&format!("From {name}, in US dollars for a million tokens:"), rows).trim_start())?;
    let mut by_file = BTreeMap::<&Path, Vec<_>>::new();
    for addition in &additions {
        let file = config.backend_files.get(addition.0).unwrap_or(&location.path);
        by_file.entry(file).or_default().push(addition.clone());
    }
    let names: Vec<_> = by_file.keys().map(|file| file.display().to_string()).collect();
    let path = if names.is_empty() { location.path.display().to_string() } else { names.join(" and ") };
    let backends = counted(additions.len(), "backend");
    match (additions.is_empty(), options.write) {
        (true, _) => print(&format!("\nThere is nothing to add to {path}.")),
        (false, false) => print(&format!("\n`--write` fills in {backends} of {path}.")),
        (false, true) => {
            by_file.iter().try_for_each(|(file, own)| amend(file, own))?;
            print(&format!("\nFilled in {backends} of {path}."))
        }
    }
}

/// What the backend lacks, and notes on what it has.
fn compared(backend: &Backend, listed: Listed) -> (Entries, Vec<String>) {
    let mut lacking = Vec::new();
    let mut notes = Vec::new();
    match (&backend.price, &listed.price) {
        (None, Some(price)) => lacking.push(("price", written(price))),
        (None, None) => notes.push("unpriced: the list has the model, but no price for its tokens".into()),
        (Some(own), Some(price)) if own != price => {
            notes.push(format!("keeps its own price, where the list has {}", written(price)))
        }
        (Some(_), Some(_)) => notes.push("has the list's price".into()),
        (Some(_), None) => notes.push("keeps its own price".into()),
    }
    let window =
        listed.context_window.filter(|_| backend.context_window.is_none() && !backend.dialect.protocols.is_empty());
    lacking.extend(window.map(|tokens| ("context_window", tokens.to_string())));
    (lacking, notes)
}

fn written(price: &Price) -> String {
    let pairs =
        |rates: &Rates| rates.named().map(|(key, amount)| format!("{key}: {amount}")).collect::<Vec<_>>().join(", ");
    let tiers: Vec<String> =
        price.tiers.iter().map(|tier| format!("{{tokens: {}, {}}}", tier.tokens, pairs(&tier.rates))).collect();
    let above = match &tiers[..] {
        [] => String::new(),
        [only] => format!(", above: {only}"),
        several => format!(", above: [{}]", several.join(", ")),
    };
    format!("{{{}{above}}}", pairs(&price.rates))
}

async fn download(url: &str) -> Result<String, String> {
    let failed = |error: reqwest::Error| root_cause(&error.without_url());
    let client = reqwest::Client::builder().connect_timeout(Duration::from_secs(15)).timeout(Duration::from_secs(120));
    let response = client.build().map_err(failed)?.get(url).send().await.map_err(failed)?;
    let mut response = response.error_for_status().map_err(failed)?;
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > MAX_DOWNLOAD_BYTES {
            return Err(format!("it is larger than the limit of {} MiB", MAX_DOWNLOAD_BYTES >> 20));
        }
    }
    decode_text(&bytes).map_err(|line| format!("line {line} is not UTF-8 text"))
}

/// All or nothing, and by a rename, so that a running gateway never reads half of it.
fn amend(path: &Path, additions: &[(&str, Entries)]) -> Result<(), Fault> {
    let unchanged = |cause: &dyn std::fmt::Display| Fault(format!("{} was left as it is: {cause}", path.display()));
    let saved = std::fs::read_to_string(path).map_err(|error| unchanged(&error))?;
    let (mark, text) = saved.split_at(if saved.starts_with('\u{feff}') { 3 } else { 0 });
    let text = additions.iter().try_fold(text.to_string(), |text, (backend, entries)| {
        let by_hand = || unchanged(&format!("`{backend}` is not written out plainly there, so add its lines by hand"));
        with_backend_keys(&text, backend, entries).ok_or_else(by_hand)
    })?;
    let replace = || -> std::io::Result<()> {
        let path = path.canonicalize()?;
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        file.as_file().set_permissions(path.metadata()?.permissions())?;
        write!(file, "{mark}{text}").and_then(|()| file.as_file().sync_all())?;
        Ok(file.persist(path).map(drop)?)
    };
    replace().map_err(|error| unchanged(&error))
}
