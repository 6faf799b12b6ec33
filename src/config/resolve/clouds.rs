//! Where a backend on Bedrock or Vertex is, and what it speaks there.

use url::Url;

use pointsman_wire::{Family, Model, Platform, Protocol};

use super::{Place, Resolver, file};
use crate::{Cloud, Provider};

/// Bedrock's second host, which serves each protocol as its maker does.
const MANTLE: &str = "bedrock-mantle";

/// A backend's `region` and `project`, or their defaults.
pub(super) struct Site {
    platform: Platform,
    region: Option<String>,
    project: Option<String>,
}

impl Resolver<'_> {
    pub(super) fn site(&mut self, place: &Place, backend: &file::Backend, platform: Platform) -> Site {
        if backend.region.is_some() && platform == Platform::Direct {
            self.error(place.key("region"), "this applies only with the provider `bedrock` or `vertex`");
        }
        if backend.project.is_some() && platform != Platform::Vertex {
            self.error(place.key("project"), "this applies only with the provider `vertex`");
        }
        let (of_region, of_project): (&[&str], &[&str]) = match platform {
            Platform::Direct => return Site { platform, region: None, project: None },
            Platform::Bedrock => (&["AWS_REGION", "AWS_DEFAULT_REGION"], &[]),
            Platform::Vertex => (&["GOOGLE_CLOUD_LOCATION"], &["GOOGLE_CLOUD_PROJECT"]),
        };
        let region = self.part_of_url(place.key("region"), &backend.region, of_region, "-");
        let project = self.part_of_url(place.key("project"), &backend.project, of_project, "-.:");
        Site { platform, region: region.or((platform == Platform::Vertex).then(|| "global".into())), project }
    }

    /// It goes into the host or the path to which credentials are sent, so it must not lead elsewhere.
    fn part_of_url(
        &mut self,
        place: Place,
        written: &Option<String>,
        variables: &[&str],
        marks: &str,
    ) -> Option<String> {
        let Some(environment) = self.variables else { return Some("unread".into()) };
        let mut values = written.iter().cloned().chain(variables.iter().filter_map(|name| environment.variable(name)));
        let value = values.find(|value| !value.trim().is_empty())?.trim().to_lowercase();
        let is_plain = |letter: char| letter.is_ascii_alphanumeric();
        if !value.starts_with(is_plain) || !value.chars().all(|letter| is_plain(letter) || marks.contains(letter)) {
            self.error(place, "expected an id of letters, digits and hyphens, such as eu-west-1 or acme-prod");
            return Some("invalid".into());
        }
        Some(value)
    }
}

impl Site {
    /// For a backend that gives no URL.
    pub fn usual_url(&self) -> Result<Option<String>, &'static str> {
        Ok(Some(match (self.platform, self.region.as_deref()) {
            (Platform::Direct, _) => return Ok(None),
            (_, None) => return Err(NO_REGION),
            (Platform::Bedrock, Some(region)) => format!("https://bedrock-runtime.{region}.amazonaws.com"),
            (Platform::Vertex, Some("global")) => "https://aiplatform.googleapis.com".into(),
            (Platform::Vertex, Some(area @ ("us" | "eu"))) => format!("https://aiplatform.{area}.rep.googleapis.com"),
            (Platform::Vertex, Some(region)) => format!("https://{region}-aiplatform.googleapis.com"),
        }))
    }

    /// Gives a URL the path that the cloud expects.
    pub fn complete(&self, url: &mut Url, first: Option<Protocol>) -> Result<(), &'static str> {
        if self.platform == Platform::Vertex && !url.path().contains("/projects/") {
            let project =
                self.project.as_ref().ok_or("Vertex needs a `project`, or the variable GOOGLE_CLOUD_PROJECT")?;
            let own_region = url.host_str().and_then(|host| host.strip_suffix("-aiplatform.googleapis.com"));
            let region = own_region.or(self.region.as_deref()).unwrap_or_default();
            let root = url.path().trim_end_matches('/').trim_end_matches("/v1");
            url.set_path(&format!("{root}/v1/projects/{project}/locations/{region}"));
        } else if is_mantle(url) && self.platform == Platform::Bedrock && url.path() == "/" {
            url.set_path(match first {
                Some(Protocol::Messages) => "/anthropic/v1",
                Some(Protocol::Responses) => "/openai/v1",
                _ => "/v1",
            });
        }
        Ok(())
    }

    pub fn platform_at(&self, url: &Url) -> Platform {
        if is_mantle(url) { Platform::Direct } else { self.platform }
    }

    /// `None` off the clouds.
    pub fn cloud_at(&self, url: &Url) -> Result<Option<Cloud>, &'static str> {
        match self.platform {
            Platform::Direct => Ok(None),
            Platform::Vertex => Ok(Some(Cloud::Google)),
            Platform::Bedrock => {
                let region = region_in_host(url).or(self.region.as_deref()).ok_or(NO_REGION)?.into();
                Ok(Some(Cloud::Aws { region, service: if is_mantle(url) { MANTLE } else { "bedrock" } }))
            }
        }
    }
}

const NO_REGION: &str = "Bedrock needs a `region`, or the variable AWS_REGION";

fn labels(url: &Url) -> impl Iterator<Item = &str> {
    url.host_str().unwrap_or_default().split('.')
}

fn is_mantle(url: &Url) -> bool {
    labels(url).any(|label| label == MANTLE)
}

/// Each of several `urls` may be in a region of its own.
fn region_in_host(url: &Url) -> Option<&str> {
    let after_service =
        labels(url).skip_while(|label| *label != MANTLE && !label.starts_with("bedrock-runtime")).nth(1);
    after_service.filter(|label| label.ends_with(|last: char| last.is_ascii_digit()))
}

/// The provider whose protocols and quirks a model has on this cloud. `api` is the first that the backend lists.
pub(super) fn maker_on(cloud: &'static Provider, name: &str, api: Option<Protocol>) -> &'static Provider {
    let model = Model::new(None, name);
    // Vertex has `PUBLISHER/MODEL` only in Chat Completions.
    let is_for_chat = cloud.platform == Platform::Vertex && name.contains('/');
    let maker = match (api, model.family) {
        (Some(Protocol::Messages), _) => "anthropic",
        (Some(Protocol::Gemini), _) | (Some(_), Some(Family::Gemini)) => "gemini",
        (None, _) if is_for_chat => cloud.name,
        (None, Some(Family::Claude)) => "anthropic",
        (None, Some(Family::Gemini)) => "gemini",
        // Such a name hides its model, which is most often Claude.
        (None, None) if name.contains(":application-inference-profile/") => "anthropic",
        // Azure's row is OpenAI's without the fields that only OpenAI's own service knows.
        _ if model.is_openai_reasoner() => "azure",
        _ => cloud.name,
    };
    Provider::named(maker).unwrap_or(cloud)
}
