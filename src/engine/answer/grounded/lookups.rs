//! A knowledge base as a model's tools.

use futures::{FutureExt, future::BoxFuture};
use serde_json::{Value, json};

use pointsman_base::error::ApiError;
use pointsman_config::{Knowledge, Lookup};
use pointsman_tools::{Arguments, Documents};
use pointsman_wire::abridged;

use crate::answer::job::Job;

const PASSAGES: usize = 5;
const LISTED: usize = 200;
const PAGE_BYTES: usize = 24_000;

impl Documents for Job {
    fn look_up<'a>(
        &'a self,
        knowledge: &'a Knowledge,
        lookup: Lookup,
        arguments: Arguments,
    ) -> BoxFuture<'a, Result<Value, ApiError>> {
        let looking = async move {
            let text = |name: &str| arguments.get(name).and_then(Value::as_str).unwrap_or_default();
            let offset = arguments.get("offset").and_then(Value::as_u64).unwrap_or(0) as usize;
            if let Lookup::Search = lookup {
                return Ok(
                    json!({"passages": self.retrieve(knowledge, vec![abridged(text("query"), 1000).into()], PASSAGES).await?}),
                );
            }
            let corpus = self.answerer.source(knowledge)?.corpus().await?;
            if let Lookup::List = lookup {
                let sources: Vec<&str> =
                    corpus.documents.iter().skip(offset).take(LISTED).map(|document| &*document.source).collect();
                let next = Some(offset.saturating_add(LISTED)).filter(|next| *next < corpus.documents.len());
                return Ok(json!({"documents": sources, "next_offset": next}));
            }
            // Only what was ingested has a name here, so no argument can reach another file.
            let document = corpus
                .document(text("source"))
                .ok_or_else(|| ApiError::invalid("source", "No document has that source."))?;
            let [start, end] =
                [offset, offset.saturating_add(PAGE_BYTES)].map(|offset| document.text.floor_char_boundary(offset));
            Ok(
                json!({"source": document.source, "text": document.text[start..end], "next_offset": (end < document.text.len()).then_some(end)}),
            )
        };
        looking.boxed()
    }
}
