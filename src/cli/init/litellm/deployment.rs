//! One entry of `model_list`, as a backend.

use serde_json::{Map, Value, json};

use pointsman_config::{Config, MAX_MODEL_BYTES, PriceList};

use super::{
    Importer,
    address::Served,
    providers::{Provider, Reach, api_by_name, api_of_mode},
    source::{Item, Spot},
    variables::{holds_secret, literal},
};

/// The settings of a request that a deployment can give defaults for.
const SETTINGS: [&str; 17] = [
    "temperature",
    "top_p",
    "top_k",
    "max_tokens",
    "max_completion_tokens",
    "presence_penalty",
    "frequency_penalty",
    "seed",
    "stop",
    "response_format",
    "reasoning_effort",
    "thinking",
    "verbosity",
    "service_tier",
    "parallel_tool_calls",
    "repetition_penalty",
    "min_p",
];
/// Before a model's name, these tell LiteLLM which of the provider's APIs to call.
const WAYS: [&str; 4] = ["converse/", "invoke/", "o_series/", "gpt5_series/"];

#[derive(Clone)]
pub struct Deployment {
    pub name: String,
    pub spot: Spot,
    /// The provider's name for it. It has a `*` if the client's name fills that in.
    pub model: String,
    /// Without `model` and `fallback`.
    pub backend: Map<String, Value>,
    /// Its `api`, unless it takes conversations.
    pub service: Option<&'static str>,
    pub defaults: Map<String, Value>,
    pub weight: Option<f64>,
    /// Those with the lowest are tried first.
    pub order: u64,
}

impl Deployment {
    pub fn is_open(&self) -> bool {
        self.model.contains('*')
    }

    /// Whether a budget would count its calls.
    pub fn is_priced(&self) -> bool {
        let provider = self.backend.get("provider").and_then(Value::as_str).and_then(pointsman_config::Provider::named);
        self.backend.contains_key("price") || provider.is_some_and(|provider| provider.is_self_hosted)
    }

    /// With its model in its place.
    pub fn keys(&self) -> Map<String, Value> {
        let mut keys = self.backend.clone();
        if !self.is_open() {
            keys.shift_insert(usize::from(keys.contains_key("provider")), "model".into(), literal(&self.model).into());
        }
        keys
    }

    /// The config itself says whether it would take this backend.
    fn vet(&self) -> Result<(), String> {
        let routes = [json!({"name": "none", "reply": "none"})];
        let config = json!({"backends": {"it": self.keys()}, "models": {"it": {"backend": "it"}}, "routes": routes});
        let cause = |fault: &str| {
            fault
                .lines()
                .last()
                .and_then(|line| line.split_once("backends.it"))
                .map(|it| it.1.trim_start_matches(['.', ':', ' ']).to_string())
        };
        Config::vet(&config.to_string())
            .map_err(|fault| format!("Its settings make no backend: {}", cause(&fault.0).unwrap_or(fault.0)))
    }
}

impl Importer {
    pub(super) fn deployment(&mut self, mut entry: Item) -> Option<Deployment> {
        let named = entry.take("model_name");
        let spot = named.as_ref().unwrap_or(&entry).spot.clone();
        let name = named.and_then(|item| item.text()).unwrap_or_default();
        let mut params = entry.take("litellm_params").unwrap_or_default();
        let mut info = entry.take("model_info").unwrap_or_default();
        if let Some(usual) = usual_model_of_router(&params) {
            let note = format!(
                "`{name}` always goes to `{usual}`. To choose by the request, write routes and give it `route: auto`"
            );
            self.notes.add(&spot, note);
            self.aliases.push((Spot { key: name, ..spot }, usual));
            return None;
        }
        match self.read_deployment(&name, &spot, &mut params, &mut info) {
            Ok(deployment) => {
                [entry, params, info].into_iter().for_each(|section| self.notes.rest_of(section));
                Some(deployment)
            }
            Err(why) => {
                self.notes.add(&spot, format!("`{name}` IS LEFT OUT. {why}"));
                None
            }
        }
    }

    fn read_deployment(
        &mut self,
        name: &str,
        spot: &Spot,
        params: &mut Item,
        info: &mut Item,
    ) -> Result<Deployment, String> {
        let resolved =
            |text: &str| self.variables.resolved(text).map_err(|name| format!("Set {name}, and import it again"));
        let name = resolved(name)?;
        if !(1..=MAX_MODEL_BYTES).contains(&name.len())
            || name.matches('*').count() > 1
            || name.contains(char::is_control)
        {
            return Err("It needs a `model_name` of one line, with one `*` at most".into());
        }
        let written = resolved(&params.take_as("model", Item::text).ok_or("It has no `litellm_params.model`")?)?;
        if let Some(credentials) =
            params.take_as("litellm_credential_name", |item| self.credentials.get(&item.text()?).cloned())
        {
            params.fill_from(credentials);
        }
        let (provider, model) = provider_of(&written, params)?;
        let wants_responses = model.starts_with("responses/");
        let model = WAYS.iter().chain(&["responses/"]).fold(model, |model, way| model.trim_start_matches(way));
        let model = if name.contains('*') { model.into() } else { model.replace('*', &name) };
        let model = params
            .take_as("model_id", |item| item.text().filter(|_| provider.reach == Reach::Known("bedrock")))
            .unwrap_or(model);
        let mode = info.take_as("mode", Item::text).or_else(|| params.take_as("mode", Item::text));
        let api = match mode.as_deref() {
            _ if wants_responses => Some("responses"),
            Some("chat") => None,
            Some(mode) => Some(api_of_mode(mode).ok_or("The gateway does not serve its `mode`")?),
            None if provider.prefix.starts_with("text-completion") => Some("completions"),
            None => api_by_name(&model),
        };
        let served = Served { provider, model: &model, api };
        let mut backend = self.address(&served, &name.replace('*', "any"), params)?;
        backend.extend(api.or_else(|| self.protocol_on_cloud(&served, spot)).map(|api| ("api".into(), api.into())));
        self.add_limits(params, info, &mut backend);
        let service = api.filter(|api| *api != "responses");
        self.add_price(service, spot, [params, info], &mut backend);
        let deployment = Deployment {
            defaults: if service.is_none() { self.defaults(params) } else { Map::new() },
            // Their rates also weigh them, and are still noted as limits that do not apply.
            weight: params
                .take_as("weight", Item::number)
                .or_else(|| ["rpm", "tpm"].iter().find_map(|key| params.get(key)?.number())),
            order: params.take_as("order", Item::number).map_or(u64::MAX, |order| order as u64),
            spot: spot.clone(),
            name,
            model,
            backend,
            service,
        };
        deployment.vet().map(|()| deployment)
    }

    /// A cloud speaks each model's own protocol, so a wildcard must settle on one.
    fn protocol_on_cloud(&mut self, Served { provider, model, .. }: &Served, spot: &Spot) -> Option<&'static str> {
        let is_claude = model.contains("claude") || model.contains("anthropic");
        let (api, note) = match (provider.reach, model.contains('*')) {
            (Reach::Known("bedrock" | "vertex"), true) if is_claude => return Some("messages"),
            (Reach::Known("bedrock"), true) => (Some("messages"), "On Bedrock, this wildcard reaches only Claude"),
            (Reach::Known("vertex"), true) => (Some("gemini"), "On Vertex, this wildcard reaches only Gemini"),
            (Reach::Known("bedrock"), false) if !is_claude && !model.starts_with("arn:") => (
                None,
                "Bedrock serves only some models in Chat Completions. Try this one with `pointsman check --live`",
            ),
            _ => return None,
        };
        self.notes.add(spot, note);
        api
    }

    fn add_limits(&self, params: &mut Item, info: &mut Item, backend: &mut Map<String, Value>) {
        let retries = ["num_retries", "max_retries"].iter().find_map(|key| params.take_as(key, Item::number));
        backend.extend(retries.or(self.usual.retries).map(|count| ("retries".into(), (count as u64).min(10).into())));
        let seconds =
            params.take_as("timeout", Item::number).or(self.usual.timeout).filter(|seconds| *seconds >= 0.001);
        let timeouts = |seconds: f64| json!({"first_byte": format!("{seconds}s"), "idle": format!("{seconds}s")});
        backend.extend(seconds.map(|seconds| ("timeouts".into(), timeouts(seconds))));
        let window = info.take_as("max_input_tokens", |item| {
            item.number().filter(|tokens| *tokens >= 1.0 && self.usual.checks_windows)
        });
        backend.extend(window.map(|tokens| ("context_window".into(), (tokens as u64).into())));
    }

    fn add_price(
        &mut self,
        service: Option<&str>,
        spot: &Spot,
        sections: [&mut Item; 2],
        backend: &mut Map<String, Value>,
    ) {
        let mut costs = Map::new();
        for section in sections {
            let keys = section.json().as_object().into_iter().flatten().map(|(key, _)| key.clone()).collect::<Vec<_>>();
            for key in keys.into_iter().filter(|key| is_known_cost(key, service)) {
                if let Some(cost) = section.take_as(&key, Item::number) {
                    costs.entry(key).or_insert(cost.into());
                }
            }
        }
        if costs.is_empty() {
            return;
        }
        let mode = match service {
            Some("audio") if costs.contains_key("input_cost_per_character") => "audio_speech",
            Some("audio") => "audio_transcription",
            Some("images") => "image_generation",
            other => other.unwrap_or_default(),
        };
        costs.insert("mode".into(), mode.into());
        let price = PriceList::price_in_litellms(&Value::from(costs).to_string()).ok().flatten();
        match price.and_then(|price| serde_yaml::from_str(&price.written()).ok()) {
            Some(price) => drop(backend.insert("price".into(), price)),
            None => self.notes.add(spot, "Its price is left out, because it has none for the input"),
        }
    }

    fn defaults(&mut self, params: &mut Item) -> Map<String, Value> {
        let mut settings: Vec<(String, Item)> =
            SETTINGS.iter().filter_map(|key| Some((key.to_string(), params.take(key)?))).collect();
        settings.extend(
            params
                .take_as("extra_body", |item| item.is_map().then(|| item.clone().into_entries()))
                .into_iter()
                .flatten(),
        );
        let mut defaults = Map::new();
        for (key, item) in settings {
            let value = item.json();
            if holds_secret(&key, &value) {
                self.notes.add(&item.spot, "It may be a secret, so it is not copied. Add it to a route's `defaults`");
            } else if ["model", "messages", "stream", "stream_options"].contains(&&*key)
                || value.to_string().contains("os.environ/")
                || value.to_string().contains("${")
            {
                self.notes.unused(&item);
            } else {
                defaults.insert(key, value);
            }
        }
        defaults
    }
}

/// For one of LiteLLM's own routers: the model that it takes when nothing else fits.
fn usual_model_of_router(params: &Item) -> Option<String> {
    params.get("model")?.text().filter(|model| model.starts_with("auto_router/"))?;
    ["complexity_router_default_model", "auto_router_default_model"].iter().find_map(|key| params.get(key)?.text())
}

fn provider_of<'a>(model: &'a str, params: &mut Item) -> Result<(Provider, &'a str), String> {
    let Some(named) = params.take_as("custom_llm_provider", Item::text) else {
        return Provider::of(model).ok_or_else(|| match model.split('/').next() {
            Some("auto_router") => "Write its tiers as routes, and give the name `route: auto`".into(),
            Some("*") => "Give each provider a wildcard of its own".into(),
            _ => {
                "The gateway does not know its provider. If that speaks OpenAI's protocol, add it with its `url`".into()
            }
        });
    };
    let provider = Provider::named(&named).ok_or("The gateway does not know its `custom_llm_provider`")?;
    Ok((provider, model.strip_prefix(&format!("{named}/")).unwrap_or(model)))
}

/// Those of LiteLLM's keys for prices that ours have a place for.
fn is_known_cost(key: &str, service: Option<&str>) -> bool {
    let of_units: &[&str] = match service {
        Some("audio") => &["_cost_per_second", "input_cost_per_character"],
        Some("images") => &["_cost_per_image", "_cost_per_image_token"],
        Some("rerank") => &["input_cost_per_query"],
        _ => &[],
    };
    let of_tokens = [
        "_cost_per_token",
        "_cost_per_audio_token",
        "_cost_per_reasoning_token",
        "_input_token_cost",
        "_above_1hr",
        "k_tokens",
    ];
    key.contains("cost") && of_tokens.iter().chain(of_units).any(|end| key.ends_with(end))
}
