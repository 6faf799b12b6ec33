//! What a backend's model can do, as a client of each protocol would ask for it.

use serde_json::Value;

use pointsman_config::ToolCalling;
use pointsman_wire::{ClientApi, Completion, Output, Request, Sample};

use super::{
    Finding, Verdict,
    backend::{Prober, told},
};

const SAMPLES: [(Sample, &str); 4] = [
    (Sample::ToolLoop, "tool calling"),
    (Sample::StructuredOutput, "structured output"),
    (Sample::Thinking, "thinking"),
    (Sample::Picture, "picture"),
];

impl Prober<'_> {
    /// None of these is a failure, because a route may need none of them.
    pub(super) async fn samples(&self) -> Vec<Finding> {
        let is_claimed = |sample: &Sample| match sample {
            Sample::ToolLoop => self.backend.tool_calling == ToolCalling::Native,
            Sample::Picture => self.backend.vision != Some(false),
            _ => true,
        };
        let mut findings = Vec::new();
        for (sample, name) in SAMPLES.into_iter().filter(|(sample, _)| is_claimed(sample)) {
            let mut own = Vec::new();
            for api in ClientApi::ALL {
                let check = format!("{name} in {}", api.name());
                let outcome = self.try_sample(&check, api, sample).await;
                own.push(Finding(
                    check,
                    outcome.map_or_else(|problem| self.note(sample, &problem), |()| Verdict::Works),
                ));
            }
            match own.iter().all(|finding| finding.1 == own[0].1) {
                true => findings.push(Finding::of(name, own[0].1.clone())),
                false => findings.extend(own),
            }
        }
        findings
    }

    async fn try_sample(&self, check: &str, api: ClientApi, sample: Sample) -> Result<(), String> {
        let complete = async |request: Request| {
            let completing = async { self.ask(check, request).await?.into_completion().await };
            completing.await.map_err(|error| told(&error))
        };
        let mut request = Request::sample(api, sample).map_err(|error| error.message)?;
        let mut reply = complete(request.clone()).await?;
        if sample == Sample::ToolLoop {
            reply.calls().next().ok_or("the model did not call the tool")?;
            request.add_results(&reply, "Sunny, 12 degrees.");
            reply = complete(request).await?;
        }
        shortcoming(sample, &reply).map_or(Ok(()), |problem| Err(problem.into()))
    }

    fn note(&self, sample: Sample, problem: &str) -> Verdict {
        let name = &self.backend.name;
        let advice = match sample {
            Sample::ToolLoop => {
                format!(". For routes with `tools`, choose another model or set `backends.{name}.tool_calling: json`")
            }
            Sample::Picture => format!(". If it reads no pictures, set `backends.{name}.vision: false`"),
            _ => String::new(),
        };
        Verdict::Note(format!("{}{advice}", problem.trim_end_matches('.')))
    }
}

fn shortcoming(sample: Sample, reply: &Completion) -> Option<&'static str> {
    let text = reply.text();
    let fits_schema = || serde_json::from_str::<Value>(&text).is_ok_and(|json| json["city"].is_string());
    let has_thought =
        || reply.usage.reasoning > 0 || reply.outputs.iter().any(|it| matches!(it, Output::Reasoning(..)));
    let says_red = || text.split(|letter: char| !letter.is_alphabetic()).any(|word| word.eq_ignore_ascii_case("red"));
    match sample {
        Sample::ToolLoop if text.trim().is_empty() => Some("the model did not answer from the tool's result"),
        Sample::StructuredOutput if !fits_schema() => Some("the reply did not fit the schema"),
        Sample::Thinking if !has_thought() => Some("the reply shows no thinking"),
        Sample::Picture if !says_red() => Some("the model did not name the picture's colour"),
        _ => None,
    }
}
