//! Where a deployment is, and how it signs in.

use serde_json::{Map, Value};

use super::{
    Importer,
    providers::{COHERE, Provider, Reach},
    source::Item,
    variables::{literal, plain},
};

/// LiteLLM's own default.
const AZURE_VERSION: &str = "${AZURE_API_VERSION:-2025-02-01-preview}";
const GEMINI_AS_OPENAI: &str = "https://generativelanguage.googleapis.com/v1beta/openai";
/// Any other header's value is taken for a secret.
const HARMLESS_HEADERS: [&str; 6] =
    ["anthropic-beta", "anthropic-version", "http-referer", "user-agent", "x-title", "openai-beta"];

/// What a deployment's `model` and `mode` say.
pub struct Served<'a> {
    pub provider: Provider,
    pub model: &'a str,
    pub api: Option<&'static str>,
}

impl Importer {
    /// The keys of a backend, but for its model. `name` is what new variables are called after.
    pub(super) fn address(
        &mut self,
        served: &Served,
        name: &str,
        params: &mut Item,
    ) -> Result<Map<String, Value>, String> {
        let Served { provider, api, .. } = *served;
        let written = params.take("api_base").or_else(|| params.take("base_url"));
        let mut url = written.map(|item| self.variables.url(&item, &format!("{name}_URL"), &mut self.notes));
        let of_environment = provider.url_variables().into_iter().find(|name| self.variables.value_of(name).is_some());
        url = url.filter(|url| !url.is_empty()).or(of_environment.map(|name| format!("${{{name}}}")));
        let own_variable = || format!("${{{}}}", provider.url_variables()[0]);
        let is_service = api.is_some_and(|api| api != "responses");
        let mut backend = Map::new();
        let (ours, url) = match (provider.reach, url) {
            (Reach::Known("bedrock" | "vertex"), _) if is_service => {
                return Err("On Bedrock and Vertex, the gateway serves only conversations".into());
            }
            // LiteLLM's name for any server that is like OpenAI's.
            (Reach::Known("openai"), Some(url)) if !url.contains("://api.openai.com") && api != Some("responses") => {
                (None, Some(url))
            }
            (Reach::Known("azure"), url) => {
                (Some("azure"), Some(azure_url(url.unwrap_or_else(own_variable), served, params)))
            }
            (Reach::Known("gemini"), None) if is_service => (None, Some(GEMINI_AS_OPENAI.into())),
            (Reach::Known("gemini"), Some(_)) if is_service => {
                return Err("At an `api_base` of its own, Gemini is served only for conversations".into());
            }
            (Reach::Known("ollama"), Some(url)) => {
                (Some("ollama"), Some(format!("{}/v1", url.trim_end_matches("/v1"))))
            }
            (Reach::Known(ours @ ("vllm" | "lmstudio")), None) => (Some(ours), Some(own_variable())),
            (Reach::Known(ours), url) => (Some(ours), url),
            (Reach::Like(COHERE), url) if api == Some("rerank") => (None, Some(cohere_url(url))),
            (Reach::Like(""), url) => (None, Some(url.unwrap_or_else(own_variable))),
            (Reach::Like(usual), url) => (None, Some(url.unwrap_or(usual.into()))),
        };
        backend.extend(ours.map(|ours| ("provider".into(), ours.into())));
        backend.extend(url.map(|url| ("url".into(), url.into())));
        self.add_site(served, params, &mut backend);
        self.add_key(served, name, params, &mut backend);
        self.add_headers(name, params, &mut backend);
        Ok(backend)
    }

    fn add_site(&self, served: &Served, params: &mut Item, backend: &mut Map<String, Value>) {
        let mut add = |ours: &str, theirs: &[&str], usual: &str| {
            let written = theirs.iter().find_map(|key| params.take_as(key, Item::text));
            backend.insert(ours.into(), written.map_or(usual.into(), |text| plain(&text)).into());
        };
        let set_or = |ours: &str, theirs: &str| match self.variables.value_of(theirs).is_none()
            && self.variables.value_of(ours).is_some()
        {
            true => format!("${{{ours}}}"),
            false => format!("${{{theirs}}}"),
        };
        match served.provider.reach {
            Reach::Known("bedrock") => {
                add("region", &["aws_region_name", "region_name"], &set_or("AWS_REGION", "AWS_REGION_NAME"))
            }
            Reach::Known("vertex") => {
                add(
                    "project",
                    &["vertex_project", "vertex_ai_project"],
                    &set_or("GOOGLE_CLOUD_PROJECT", "VERTEXAI_PROJECT"),
                );
                add("region", &["vertex_location", "vertex_ai_location"], "${VERTEXAI_LOCATION:-us-central1}");
            }
            _ => {}
        }
    }

    fn add_key(&mut self, served: &Served, name: &str, params: &mut Item, backend: &mut Map<String, Value>) {
        let variable = served.provider.key_variable;
        let is_at_home = !backend.contains_key("url") || served.provider.prefix != "openai";
        let uses_entra = ["azure_ad_token", "azure_ad_token_provider", "client_id", "tenant_id"]
            .iter()
            .any(|key| params.get(key).is_some());
        let (key, value) = match params.take("api_key") {
            Some(item) => ("api_key", self.variables.key(&item, &format!("{name}_KEY"), &mut self.notes)),
            None if uses_entra && served.provider.prefix == "azure" => ("auth", "entra".into()),
            None if variable.is_empty() => return,
            None => ("api_key", format!("${{{variable}{}}}", if is_at_home { "" } else { ":-" })),
        };
        backend.insert(key.into(), value.into());
    }

    fn add_headers(&mut self, name: &str, params: &mut Item, backend: &mut Map<String, Value>) {
        let mut headers = Map::new();
        let listed =
            ["extra_headers", "headers"].map(|key| params.take_as(key, |item| item.is_map().then(|| item.clone())));
        for (header, item) in listed.into_iter().flatten().flat_map(Item::into_entries) {
            let value = match item.text().filter(|_| HARMLESS_HEADERS.contains(&&*header.to_lowercase())) {
                Some(text) => plain(&text),
                None => self.variables.secret(&item, &format!("{name}_{header}"), &mut self.notes),
            };
            // The backend's key would go into the same header.
            if ["authorization", "api-key", "x-api-key"].contains(&&*header.to_lowercase()) {
                backend.insert("api_key".into(), "".into());
            }
            headers.insert(header, value.into());
        }
        let organization = params.take_as("organization", Item::text);
        headers.extend(organization.map(|text| ("OpenAI-Organization".into(), plain(&text).into())));
        if !headers.is_empty() {
            backend.insert("headers".into(), headers.into());
        }
    }
}

fn azure_url(base: String, served: &Served, params: &mut Item) -> String {
    let version = params.take_as("api_version", Item::text).map_or(AZURE_VERSION.into(), |text| plain(&text));
    let is_undated = ["v1", "preview", "latest"].contains(&&*version) || served.api == Some("responses");
    match base.contains("/openai/deployments/") {
        true if base.contains('?') => base,
        true => format!("{base}?api-version={version}"),
        false if is_undated || served.model.contains('*') || base.contains("/openai/v1") => base,
        false => {
            let resource = base.trim_end_matches("/openai");
            format!("{resource}/openai/deployments/{}?api-version={version}", literal(served.model))
        }
    }
}

fn cohere_url(base: Option<String>) -> String {
    let base = base.unwrap_or("https://api.cohere.com".into());
    if ["/v1", "/v2", "/rerank"].iter().any(|end| base.ends_with(end)) { base } else { format!("{base}/v2") }
}
