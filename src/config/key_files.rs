//! Keys follow their files, whatever state the rest of the config is in.

use super::{Config, KeyHash, Sources};

impl Config {
    /// Reads every key's file again, and returns them as they were read. A client's key whose file is gone or holds
    /// no key is revoked.
    pub fn reread_keys(&self) -> Sources {
        let mut sources = Sources::default();
        for (listed, file) in self.server.api_keys.iter().filter_map(|it| Some((it, it.file.as_ref()?))) {
            let hash = sources.read(file).ok().and_then(|text| KeyHash::of_written(&text).ok());
            if listed.secret.replace(hash) {
                let state =
                    if hash.is_some() { "has changed" } else { "is gone or holds no key, so the key is revoked" };
                tracing::warn!(key = &*listed.key.name, "a client key's file {state}");
            }
        }
        let of_backends = self.backends.iter().flat_map(|backend| backend.keys());
        for (key, file) in of_backends.filter_map(|key| Some((key, key.file.as_ref()?))) {
            let text = sources.read(file).ok().filter(|text| !text.trim().is_empty());
            let _ = text.map(|text| key.set(text.trim()));
        }
        sources
    }
}
