//! LiteLLM's providers, and how Pointsman reaches each.

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// As this `provider`.
    Known(&'static str),
    /// It speaks OpenAI's protocol at this URL, which is empty where each user has their own.
    Like(&'static str),
}

use Reach::{Known, Like};

#[derive(Clone, Copy)]
pub struct Provider {
    pub prefix: &'static str,
    pub reach: Reach,
    /// Where LiteLLM finds the key of a model that names none. Empty if it may do without.
    pub key_variable: &'static str,
}

const PROVIDERS: &[(&str, Reach, &str)] = &[
    ("openai", Known("openai"), "OPENAI_API_KEY"),
    ("text-completion-openai", Known("openai"), "OPENAI_API_KEY"),
    ("azure", Known("azure"), "AZURE_API_KEY"),
    ("anthropic", Known("anthropic"), "ANTHROPIC_API_KEY"),
    ("gemini", Known("gemini"), "GEMINI_API_KEY"),
    ("bedrock", Known("bedrock"), ""),
    ("bedrock_converse", Known("bedrock"), ""),
    ("vertex_ai", Known("vertex"), ""),
    ("vertex_ai_beta", Known("vertex"), ""),
    ("mistral", Known("mistral"), "MISTRAL_API_KEY"),
    ("deepseek", Known("deepseek"), "DEEPSEEK_API_KEY"),
    ("groq", Known("groq"), "GROQ_API_KEY"),
    ("openrouter", Known("openrouter"), "OPENROUTER_API_KEY"),
    ("together_ai", Known("together"), "TOGETHER_API_KEY"),
    ("xai", Known("xai"), "XAI_API_KEY"),
    ("ollama", Known("ollama"), ""),
    ("ollama_chat", Known("ollama"), ""),
    ("hosted_vllm", Known("vllm"), ""),
    ("lm_studio", Known("lmstudio"), ""),
    ("llamafile", Known("llama.cpp"), ""),
    ("openai_like", Like(""), ""),
    ("custom_openai", Like(""), ""),
    ("litellm_proxy", Like(""), "LITELLM_PROXY_API_KEY"),
    ("infinity", Like(""), ""),
    ("xinference", Like(""), ""),
    ("azure_ai", Like(""), "AZURE_AI_API_KEY"),
    ("databricks", Like(""), "DATABRICKS_API_KEY"),
    ("ai21_chat", Like("https://api.ai21.com/studio/v1"), "AI21_API_KEY"),
    ("baseten", Like("https://inference.baseten.co/v1"), "BASETEN_API_KEY"),
    ("cerebras", Like("https://api.cerebras.ai/v1"), "CEREBRAS_API_KEY"),
    ("chutes", Like("https://llm.chutes.ai/v1"), "CHUTES_API_KEY"),
    ("codestral", Like("https://codestral.mistral.ai/v1"), "CODESTRAL_API_KEY"),
    ("cohere", Like(COHERE), "COHERE_API_KEY"),
    ("cohere_chat", Like(COHERE), "COHERE_API_KEY"),
    ("dashscope", Like("https://dashscope.aliyuncs.com/compatible-mode/v1"), "DASHSCOPE_API_KEY"),
    ("deepinfra", Like("https://api.deepinfra.com/v1/openai"), "DEEPINFRA_API_KEY"),
    ("featherless_ai", Like("https://api.featherless.ai/v1"), "FEATHERLESS_AI_API_KEY"),
    ("fireworks_ai", Like("https://api.fireworks.ai/inference/v1"), "FIREWORKS_API_KEY"),
    ("github", Like("https://models.inference.ai.azure.com"), "GITHUB_API_KEY"),
    ("huggingface", Like("https://router.huggingface.co/v1"), "HF_TOKEN"),
    ("hyperbolic", Like("https://api.hyperbolic.xyz/v1"), "HYPERBOLIC_API_KEY"),
    ("jina_ai", Like("https://api.jina.ai/v1"), "JINA_AI_API_KEY"),
    ("meta_llama", Like("https://api.llama.com/compat/v1"), "LLAMA_API_KEY"),
    ("minimax", Like("https://api.minimax.io/v1"), "MINIMAX_API_KEY"),
    ("moonshot", Like("https://api.moonshot.ai/v1"), "MOONSHOT_API_KEY"),
    ("nebius", Like("https://api.studio.nebius.ai/v1"), "NEBIUS_API_KEY"),
    ("novita", Like("https://api.novita.ai/v3/openai"), "NOVITA_API_KEY"),
    ("nvidia_nim", Like("https://integrate.api.nvidia.com/v1"), "NVIDIA_NIM_API_KEY"),
    ("perplexity", Like("https://api.perplexity.ai"), "PERPLEXITYAI_API_KEY"),
    ("sambanova", Like("https://api.sambanova.ai/v1"), "SAMBANOVA_API_KEY"),
    ("vercel_ai_gateway", Like("https://ai-gateway.vercel.sh/v1"), "VERCEL_AI_GATEWAY_API_KEY"),
    ("volcengine", Like("https://ark.cn-beijing.volces.com/api/v3"), "VOLCENGINE_API_KEY"),
    ("voyage", Like("https://api.voyageai.com/v1"), "VOYAGE_API_KEY"),
    ("zai", Like("https://api.z.ai/api/paas/v4"), "ZAI_API_KEY"),
];
pub const COHERE: &str = "https://api.cohere.ai/compatibility/v1";

/// How the names begin whose provider LiteLLM knows without a prefix.
const BARE_NAMES: &[(&[&str], &str)] = &[
    (
        &[
            "gpt-",
            "chatgpt-",
            "o1",
            "o3",
            "o4",
            "ft:",
            "text-embedding-",
            "whisper-",
            "tts-",
            "dall-e",
            "omni-moderation",
            "text-moderation",
        ],
        "openai",
    ),
    (&["claude-"], "anthropic"),
    (&["gemini-"], "vertex_ai"),
    (&["command", "embed-", "rerank-"], "cohere"),
    (&["anthropic.", "amazon.", "us.", "eu.", "apac.", "global."], "bedrock"),
];

/// Our `api`, LiteLLM's modes for it, and words by which a model with no mode gives itself away.
const APIS: &[(&str, &[&str], &[&str])] = &[
    ("rerank", &["rerank"], &["rerank", "reranker"]),
    ("embeddings", &["embedding"], &["embed", "embedding", "embeddings"]),
    ("audio", &["audio_transcription", "audio_speech"], &["whisper", "transcribe", "tts"]),
    ("images", &["image_generation", "image_edit"], &["dall", "imagen"]),
    ("moderations", &["moderation", "moderations"], &["moderation"]),
    ("completions", &["completion"], &[]),
    ("responses", &["responses"], &[]),
];

impl Provider {
    pub fn named(prefix: &str) -> Option<Self> {
        let &(prefix, reach, key_variable) = PROVIDERS.iter().find(|(own, ..)| *own == prefix)?;
        Some(Self { prefix, reach, key_variable })
    }

    /// The provider, and its own name for the model.
    pub fn of(model: &str) -> Option<(Self, &str)> {
        let prefixed = model.split_once('/').and_then(|(prefix, rest)| Some((Self::named(prefix)?, rest)));
        let bare = BARE_NAMES.iter().find(|(starts, _)| starts.iter().any(|start| model.starts_with(start)));
        prefixed.or_else(|| Some((Self::named(bare.filter(|_| !model.contains('/'))?.1)?, model)))
    }

    /// Where LiteLLM finds the URL of a model that names none.
    pub fn url_variables(self) -> [String; 2] {
        let name = self.prefix.trim_end_matches("_chat").trim_start_matches("text-completion-").to_uppercase();
        [format!("{name}_API_BASE"), format!("{name}_BASE_URL")]
    }
}

pub fn api_of_mode(mode: &str) -> Option<&'static str> {
    APIS.iter().find(|(_, modes, _)| modes.contains(&mode)).map(|(api, ..)| *api)
}

pub fn api_by_name(model: &str) -> Option<&'static str> {
    let model = model.to_lowercase();
    let words: Vec<&str> = model.split(|letter: char| !letter.is_alphabetic()).collect();
    let by_word = APIS.iter().find(|(.., own)| own.iter().any(|word| words.contains(word)));
    by_word.map(|(api, ..)| *api).or(model.starts_with("gpt-image").then_some("images"))
}
