//! Finds a model's files: in a folder, in the Hugging Face cache, or by downloading them there once.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use serde_json::Value;

use pointsman_base::error::Fault;

use super::hub::HubModel;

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
        let model = HubModel::new(name)?;
        let cached = || Some(Self { name: name.into(), ..Self::in_folder(&model.cached()?).ok()? });
        // Another program may have cached the weights without the files that say how to pool them.
        let is_whole = |files: &Self| {
            (files.weights.ends_with(QUANTIZED) || files.folder.join(MODULES).is_file())
                && external_data(&files.weights).iter().all(|name| files.weights.with_file_name(name).is_file())
        };
        if let Some(files) = cached().filter(is_whole) {
            return Ok(files);
        }
        let offline = std::env::var("HF_HUB_OFFLINE")
            .is_ok_and(|value| matches!(&*value.to_lowercase(), "1" | "true" | "yes" | "on"));
        let downloaded = if offline { Err("HF_HUB_OFFLINE is set".into()) } else { download(&model).await };
        cached().ok_or_else(|| {
            let cause = downloaded.err().unwrap_or_else(|| "its files are incomplete".into());
            let only = model.pinned().map(|commit| format!(" {TOKENIZER} {CONFIG} {QUANTIZED} --revision {commit}"));
            Fault(format!(
                "cannot download the encoder {name}: {cause}. Check `encoder.model` and the connection to Hugging Face, \
                 or name a mirror in HF_ENDPOINT. With no network, run `hf download {name}{} --local-dir encoder` on \
                 another machine, copy that folder here, and set `encoder.path` to it",
                only.unwrap_or_default()
            ))
        })
    }

    /// A settings file. One that is absent reads as null.
    pub fn json(&self, file: &str) -> Result<Value, String> {
        read_json(&self.folder.join(file)).map_err(|error| format!("{file}: {error}"))
    }
}

/// The files beside an ONNX graph in which it keeps its weights, such as `model.onnx_data`.
pub fn external_data(weights: &Path) -> BTreeSet<String> {
    /// The protobuf of a pair whose key is `location`, up to the length of its value.
    const LOCATION: &[u8] = b"\x0a\x08location\x12";
    /// A larger file holds its weights itself.
    const MAX_GRAPH_BYTES: u64 = 16 << 20;
    let is_graph = weights.metadata().is_ok_and(|file| file.len() <= MAX_GRAPH_BYTES);
    let graph = is_graph.then(|| std::fs::read(weights).ok()).flatten().unwrap_or_default();
    let names = memchr::memmem::find_iter(&graph, LOCATION).filter_map(|at| {
        let (length, rest) = graph[at + LOCATION.len()..].split_first()?;
        str::from_utf8(rest.get(..usize::from(*length))?).ok()
    });
    let is_plain = |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    names.filter(is_plain).filter(|name| name.starts_with(char::is_alphanumeric)).map(String::from).collect()
}

fn read_json(path: &Path) -> std::io::Result<Value> {
    if path.is_file() { Ok(serde_json::from_slice(&std::fs::read(path)?)?) } else { Ok(Value::Null) }
}

fn is_bert(folder: &Path) -> bool {
    read_json(&folder.join(CONFIG)).is_ok_and(|config| config["model_type"] == "bert")
}

async fn download(model: &HubModel) -> Result<(), String> {
    let revision = model.wanted(TOKENIZER).await?;
    let revision = revision.ok_or("no such model is published with a tokenizer.json, or it needs HF_TOKEN")?;
    for file in [TOKENIZER, CONFIG, POOLING, SENTENCE_CONFIG, PROMPTS, MODULES] {
        revision.fetch(file).await?;
    }
    for file in WEIGHTS.iter().filter(|file| **file != SAFETENSORS || is_bert(&revision.folder)) {
        if revision.fetch(file).await? {
            for name in external_data(&revision.folder.join(file)) {
                if !revision.fetch(&Path::new(file).with_file_name(&name).to_string_lossy()).await? {
                    return Err(format!("its weights are in {name}, which is not published"));
                }
            }
            return revision.make_current();
        }
    }
    Err("it has neither ONNX weights nor BERT safetensors".into())
}
