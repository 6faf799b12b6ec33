//! What is known of each provider. It is only data: the protocols themselves are in `wire`.

use url::Url;

use pointsman_wire::{CallIds, FileForm, JsonSupport, LimitField, Platform, Protocol, Quirks, ReasoningField};

use super::Flavor;

pub struct Provider {
    pub name: &'static str,
    /// `None` where each customer has their own.
    pub url: Option<&'static str>,
    /// The first that is set holds the key.
    pub key_variables: &'static [&'static str],
    pub is_self_hosted: bool,
    pub platform: Platform,
    /// As OpenTelemetry's conventions name it.
    pub traced_as: &'static str,
    pub flavor: Flavor,
    pub protocols: &'static [Protocol],
    pub quirks: Quirks,
}

const CHAT: &[Protocol] = &[Protocol::Chat];
/// Responses first, because only there does a model keep its reasoning between tool calls.
const RESPONSES_AND_CHAT: &[Protocol] = &[Protocol::Responses, Protocol::Chat];

const OPENAI: Quirks = Quirks {
    limit_field: Some(LimitField::MaxCompletionTokens),
    stream_usage: true,
    metadata_needs_store: true,
    knows_cache_key: true,
    call_ids: CallIds::Plain,
    ..Quirks::UNKNOWN
};
/// The Chat Completions of before reasoning models, which most other servers copied.
const CLASSIC: Quirks = Quirks {
    knows_developer_role: false,
    limit_field: Some(LimitField::MaxTokens),
    stream_usage: true,
    ..Quirks::UNKNOWN
};
const ANTHROPIC: Quirks = Quirks {
    stream_usage: true,
    call_ids: CallIds::Plain,
    needs_signatures: true,
    marks_cache: true,
    ..Quirks::UNKNOWN
};
const GEMINI: Quirks =
    Quirks { stream_usage: true, needs_signatures: true, files: FileForm::ImageUrl, ..Quirks::UNKNOWN };
/// Mistral refuses fields that it does not know, and counts a stream's tokens unasked.
const MISTRAL: Quirks = Quirks {
    stream_usage: false,
    call_ids: CallIds::NineAlphanumerics,
    reasoning: ReasoningField::Refused,
    files: FileForm::DocumentUrl,
    ..CLASSIC
};
/// Azure's API versions before 2024-09.
const DATED_AZURE: Quirks =
    Quirks { stream_usage: false, metadata_needs_store: true, call_ids: CallIds::Plain, ..CLASSIC };

const fn hosted(name: &'static str, url: &'static str, key: &'static [&'static str], quirks: Quirks) -> Provider {
    Provider {
        name,
        url: Some(url),
        key_variables: key,
        is_self_hosted: false,
        platform: Platform::Direct,
        traced_as: name,
        flavor: Flavor::OpenAi,
        protocols: CHAT,
        quirks,
    }
}

const fn local(name: &'static str, url: &'static str, flavor: Flavor) -> Provider {
    Provider { is_self_hosted: true, traced_as: "openai", flavor, ..hosted(name, url, &[], CLASSIC) }
}

/// Its protocol and quirks are for the models whose makers have no row here.
const fn cloud(name: &'static str, platform: Platform, traced_as: &'static str) -> Provider {
    Provider { url: None, platform, traced_as, ..hosted(name, "", &[], CLASSIC) }
}

pub static PROVIDERS: [Provider; 16] = [
    Provider {
        protocols: RESPONSES_AND_CHAT,
        ..hosted("openai", "https://api.openai.com/v1", &["OPENAI_API_KEY"], OPENAI)
    },
    Provider {
        url: None,
        traced_as: "azure.ai.openai",
        flavor: Flavor::Azure,
        protocols: RESPONSES_AND_CHAT,
        ..hosted("azure", "", &["AZURE_OPENAI_API_KEY"], Quirks { knows_cache_key: false, ..OPENAI })
    },
    Provider {
        flavor: Flavor::Anthropic,
        protocols: &[Protocol::Messages],
        ..hosted("anthropic", "https://api.anthropic.com/v1", &["ANTHROPIC_API_KEY"], ANTHROPIC)
    },
    Provider {
        traced_as: "gcp.gemini",
        flavor: Flavor::Gemini,
        protocols: &[Protocol::Gemini],
        ..hosted(
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta",
            &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
            GEMINI,
        )
    },
    Provider { key_variables: &["AWS_BEARER_TOKEN_BEDROCK"], ..cloud("bedrock", Platform::Bedrock, "aws.bedrock") },
    cloud("vertex", Platform::Vertex, "gcp.vertex_ai"),
    Provider {
        traced_as: "mistral_ai",
        ..hosted("mistral", "https://api.mistral.ai/v1", &["MISTRAL_API_KEY"], MISTRAL)
    },
    hosted(
        "deepseek",
        "https://api.deepseek.com/v1",
        &["DEEPSEEK_API_KEY"],
        Quirks { json: JsonSupport::AnyObject, reasoning: ReasoningField::RequiredWithCalls, ..CLASSIC },
    ),
    // Groq counts a stream's tokens unasked, under `x_groq`.
    hosted(
        "groq",
        "https://api.groq.com/openai/v1",
        &["GROQ_API_KEY"],
        Quirks { limit_field: None, stream_usage: false, reasoning: ReasoningField::Refused, ..CLASSIC },
    ),
    hosted(
        "openrouter",
        "https://openrouter.ai/api/v1",
        &["OPENROUTER_API_KEY"],
        Quirks { stream_usage: true, relays_cache_marks: true, ..Quirks::UNKNOWN },
    ),
    // Together counts a stream's tokens unasked.
    hosted("together", "https://api.together.ai/v1", &["TOGETHER_API_KEY"], Quirks { stream_usage: false, ..CLASSIC }),
    Provider {
        traced_as: "x_ai",
        ..hosted("xai", "https://api.x.ai/v1", &["XAI_API_KEY"], Quirks { stream_usage: true, ..Quirks::UNKNOWN })
    },
    local("ollama", "http://localhost:11434/v1", Flavor::Ollama),
    local("llama.cpp", "http://localhost:8080/v1", Flavor::LlamaCpp),
    local("vllm", "http://localhost:8000/v1", Flavor::Vllm),
    local("lmstudio", "http://localhost:1234/v1", Flavor::OpenAi),
];

impl Provider {
    /// Whatever its case and punctuation, so that `LM Studio` and `llamacpp` are known too.
    pub fn named(name: &str) -> Option<&'static Self> {
        let bare = |name: &str| name.to_lowercase().replace(['.', '-', '_', ' '], "");
        PROVIDERS.iter().find(|provider| bare(provider.name) == bare(name))
    }

    /// For a backend that names no provider: the one that its flavor or its host gives away.
    pub fn recognised(flavor: Flavor, url: &Url) -> Option<&'static Self> {
        let is_hosts = |provider: &&Self| {
            let own = provider.url.filter(|own| own.starts_with("https:")).and_then(|own| own.split('/').nth(2));
            own.zip(url.host_str()).is_some_and(|(own, host)| host == own || host.ends_with(&format!(".{own}")))
        };
        match flavor {
            Flavor::OpenAi => PROVIDERS.iter().find(is_hosts),
            flavor => PROVIDERS.iter().find(|provider| provider.flavor == flavor),
        }
    }

    pub fn is_cloud(&self) -> bool {
        self.platform != Platform::Direct
    }

    pub fn quirks_at(&self, url: &Url) -> Quirks {
        let is_dated = url.query_pairs().any(|(name, version)| name == "api-version" && &*version < "2024-09");
        if self.flavor == Flavor::Azure && is_dated { DATED_AZURE } else { self.quirks }
    }
}
