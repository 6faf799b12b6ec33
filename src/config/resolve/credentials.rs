//! A backend's `api_key`, `api_key_file`, `api_keys` and `auth`.

use std::sync::Arc;

use url::Url;

use pointsman_wire::{ClientApi, Protocol};

use super::{
    Place, Resolver,
    clouds::Site,
    file::{self, Auth},
};
use crate::{Backend, BackendKey, Cloud, Credential, PooledKey, Provider};

/// How a backend signs in, at whichever of its URLs.
pub(super) struct SignIn {
    auth: Option<Auth>,
    /// Each with its position in `api_keys`.
    keys: Vec<(usize, Arc<BackendKey>)>,
}

impl SignIn {
    /// One for each key.
    pub fn credentials_at(&self, url: &Url, site: &Site) -> Result<Vec<(Credential, Option<PooledKey>)>, &'static str> {
        let only = match self.auth {
            Some(Auth::Client) => Credential::Client,
            Some(Auth::Entra) => Credential::Cloud(Cloud::Entra { scope: entra_scope(url) }),
            None if self.keys.is_empty() => site.cloud_at(url)?.map_or(Credential::None, Credential::Cloud),
            None => return Ok(self.keys.iter().map(|(position, key)| self.keyed(*position, key)).collect()),
        };
        Ok(vec![(only, None)])
    }

    fn keyed(&self, position: usize, key: &Arc<BackendKey>) -> (Credential, Option<PooledKey>) {
        let pooled = PooledKey { position, fingerprint: blake3::hash(key.forms().plain.as_bytes()) };
        (Credential::Key(key.clone()), (self.keys.len() > 1).then_some(pooled))
    }
}

fn entra_scope(url: &Url) -> &'static str {
    match url.host_str().is_some_and(|host| host.ends_with(".services.ai.azure.com")) {
        true => "https://ai.azure.com/.default",
        false => "https://cognitiveservices.azure.com/.default",
    }
}

/// OpenAI's clients send one key with Chat Completions, Responses and their other endpoints alike.
fn have_same_clients(one: &Backend, other: &Backend) -> bool {
    let serves_anthropics = |backend: &Backend| backend.dialect.speaks(ClientApi::Messages);
    let serves_openais = |backend: &Backend| {
        !backend.services.is_empty()
            || backend.dialect.speaks(ClientApi::Chat)
            || backend.dialect.speaks(ClientApi::Responses)
    };
    (serves_anthropics(one) && serves_anthropics(other)) || (serves_openais(one) && serves_openais(other))
}

impl Resolver<'_> {
    pub(super) fn sign_in(&mut self, place: &Place, backend: &file::Backend, provider: Option<&Provider>) -> SignIn {
        let ways = [
            ("api_key", backend.api_key.is_some()),
            ("api_key_file", backend.api_key_file.is_some()),
            ("api_keys", backend.api_keys.is_some()),
            ("auth", backend.auth.is_some()),
        ];
        let mut given = ways.into_iter().filter_map(|(name, is_given)| is_given.then_some(name));
        let first = given.next();
        if let Some((first, second)) = first.zip(given.next()) {
            self.error(place.key(second), format!("set `{first}` or `{second}`, not both"));
        }
        if backend.auth == Some(Auth::Entra) && provider.is_some_and(Provider::is_cloud) {
            self.error(place.key("auth"), "`entra` is for Azure. This provider signs in to its own cloud");
        }
        let texts = match (&backend.api_keys, &backend.api_key_file, provider) {
            (Some(pool), ..) => pool.clone(),
            (_, Some(file), _) => Vec::from_iter(self.backend_key_in(place.key("api_key_file"), file)),
            (.., Some(provider)) if first.is_none() => Vec::from_iter(self.usual_key(place, backend, provider)),
            _ => Vec::from_iter(backend.api_key.clone()),
        };
        let file = backend.api_key_file.as_deref().map(|file| self.path(file));
        let mut keys = Vec::new();
        // An empty key is none, so that `${KEY:-}` can make one optional.
        for (position, text) in texts.iter().map(|text| text.trim()).enumerate().filter(|(_, text)| !text.is_empty()) {
            let place =
                if backend.api_keys.is_some() { place.key("api_keys").item(position) } else { place.key("api_key") };
            if texts[..position].iter().any(|earlier| earlier.trim() == text) {
                self.error(place.clone(), "this key is in the list already");
            }
            keys.extend(self.accept(place, BackendKey::new(text, file.clone())).map(|key| (position, Arc::new(key))));
        }
        if backend.api_keys.is_some() && texts.iter().all(|text| text.trim().is_empty()) {
            self.error(place.key("api_keys"), "list at least one key that is not empty");
        }
        SignIn { auth: backend.auth, keys }
    }

    fn backend_key_in(&mut self, place: Place, file: &str) -> Option<String> {
        let key = self.read(place.clone(), file)?;
        self.accept(place, if key.trim().is_empty() { Err("the file is empty") } else { Ok(key) })
    }

    /// A backend at another URL may be a proxy that needs none, and a cloud has other ways in.
    fn usual_key(&mut self, place: &Place, backend: &file::Backend, provider: &Provider) -> Option<String> {
        let variables = self.variables?;
        let mut values = provider.key_variables.iter().filter_map(|name| variables.variable(name));
        let key = values.find(|key| !key.trim().is_empty());
        let is_needed = backend.url.is_none() && backend.urls.is_empty() && !provider.is_cloud();
        if let Some(name) = provider.key_variables.first().filter(|_| key.is_none() && is_needed) {
            self.error(
                place.key("provider"),
                format!("the environment variable {name} is not set. Set it, put it in `.env`, or give an `api_key`"),
            );
        }
        key
    }

    /// A client's credentials are for one host, and a request does not say which. So it must be beyond doubt.
    pub(super) fn keep_credentials_apart<'a>(&mut self, backends: impl Iterator<Item = &'a Backend>) {
        let takers: Vec<&Backend> = backends.filter(|backend| backend.takes_client_credentials()).collect();
        for backend in &takers {
            let place = Place::top("backends").key(&backend.name).key("auth");
            if backend.replicas.iter().any(|replica| replica.url.origin() != backend.replicas[0].url.origin()) {
                self.error(place.clone(), "a client's credentials go to one host, so give this backend one `url`");
            }
            if backend.dialect.protocols == [Protocol::Gemini] {
                let message =
                    "a client's credentials go only to a backend of its own protocol, and no client speaks `gemini`";
                self.error(place.clone(), message);
            }
            let mut elsewhere = takers.iter().filter(|other| !other.may_have_credentials_for(backend));
            if let Some(rival) = elsewhere.find(|other| have_same_clients(backend, other)) {
                let message = format!(
                    "`{}` takes the same clients' credentials, at another host. A key for the one could reach the other",
                    rival.name
                );
                self.error(place, message);
            }
        }
    }

    /// For a backend that is called with no client's credentials at hand. `role` is such as "a judge".
    pub(super) fn needs_own_key(&mut self, place: Place, backend: &Backend, role: &str) {
        if backend.takes_client_credentials() {
            let name = &backend.name;
            self.error(
                place,
                format!("the backend `{name}` has `auth: client`, and a client's credentials never go to {role}"),
            );
        }
    }
}
