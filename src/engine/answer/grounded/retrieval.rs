//! Gets passages from a knowledge base's own index, or from its retriever.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use pointsman_base::error::ApiError;
use pointsman_config::Knowledge;
use pointsman_encoder::{EncodeError, Urgency};
use pointsman_knowledge::{Base, Corpus, Passage};
use pointsman_tools::Catalog;
use pointsman_wire::Request;

use crate::answer::job::{Job, tool_error};

/// What serves one knowledge base. It has at least one of the two.
pub struct Source {
    pub base: Option<Arc<Base>>,
    pub retriever: Option<Catalog>,
}

impl Source {
    pub async fn corpus(&self) -> Result<Arc<Corpus>, ApiError> {
        let missing =
            || ApiError::unavailable("knowledge_unavailable", "The knowledge base has no documents of its own.");
        self.base.as_ref().ok_or_else(missing)?.corpus().await
    }
}

/// The latest question, and then the same behind the one before it, since it may be a follow-up.
pub fn wordings(request: &Request) -> Vec<String> {
    let mut questions = request.last_questions();
    if let [latest, earlier] = &mut questions[..] {
        *earlier = format!("{earlier}\n{latest}");
    }
    questions
}

impl Job {
    pub async fn retrieve(
        &self,
        knowledge: &Knowledge,
        wordings: Vec<String>,
        count: usize,
    ) -> Result<Vec<Passage>, ApiError> {
        #[derive(Deserialize)]
        struct Retrieved {
            passages: Vec<Passage>,
        }
        let source = self.answerer.source(knowledge)?;
        let Some(retriever) = &source.retriever else {
            return self.search(&*source.corpus().await?, wordings, count).await;
        };
        let function = retriever.only_function().await?;
        let arguments =
            [("query".into(), json!(wordings.last().map_or("", String::as_str))), ("top_k".into(), json!(count))];
        let output = function.call(arguments.into_iter().collect(), self.invocation()).await;
        let output = output.map_err(|failure| tool_error(&function, &failure))?;
        // An MCP server's data is the last line, behind any summary.
        let data = || serde_json::from_str(output.lines().last().unwrap_or_default());
        let Retrieved { mut passages } = serde_json::from_str(&output).or_else(|_| data()).map_err(|_| {
            let shape = "{\"passages\": [{\"source\", \"text\", \"score\"}]}";
            ApiError::bad_gateway(
                "tool_failed",
                format!("The retriever `{}` did not answer with {shape}.", function.name),
            )
        })?;
        passages.truncate(count);
        Ok(passages)
    }

    pub(super) async fn search(
        &self,
        corpus: &Corpus,
        mut wordings: Vec<String>,
        count: usize,
    ) -> Result<Vec<Passage>, ApiError> {
        wordings.retain(|wording| !wording.trim().is_empty());
        let Some(embedder) = &self.answerer.embedder else { return Ok(Vec::new()) };
        let failed = |cause: String| {
            self.context.trace.caused_by(cause);
            ApiError::unavailable("knowledge_unavailable", "The documents cannot be searched now.")
        };
        let texts = wordings.iter().map(String::as_str);
        let own = &corpus.encoder;
        let vectors = match Arc::ptr_eq(own, &embedder.encoder) {
            true => embedder.live(&texts.collect::<Vec<_>>(), &self.context).await,
            false => own.embed(texts.map(|text| own.query(text)).collect(), Urgency::default(), &self.context).await,
        };
        let vectors = match vectors {
            Ok(vectors) => vectors,
            Err(EncodeError::Overloaded) => return Err(ApiError::overloaded("requests waiting for the encoder")),
            Err(EncodeError::Failed(cause)) => return Err(failed(cause)),
        };
        corpus
            .search(&wordings.into_iter().zip(vectors).collect::<Vec<_>>(), count)
            .await
            .map_err(|fault| failed(fault.0))
    }
}
