//! Downloads from Hugging Face into the cache that its own tools use.
//!
//! The `hf-hub` crate needs headers on ranged requests that caching mirrors leave out.

use std::{io::Write, path::PathBuf, time::Duration};

use indicatif::{ProgressBar, ProgressStyle};
use reqwest::{Client, Method, Response, redirect::Policy};

use pointsman_base::error::{Fault, root_cause};
use pointsman_config::DEFAULT_ENCODER;

/// Models whose commit is fixed, so that a later upload changes no decision and spoils no shipped vector.
const PINNED: [(&str, &str); 1] = [(DEFAULT_ENCODER, "751bff37182d3f1213fa05d7196b954e230abad9")];

pub struct HubModel {
    name: String,
    /// The model's folder in the cache.
    home: PathBuf,
}

pub struct Revision<'a> {
    model: &'a HubModel,
    commit: String,
    pub folder: PathBuf,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl HubModel {
    pub fn new(name: &str) -> Result<Self, Fault> {
        let path = |name| variable(name).map(PathBuf::from);
        let user_cache = || path("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let hub_home = || path("HF_HOME").or_else(|| Some(user_cache()?.join("huggingface")));
        let cache = path("HF_HUB_CACHE").or_else(|| Some(hub_home()?.join("hub")));
        let cache = cache.ok_or_else(|| Fault::new("there is no home folder to keep the encoder in. Set HF_HOME"))?;
        Ok(Self { name: name.into(), home: cache.join(format!("models--{}", name.replace('/', "--"))) })
    }

    pub fn pinned(&self) -> Option<&'static str> {
        PINNED.iter().find(|(name, _)| *name == self.name).map(|(_, commit)| *commit)
    }

    /// The folder of the pinned commit, or else of the one that the cache takes for the main branch.
    pub fn cached(&self) -> Option<PathBuf> {
        let of_main = || std::fs::read_to_string(self.home.join("refs/main")).ok();
        Some(self.revision(self.pinned().map(String::from).or_else(of_main)?.trim()).folder)
    }

    fn revision(&self, commit: &str) -> Revision<'_> {
        Revision { model: self, commit: commit.into(), folder: self.home.join("snapshots").join(commit) }
    }

    /// The pinned revision, or else the main branch's if it has `file`.
    pub async fn wanted(&self, file: &str) -> Result<Option<Revision<'_>>, String> {
        let name = &self.name;
        let folder = self.home.display();
        let revision = self.pinned().unwrap_or("main");
        tracing::warn!(revision, "downloading the encoder {name} to {folder}. This happens once");
        if let Some(commit) = self.pinned() {
            return Ok(Some(self.revision(commit)));
        }
        // The hub names the commit, and the file server that it redirects to does not.
        let within_hub = Policy::custom(|next| {
            let stays =
                next.previous().len() < 5 && next.previous().iter().all(|url| url.origin() == next.url().origin());
            if stays { next.follow() } else { next.stop() }
        });
        let Some(response) = self.request(Method::HEAD, "main", file, within_hub).await? else { return Ok(None) };
        let commit = response.headers().get("x-repo-commit").and_then(|commit| commit.to_str().ok());
        let commit = commit.filter(|commit| !commit.is_empty() && commit.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let commit = commit.ok_or("the server's answer names no commit")?;
        Ok(Some(self.revision(commit)))
    }

    /// `None` if there is no such file.
    async fn request(
        &self,
        method: Method,
        revision: &str,
        file: &str,
        redirects: Policy,
    ) -> Result<Option<Response>, String> {
        let client = Client::builder()
            .redirect(redirects)
            .connect_timeout(Duration::from_secs(15))
            .read_timeout(Duration::from_secs(120));
        let hub = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let url = format!("{}/{}/resolve/{revision}/{file}", hub.trim_end_matches('/'), self.name);
        let mut request = client.build().map_err(describe)?.request(method, url);
        if let Some(token) = variable("HF_TOKEN") {
            request = request.bearer_auth(token);
        }
        let response = request.send().await.map_err(describe)?;
        match response.status().as_u16() {
            401 | 403 | 404 => Ok(None),
            _ => response.error_for_status().map(Some).map_err(describe),
        }
    }
}

impl Revision<'_> {
    /// Whether the model has this file.
    pub async fn fetch(&self, file: &str) -> Result<bool, String> {
        let path = self.folder.join(file);
        if path.is_file() {
            return Ok(true);
        }
        let Some(mut response) = self.model.request(Method::GET, &self.commit, file, Policy::limited(10)).await? else {
            return Ok(false);
        };
        let style = ProgressStyle::with_template("{msg} {bar:40} {bytes}/{total_bytes}, {eta} left")
            .unwrap_or(ProgressStyle::default_bar());
        let bar =
            ProgressBar::new(response.content_length().unwrap_or(0)).with_style(style).with_message(file.to_string());
        let mut partial = self.partial()?;
        while let Some(bytes) = response.chunk().await.map_err(describe)? {
            partial.write_all(&bytes).map_err(|error| self.unwritable(&error))?;
            bar.inc(bytes.len() as u64);
        }
        bar.finish_and_clear();
        self.publish(partial, path).map(|()| true)
    }

    /// Called last, so that a cached revision is a whole one.
    pub fn make_current(&self) -> Result<(), String> {
        let main = self.model.home.join("refs/main");
        // Another program may have put a later commit there.
        if self.model.pinned().is_some() && main.exists() {
            return Ok(());
        }
        let mut partial = self.partial()?;
        partial.write_all(self.commit.as_bytes()).map_err(|error| self.unwritable(&error))?;
        self.publish(partial, main)
    }

    fn partial(&self) -> Result<tempfile::NamedTempFile, String> {
        // Readable by all, as when an image is built by one user and run by another.
        let readable = std::os::unix::fs::PermissionsExt::from_mode(0o644);
        let create = |()| tempfile::Builder::new().permissions(readable).tempfile_in(&self.model.home);
        std::fs::create_dir_all(&self.model.home).and_then(create).map_err(|error| self.unwritable(&error))
    }

    /// By renaming, so that neither a kill nor a second download leaves half a file.
    fn publish(&self, partial: tempfile::NamedTempFile, path: PathBuf) -> Result<(), String> {
        let prepared =
            partial.as_file().sync_all().and_then(|()| path.parent().map_or(Ok(()), std::fs::create_dir_all));
        prepared.and_then(|()| Ok(partial.persist(path).map(drop)?)).map_err(|error| self.unwritable(&error))
    }

    fn unwritable(&self, error: &std::io::Error) -> String {
        format!("cannot write to {} ({error}; HF_HOME chooses another folder)", self.model.home.display())
    }
}

fn describe(error: reqwest::Error) -> String {
    root_cause(&error.without_url())
}
