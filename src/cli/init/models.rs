//! Finds the models that this machine can use: those of a running Ollama or LM Studio, and providers whose key is set.

use std::{fmt, time::Duration};

use serde_json::Value;
use url::Url;

use pointsman_config::{EnvFile, Provider};
use pointsman_upstream::Clients;

const PATIENCE: Duration = Duration::from_secs(2);

/// A provider, its cheap model and its strong one. The first whose key is set is taken.
const HOSTED: [(&str, &str, &str); 8] = [
    ("anthropic", "claude-haiku-5-5", "claude-sonnet-5-5"),
    ("openai", "gpt-6-luna", "gpt-6.2-sol"),
    ("gemini", "gemini-flash-lite-latest", "gemini-pro-latest"),
    ("mistral", "mistral-small-latest", "mistral-large-latest"),
    ("deepseek", "deepseek-flash", "deepseek-v4-pro"),
    ("xai", "grok-4.3-latest", "grok-4.7-latest"),
    ("groq", "openai/gpt-oss-20b", "openai/gpt-oss-120b"),
    ("openrouter", "openai/gpt-oss-20b", "openai/gpt-oss-120b"),
];

/// Both are the same if there is only one.
pub struct Models {
    pub cheap: FoundModel,
    pub strong: FoundModel,
}

#[derive(Clone, PartialEq)]
pub struct FoundModel {
    provider: &'static str,
    name: String,
    /// Set for a server of one's own.
    url: Option<Url>,
    /// Only the order of these means anything.
    size: u64,
}

impl FoundModel {
    /// Its line under `backends`.
    pub fn entry(&self, backend: &str) -> String {
        let quoted = |text: &str| Value::from(text.replace("${", "$${")).to_string();
        let url = self.url.as_ref().map(|url| format!(", url: {}", quoted(url.as_str()))).unwrap_or_default();
        format!("  {backend}: {{provider: {}, model: {}{url}}}\n", self.provider, quoted(&self.name))
    }
}

impl fmt::Display for FoundModel {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} ({})", self.name.escape_debug(), self.provider)
    }
}

/// `None` if there is none, or if `BACKEND_URL` already says where the model is.
pub async fn find_models(variables: &EnvFile) -> Option<Models> {
    let variable = |name: &str| variables.variable(name).filter(|value| !value.trim().is_empty());
    if variable("BACKEND_URL").is_some() {
        return None;
    }
    let (ollama, studio) =
        tokio::join!(of_ollama(variable("OLLAMA_HOST")), of_lm_studio(variable("LM_STUDIO_API_BASE")));
    let mut local = ollama.filter(|models| !models.is_empty()).or(studio).unwrap_or_default();
    local.sort_by_key(|model| model.size);
    let has_key =
        |name: &str| Provider::named(name).is_some_and(|it| it.key_variables.iter().any(|it| variable(it).is_some()));
    let Some((provider, cheap, strong)) = HOSTED.into_iter().find(|(provider, ..)| has_key(provider)) else {
        return Some(Models { cheap: local.first()?.clone(), strong: local.pop()? });
    };
    let hosted = |name: &str| FoundModel { provider, name: name.into(), url: None, size: 0 };
    Some(Models { cheap: local.pop().unwrap_or_else(|| hosted(cheap)), strong: hosted(strong) })
}

async fn of_ollama(host: Option<String>) -> Option<Vec<FoundModel>> {
    let base = base_url(host, 11434)?;
    let listed = fetch(base.join("/api/tags").ok()?).await?;
    // A model of Ollama's cloud is listed too, and needs an account.
    let can_chat = |model: &&Value| {
        model["remote_host"].is_null() && !model["details"]["family"].as_str().unwrap_or_default().contains("bert")
    };
    let models = listed["models"].as_array()?.iter().filter(can_chat);
    Some(models.filter_map(|model| local("ollama", &base, &model["name"], model["size"].as_u64())).collect())
}

async fn of_lm_studio(address: Option<String>) -> Option<Vec<FoundModel>> {
    let base = base_url(address, 1234)?;
    let listed = fetch(base.join("/v1/models").ok()?).await?;
    // The list has no sizes, but most names do, as in `qwen3-8b`.
    let billions = |word: &str| word.strip_suffix(['b', 'B'])?.parse::<f64>().ok();
    let size = |name: &Value| Some((name.as_str()?.split(['-', '_', '/', '@']).find_map(billions)? * 1e9) as u64);
    Some(
        listed["data"]
            .as_array()?
            .iter()
            .filter_map(|it| local("lmstudio", &base, &it["id"], size(&it["id"])))
            .collect(),
    )
}

fn local(provider: &'static str, base: &Url, name: &Value, size: Option<u64>) -> Option<FoundModel> {
    let name = name.as_str().filter(|name| !["embed", "rerank"].iter().any(|it| name.to_lowercase().contains(it)))?;
    Some(FoundModel { provider, name: name.into(), url: Some(base.clone()), size: size.unwrap_or(0) })
}

/// `address` is written as Ollama takes it: a URL, a host, a host and a port, or only a port.
fn base_url(address: Option<String>, usual_port: u16) -> Option<Url> {
    let address = address.unwrap_or_default().trim().to_string();
    let mut url = match address.contains("://") {
        true => Url::parse(&address).ok()?,
        false => {
            let host = if address.is_empty() || address.starts_with(':') { "127.0.0.1" } else { "" };
            let has_port = address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
            let port = if has_port { String::new() } else { format!(":{usual_port}") };
            Url::parse(&format!("http://{host}{address}{port}")).ok()?
        }
    };
    if url.host_str() == Some("0.0.0.0") {
        url.set_host(Some("127.0.0.1")).ok()?;
    }
    url.join("/v1").ok()
}

async fn fetch(url: Url) -> Option<Value> {
    let client = Clients::default().get(&url, PATIENCE).ok()?;
    client.get(url).timeout(PATIENCE).send().await.ok()?.error_for_status().ok()?.json().await.ok()
}
