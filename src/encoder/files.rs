//! Finds a model's files: in a folder, in the Hugging Face cache, or by downloading them there once.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use hf_hub::{
    Cache,
    api::tokio::{ApiBuilder, ApiError, ApiRepo},
};
use serde_json::Value;

use crate::error::{Fault, root_cause};

pub const TOKENIZER: &str = "tokenizer.json";
pub const CONFIG: &str = "config.json";
pub const MODULES: &str = "modules.json";
pub const POOLING: &str = "1_Pooling/config.json";
pub const SENTENCE_CONFIG: &str = "sentence_bert_config.json";
pub const PROMPTS: &str = "config_sentence_transformers.json";
const QUANTIZED: &str = "onnx/model_quantized.onnx";
const SAFETENSORS: &str = "model.safetensors";
/// Best first: the quantised model is the fastest, and no less accurate.
const WEIGHTS: [&str; 5] = [QUANTIZED, "model_quantized.onnx", SAFETENSORS, "onnx/model.onnx", "model.onnx"];
const SMALL_FILE_TIME: Duration = Duration::from_secs(120);
const WEIGHTS_TIME: Duration = Duration::from_secs(3600);

pub struct ModelFiles {
    pub name: String,
    pub folder: PathBuf,
    pub weights: PathBuf,
}

impl ModelFiles {
    pub fn in_folder(folder: &Path) -> Result<Self, Fault> {
        let missing = |what: &str| {
            Fault(format!(
                "the encoder's folder {} has no {what}. Put the model's files there, or correct `encoder.path`",
                folder.display()
            ))
        };
        let is_bert = is_bert(folder);
        let mut weights = WEIGHTS.iter().filter(|file| is_bert || **file != SAFETENSORS).map(|file| folder.join(file));
        let weights = weights.find(|path| path.is_file());
        let weights = weights.ok_or_else(|| {
            missing("model.onnx, onnx/model_quantized.onnx, or BERT model.safetensors with its config.json")
        })?;
        if !folder.join(TOKENIZER).is_file() {
            return Err(missing(TOKENIZER));
        }
        Ok(Self {
            name: folder.file_name().unwrap_or_default().to_string_lossy().into(),
            folder: folder.into(),
            weights,
        })
    }

    pub async fn from_hub(name: &str) -> Result<Self, Fault> {
        let cache = cache()?;
        let cached = || {
            let tokenizer = cache.model(name.into()).get(TOKENIZER)?;
            Some(Self { name: name.into(), ..Self::in_folder(tokenizer.parent()?).ok()? })
        };
        // Another program may have cached the weights without the files that say how to pool them.
        let is_whole = |files: &Self| files.weights.ends_with(QUANTIZED) || files.folder.join(MODULES).is_file();
        if let Some(files) = cached().filter(is_whole) {
            return Ok(files);
        }
        let offline = std::env::var("HF_HUB_OFFLINE")
            .is_ok_and(|value| matches!(&*value.to_lowercase(), "1" | "true" | "yes" | "on"));
        let downloaded = if offline { Err("HF_HUB_OFFLINE is set".into()) } else { download(name, &cache).await };
        cached().ok_or_else(|| {
            let cause = downloaded.err().unwrap_or_else(|| "it has neither ONNX weights nor BERT safetensors".into());
            Fault(format!(
                "cannot download the encoder {name}: {cause}. Check `encoder.model` and the connection to Hugging Face, \
                 or put the model's files in a folder and set `encoder.path`"
            ))
        })
    }

    /// A settings file. One that is absent reads as null.
    pub fn json(&self, file: &str) -> Result<Value, String> {
        read_json(&self.folder.join(file)).map_err(|error| format!("{file}: {error}"))
    }
}

fn read_json(path: &Path) -> std::io::Result<Value> {
    if path.is_file() { Ok(serde_json::from_slice(&std::fs::read(path)?)?) } else { Ok(Value::Null) }
}

fn is_bert(folder: &Path) -> bool {
    read_json(&folder.join(CONFIG)).is_ok_and(|config| config["model_type"] == "bert")
}

/// The same folder that Hugging Face's own tools use.
fn cache() -> Result<Cache, Fault> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user_cache = || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let home = || variable("HF_HOME").or_else(|| Some(user_cache()?.join("huggingface")));
    let folder = variable("HF_HUB_CACHE").or_else(|| Some(home()?.join("hub")));
    folder.map(Cache::new).ok_or_else(|| Fault::new("there is no home folder to keep the encoder in. Set HF_HOME"))
}

async fn download(name: &str, cache: &Cache) -> Result<(), String> {
    tracing::warn!("downloading the encoder {name} to {}. This happens once", cache.path().display());
    let repository = |progress: bool| {
        let mut builder = ApiBuilder::from_cache(cache.clone()).with_progress(progress);
        if let Ok(endpoint) = std::env::var("HF_ENDPOINT") {
            builder = builder.with_endpoint(endpoint.trim_end_matches('/').into());
        }
        if let Ok(token) = std::env::var("HF_TOKEN") {
            builder = builder.with_token(Some(token));
        }
        builder.build().map(|api| api.model(name.into())).map_err(|error| root_cause(&error))
    };
    let (quiet, with_bar) = (repository(false)?, repository(true)?);
    let tokenizer = fetch(&quiet, TOKENIZER, SMALL_FILE_TIME).await?;
    let tokenizer = tokenizer.ok_or("no such model is published with a tokenizer.json, or it needs HF_TOKEN")?;
    for file in [CONFIG, POOLING, SENTENCE_CONFIG, PROMPTS, MODULES] {
        fetch(&quiet, file, SMALL_FILE_TIME).await?;
    }
    // Last, so that cached weights mean that the rest is there too.
    for file in WEIGHTS.iter().filter(|file| **file != SAFETENSORS || tokenizer.parent().is_some_and(is_bert)) {
        if fetch(&with_bar, file, WEIGHTS_TIME).await?.is_some() {
            break;
        }
    }
    Ok(())
}

/// `None` if the model has no such file.
async fn fetch(repository: &ApiRepo, file: &str, limit: Duration) -> Result<Option<PathBuf>, String> {
    match tokio::time::timeout(limit, repository.get(file)).await.map_err(|_| format!("{file} timed out"))? {
        Ok(path) => Ok(Some(path)),
        Err(ApiError::RequestError(error))
            if error.status().is_some_and(|status| matches!(status.as_u16(), 401 | 403 | 404)) =>
        {
            Ok(None)
        }
        Err(ApiError::RequestError(error)) => Err(root_cause(&error.without_url())),
        Err(error) => Err(root_cause(&error)),
    }
}
