//! How the gateway signs in to a backend.

use std::{path::PathBuf, sync::Arc};

use arc_swap::ArcSwap;
use http::HeaderValue;

use super::resolve::values;

/// Not `Debug`: it holds secrets.
#[derive(Clone, PartialEq)]
pub enum Credential {
    None,
    Key(Arc<BackendKey>),
    /// The client's own key or login.
    Client,
    Cloud(Cloud),
}

/// A sign-in through a cloud's own chain of credentials.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Cloud {
    Aws { region: String, service: &'static str },
    Google,
    Entra { scope: &'static str },
}

impl Cloud {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Aws { .. } => "AWS",
            Self::Google => "Google Cloud",
            Self::Entra { .. } => "Microsoft Entra",
        }
    }
}

/// Those of `keys` that are long enough to be blanked out.
pub fn secrets_among(keys: impl IntoIterator<Item = String>) -> Vec<String> {
    values::secrets(keys, [])
}

/// A key in the two forms that headers have it in.
#[derive(PartialEq)]
pub struct KeyForms {
    pub plain: HeaderValue,
    pub bearer: HeaderValue,
}

impl KeyForms {
    fn of(key: &str) -> Result<Self, &'static str> {
        Ok(Self { plain: values::secret_header(key)?, bearer: values::secret_header(&format!("Bearer {key}"))? })
    }
}

/// It follows its file even while the config is refused.
pub struct BackendKey {
    pub(super) file: Option<PathBuf>,
    forms: ArcSwap<KeyForms>,
}

impl BackendKey {
    pub(super) fn new(key: &str, file: Option<PathBuf>) -> Result<Self, &'static str> {
        Ok(Self { file, forms: Arc::new(KeyForms::of(key)?).into() })
    }

    pub(super) fn set(&self, key: &str) -> Result<(), &'static str> {
        KeyForms::of(key).map(|forms| self.forms.store(Arc::new(forms)))
    }

    pub fn forms(&self) -> Arc<KeyForms> {
        self.forms.load_full()
    }
}

impl PartialEq for BackendKey {
    fn eq(&self, other: &Self) -> bool {
        self.file == other.file && self.forms() == other.forms()
    }
}
