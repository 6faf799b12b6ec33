//! The deployments of one name, and the names that stand in for each other, as backends, `models` and routes.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value, json};

use pointsman_config::{Split, matched_by_wildcard};

use super::{deployment::Deployment, notes::Notes, settings::Fallbacks, source::Spot, variables::literal};

/// As LiteLLM limits how far it follows the fallbacks of fallbacks.
const MAX_DEPTH: usize = 5;

/// Each deployment is under the name of its backend.
type Group = IndexMap<String, Deployment>;

#[derive(Default)]
pub struct Groups {
    by_name: IndexMap<String, Group>,
    backend_names: IndexSet<String>,
}

#[derive(Default)]
pub struct Sections {
    pub backends: Map<String, Value>,
    pub models: Map<String, Value>,
    pub routes: Vec<Value>,
    pub default_route: String,
    /// The most replicas that one request may go through.
    pub attempts: usize,
    pub has_fallbacks: bool,
}

impl Groups {
    pub fn add(&mut self, deployment: Deployment) {
        let group = self.by_name.entry(deployment.name.clone()).or_default();
        if !group.values_mut().any(|known| absorb(known, &deployment)) {
            let name = free_name(&deployment.name, &mut self.backend_names);
            group.insert(name, deployment);
            group.sort_by(|_, a, _, b| a.order.cmp(&b.order));
        }
    }

    pub fn deployments(&self) -> impl Iterator<Item = &Deployment> {
        self.by_name.values().flat_map(Group::values)
    }

    /// Whether there is such a group. A name that only a wildcard serves gets one of its own.
    fn ensure(&mut self, name: &str) -> bool {
        if self.by_name.contains_key(name) {
            return true;
        }
        let matched = |pattern: &str| matched_by_wildcard(pattern, name).filter(|middle| !middle.contains('*'));
        let fitting =
            self.by_name.iter().filter_map(|(pattern, group)| Some((pattern.len(), matched(pattern)?, group)));
        let Some((_, middle, group)) = fitting.max_by_key(|(length, ..)| *length) else { return false };
        let concrete = |open: &Deployment| Deployment {
            name: name.into(),
            model: open.model.replace('*', middle),
            ..open.clone()
        };
        group.values().map(concrete).collect::<Vec<_>>().into_iter().for_each(|deployment| self.add(deployment));
        true
    }

    pub fn into_sections(mut self, fallbacks: &Fallbacks, aliases: &[(Spot, String)], notes: &mut Notes) -> Sections {
        for (name, (spot, others)) in &fallbacks.0 {
            for unknown in
                [name].into_iter().filter(|name| *name != "*").chain(others).filter(|name| !self.ensure(name))
            {
                notes.add(spot, format!("No model that carried over is named `{unknown}`"));
            }
        }
        let aliases: Vec<_> = aliases.iter().map(|(spot, name)| (spot, name, self.ensure(name))).collect();
        let mut sections = Sections::default();
        let mut route_names = IndexSet::new();
        for name in self.by_name.keys() {
            self.write_group(name, fallbacks, &mut sections, &mut route_names, notes);
        }
        for (spot, name, is_known) in aliases {
            match sections
                .models
                .get(name)
                .cloned()
                .filter(|_| is_known && !name.contains('*') && !spot.key.contains('*'))
            {
                Some(entry) => drop(sections.models.insert(spot.key.clone(), entry)),
                None => notes.add(spot, format!("No model that carried over is named `{name}`")),
            }
        }
        self.add_default_route(&mut sections, &mut route_names);
        sections
    }

    fn write_group(
        &self,
        name: &str,
        fallbacks: &Fallbacks,
        sections: &mut Sections,
        route_names: &mut IndexSet<String>,
        notes: &mut Notes,
    ) {
        let group = &self.by_name[name];
        let Some((first_name, first)) = group.first() else { return };
        let chain = self.chain_of(name, first, fallbacks, notes);
        let is_shared = |backend: &&String| group.get(*backend).is_some_and(|member| member.order == first.order);
        let sharing: Vec<&String> = chain.keys().copied().filter(is_shared).collect();
        let can_split = first.service.is_none()
            && sharing.len() <= Split::MAX_SIDES
            && sharing.iter().any(|it| weight_in(group, it) > 0.0);
        if sharing.len() > 1 && !can_split {
            notes.add(
                &first.spot,
                format!("The deployments of `{name}` are tried in order, and do not share its requests"),
            );
        }
        for (own_name, member) in group {
            let mut keys = member.keys();
            let others: Vec<&String> = chain.keys().copied().filter(|other| *other != own_name).collect();
            if !others.is_empty() && chain.contains_key(own_name) {
                keys.insert("fallback".into(), json!(others));
                sections.has_fallbacks = true;
            }
            sections.backends.insert(own_name.clone(), keys.into());
        }
        let replicas = |member: &&Deployment| member.backend.get("urls").and_then(Value::as_array).map_or(1, Vec::len);
        sections.attempts = sections.attempts.max(chain.values().map(replicas).sum());
        let mut route = Map::new();
        if sharing.len() > 1 && can_split {
            route.insert(
                "split".into(),
                sharing.iter().map(|it| (it.to_string(), json!(weight_in(group, it)))).collect(),
            );
        }
        if !first.defaults.is_empty() {
            route.entry(if route.is_empty() { "backend" } else { "split" }).or_insert(json!(first_name));
            route.insert("defaults".into(), first.defaults.clone().into());
        }
        let mut entry = json!({"backend": first_name});
        if !route.is_empty() {
            let route_name = free_name(name, route_names);
            entry = json!({"route": route_name});
            route.shift_insert(0, "name".into(), route_name.into());
            sections.routes.push(route.into());
        }
        if first.is_open() && first.model != "*" {
            entry["model"] = literal(&first.model).into();
        }
        sections.models.insert(name.into(), entry);
    }

    /// The group's own backends, and then those of its fallbacks, as far as they can stand in for the first.
    fn chain_of(
        &self,
        name: &str,
        first: &Deployment,
        fallbacks: &Fallbacks,
        notes: &mut Notes,
    ) -> IndexMap<&String, &Deployment> {
        let mut names = IndexSet::new();
        follow(name, fallbacks, 0, &mut names);
        let mut chain = IndexMap::new();
        for (backend, other) in names.iter().filter_map(|name| self.by_name.get(*name)).flatten() {
            let is_named = other.name == name || fallbacks.0.contains_key(name);
            let why_not = match () {
                () if other.service != first.service => "it is another kind of model",
                () if other.is_open() && (other.name != name || other.model != first.model) => "it is another wildcard",
                () if first.service == Some("embeddings") && other.model != first.model => {
                    "its vectors would not be comparable"
                }
                () => "",
            };
            if why_not.is_empty() {
                chain.insert(backend, other);
            } else if is_named {
                notes.add(&first.spot, format!("`{backend}` does not stand in for `{name}`, because {why_not}"));
            }
            if why_not.is_empty() && other.defaults != first.defaults {
                notes.add(
                    &first.spot,
                    format!("Where `{backend}` answers for `{name}`, it gets that name's settings, and not its own"),
                );
            }
        }
        chain
    }

    /// `auto` goes to the first model that takes conversations.
    fn add_default_route(&self, sections: &mut Sections, route_names: &mut IndexSet<String>) {
        let first = self.deployments().find(|it| it.service.is_none() && !it.is_open());
        let entry = first.and_then(|first| sections.models.get(&first.name)).cloned().unwrap_or_default();
        if let Some(route) = entry["route"].as_str() {
            sections.default_route = route.into();
            return;
        }
        sections.default_route = free_name("default", route_names);
        sections.routes.push(match entry.get("backend") {
            Some(backend) => json!({"name": sections.default_route, "backend": backend}),
            None => {
                json!({"name": sections.default_route, "reply": "Ask for one of the models that /v1/models lists."})
            }
        });
    }
}

/// Adds the name and its fallbacks, each followed by its own.
fn follow<'a>(name: &'a str, fallbacks: &'a Fallbacks, depth: usize, names: &mut IndexSet<&'a str>) {
    if depth <= MAX_DEPTH && names.insert(name) {
        for other in fallbacks.of(name) {
            follow(other, fallbacks, depth + 1, names);
        }
    }
}

/// A deployment that has none gets no share while another has one.
fn weight_in(group: &Group, backend: &str) -> f64 {
    let is_weighted = group.values().any(|member| member.weight.is_some());
    group[backend].weight.unwrap_or(if is_weighted { 0.0 } else { replicas_of(&group[backend]) })
}

fn replicas_of(deployment: &Deployment) -> f64 {
    let count = |key: &str| deployment.backend.get(key).and_then(Value::as_array).map_or(1, Vec::len);
    (count("urls") * count("api_keys")) as f64
}

/// Makes two deployments one backend, if they differ only in their URL or only in their key.
fn absorb(known: &mut Deployment, new: &Deployment) -> bool {
    let is_alike = known.model == new.model && known.defaults == new.defaults && known.order == new.order;
    if !is_alike || known.weight.is_some() || new.weight.is_some() {
        return false;
    }
    for (one, many) in [("url", "urls"), ("api_key", "api_keys")] {
        let rest = |backend: &Map<String, Value>| {
            let mut rest = backend.clone();
            rest.retain(|key, _| key != one && key != many);
            rest
        };
        let listed = known.backend.get(many).and_then(Value::as_array).cloned();
        let listed = listed.or_else(|| Some(vec![known.backend.get(one)?.clone()]));
        let Some((mut listed, own)) = listed.zip(new.backend.get(one)) else { continue };
        if rest(&known.backend) != rest(&new.backend) {
            continue;
        }
        if listed.contains(own) {
            return true;
        }
        listed.push(own.clone());
        if listed.iter().all(|value| value != "") {
            known.backend.shift_remove(one);
            known.backend.insert(many.into(), listed.into());
            return true;
        }
    }
    false
}

/// A name for a backend or a route, made from a model's.
fn free_name(model: &str, taken: &mut IndexSet<String>) -> String {
    let letters = model.replace('*', "any").replace(|it: char| !it.is_alphanumeric() && !"._".contains(it), "-");
    let wanted = Some(letters.trim_matches('-')).filter(|it| !it.is_empty()).unwrap_or("model");
    let wanted = wanted[..wanted.floor_char_boundary(100)].to_string();
    let mut names = [wanted.clone()].into_iter().chain((2..).map(|count| format!("{wanted}-{count}")));
    let name = names.find(|name| !taken.contains(name)).unwrap_or_default();
    taken.insert(name.clone());
    name
}
