//! How a model expects to be used: its pooling, its prefix and its longest input.

use pointsman_config::Pooling;

use super::files::{CONFIG, MODULES, ModelFiles, POOLING, PROMPTS, SENTENCE_CONFIG};

/// Time grows with tokens, and these models were trained on shorter texts than this.
pub const MAX_TOKENS: u64 = 256;

pub struct Recipe {
    pub pooling: Pooling,
    pub query_prefix: String,
    pub passage_prefix: String,
    pub max_tokens: usize,
}

impl Recipe {
    pub fn read(files: &ModelFiles, pooling: Option<Pooling>) -> Result<Self, String> {
        let modules = files.json(MODULES)?;
        let mut steps =
            modules.as_array().into_iter().flatten().filter_map(|module| module["type"].as_str()?.rsplit('.').next());
        if let Some(step) = steps.find(|step| !matches!(*step, "Transformer" | "Pooling" | "Normalize")) {
            return Err(format!("its {step} module is not supported"));
        }
        let config = files.json(CONFIG)?;
        let name = format!("{} {}", files.name, config["_name_or_path"].as_str().unwrap_or_default()).to_lowercase();
        let declared = files.json(POOLING)?;
        let declares = |flag: &str, mode: &str| declared[flag] == true || declared["pooling_mode"] == mode;
        let pooling = match pooling {
            Some(chosen) => chosen,
            None if declares("pooling_mode_cls_token", "cls") => Pooling::Cls,
            None if declares("pooling_mode_mean_tokens", "mean") => Pooling::Mean,
            None if !declared.is_null() => return Err("it pools by neither the mean nor the first token".into()),
            // ONNX conversions leave the pooling file out.
            None if name.contains("bge-") || name.contains("arctic-embed") => Pooling::Cls,
            None => Pooling::Mean,
        };
        let prompts = files.json(PROMPTS)?;
        let prefix = |kind: &str| prompts["prompts"][kind].as_str().filter(|prefix| !prefix.is_empty());
        let (query, passage) = known_prefixes(&name);
        let limits =
            [files.json(SENTENCE_CONFIG)?["max_seq_length"].as_u64(), config["max_position_embeddings"].as_u64()];
        Ok(Self {
            pooling,
            query_prefix: prefix("query").unwrap_or(query).into(),
            passage_prefix: prefix("passage").or(prefix("document")).unwrap_or(passage).into(),
            max_tokens: limits.into_iter().flatten().fold(MAX_TOKENS, u64::min).max(8) as usize,
        })
    }
}

/// Families that need prefixes, for a query and for a passage, and say so only in their model cards.
pub fn known_prefixes(model: &str) -> (&'static str, &'static str) {
    let model = model.to_lowercase();
    let has_word = |word: &str| model.split(|c: char| !c.is_alphanumeric()).any(|part| part == word);
    if has_word("e5") {
        ("query: ", "passage: ")
    } else if has_word("nomic") {
        ("search_query: ", "search_document: ")
    } else {
        ("", "")
    }
}
