//! `knowledge`, and the routes and tools that are made of it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use globset::GlobBuilder;
use serde_json::json;

use super::{Place, Resolver, file, look_up, values};
use crate::{Gate, Grounding, Knowledge, Lookup, Model, Root, Tool, ToolKind, file_pattern::plain_start};

impl Resolver<'_> {
    pub(super) fn knowledge(&mut self, name: &str, knowledge: file::Knowledge) -> Knowledge {
        let place = Place::top("knowledge").key(name);
        self.accept(place.clone(), values::name(name));
        if self.tools.contains_key(name) {
            self.error(place.clone(), "a tool has the same name. Rename one of them");
        }
        let paths = knowledge.paths.map(file::OneOrMany::into_vec).unwrap_or_default();
        if paths.is_empty() && knowledge.retriever.is_none() {
            self.error(place.clone(), "a knowledge base needs `paths` or a `retriever`");
        }
        let retriever = knowledge.retriever.and_then(|name| self.tool_named(place.key("retriever"), &name));
        if let Some(tool) = &retriever {
            let is_agent = matches!(tool.kind, ToolKind::Agent(_));
            let usable = if is_agent { Err("a retriever is an `http` or `mcp` tool") } else { tool.is_single() };
            self.accept(place.key("retriever"), usable);
        }
        let roots = paths.into_iter().filter_map(|named| self.root(place.key("paths"), named)).collect();
        Knowledge { name: name.into(), roots, retriever }
    }

    fn root(&mut self, place: Place, named: String) -> Option<Root> {
        if named.trim().is_empty() {
            return self.accept(place, Err("a path is empty"));
        }
        if self.sources.is_sealed() {
            return Some(Root { named, path: PathBuf::new(), glob: None });
        }
        let folder: PathBuf = match self.path(&named).exists() {
            true => named.clone().into(),
            false => plain_start(&named),
        };
        let pattern = Path::new(&named).strip_prefix(&folder).ok()?.to_string_lossy();
        let glob = (!pattern.is_empty()).then(|| GlobBuilder::new(&pattern).literal_separator(true).build());
        let glob = self.accept(place.clone(), glob.transpose())?.map(|glob| glob.compile_matcher());
        let path = std::path::absolute(self.path(".").join(folder));
        let path = self.accept(place.clone(), path)?;
        if !path.exists() {
            self.diagnostics.warn(place, format!("`{named}` does not exist. It will be read once it does"));
        }
        Some(Root { named, path, glob })
    }

    pub(super) fn grounding(
        &mut self,
        place: &Place,
        written: file::Grounding,
        model: Option<Model>,
        may_fall_back: bool,
    ) -> Option<Grounding> {
        let gate = written.gate.unwrap_or(if written.long_context.is_some() { Gate::Answer } else { Gate::Off });
        let needs = [
            ("gate", gate != Gate::Off && written.long_context.is_none(), "a `long_context` backend"),
            ("long_context", written.long_context.is_some() && model.is_none(), "a `backend` on the route"),
            ("passages_prompt", written.passages_prompt.is_some() && model.is_none(), "a `backend` on the route"),
            (
                "documents_prompt",
                written.documents_prompt.is_some() && written.long_context.is_none(),
                "`long_context`",
            ),
            ("evaluate_prompt", written.evaluate_prompt.is_some() && written.long_context.is_none(), "`long_context`"),
            ("min_score", written.min_score.is_some() && gate != Gate::Score, "`gate: score`"),
        ];
        for (key, _, needed) in needs.into_iter().filter(|(_, is_unmet, _)| *is_unmet) {
            self.error(place.key(key), format!("this applies only with {needed}"));
        }
        let fallback = (!may_fall_back).then(|| (place.clone(), &[][..]));
        let backends = written.long_context.and_then(|name| self.chain(place.key("long_context"), &name, fallback));
        let long_context = model
            .clone()
            .zip(backends)
            .filter(|_| gate != Gate::Off)
            .map(|(model, backends)| Model { backends, ..model });
        if let Some(backend) = long_context.iter().map(Model::backend).find(|backend| backend.context_window.is_none())
        {
            let message = format!(
                "set `context_window` on the backend `{}`, so that the documents are chosen to fit it",
                backend.name
            );
            self.diagnostics.warn(place.key("long_context"), message);
        }
        let mut prompt = |key, name: Option<String>| self.prompt_named(place.key(key), &name?);
        let passages_prompt = prompt("passages_prompt", written.passages_prompt);
        let documents_prompt = prompt("documents_prompt", written.documents_prompt);
        let evaluate_prompt = prompt("evaluate_prompt", written.evaluate_prompt);
        let found = look_up("knowledge base", &written.source, self.knowledge.keys());
        let position = self.accept(place.key("source"), found)?;
        let source = self.knowledge[position].clone();
        if long_context.is_some() && source.roots.is_empty() {
            self.error(place.key("long_context"), format!("`knowledge.{}` has no `paths` to read whole", source.name));
        }
        let top_k = written.top_k.unwrap_or(5);
        let min_score = written.min_score.unwrap_or(0.45);
        Some(Grounding {
            source,
            model,
            top_k,
            gate,
            long_context,
            min_score,
            passages_prompt,
            documents_prompt,
            evaluate_prompt,
        })
    }
}

/// The tools that stand for a knowledge base.
pub(super) fn lookups(source: &Arc<Knowledge>) -> Vec<Arc<Tool>> {
    let text = json!({"type": "string"});
    let offset = json!({"type": "integer", "minimum": 0, "description": "Where to go on from."});
    let all = [
        (
            Lookup::Search,
            "search",
            "Finds the passages that best match a query",
            json!({"query": text}),
            json!(["query"]),
        ),
        (Lookup::List, "list_documents", "Lists the documents", json!({"offset": offset}), json!([])),
        (
            Lookup::Get,
            "get_document",
            "Returns the text of one document",
            json!({"source": text, "offset": offset}),
            json!(["source"]),
        ),
    ];
    let usable = all.into_iter().take(if source.roots.is_empty() { 1 } else { 3 });
    let tools = usable.map(|(lookup, name, purpose, properties, required)| Tool {
        name: format!("{}_{name}", source.name).into(),
        description: format!("{purpose} in the knowledge base \"{}\".", source.name),
        parameters: json!({"type": "object", "properties": properties, "required": required}).as_object().cloned(),
        kind: ToolKind::Knowledge(source.clone(), lookup),
        bindings: Vec::new(),
        timeout: Duration::from_secs(60),
        max_result: usize::MAX,
    });
    tools.map(Arc::new).collect()
}
