//! What a list would change: in one backend, and in the copy of the list that the config names.

use pointsman_config::{Backend, Config, Listed, Price, PriceList, lacking_rates, with_backend_keys, with_new_price};

#[derive(Default)]
pub struct Change {
    /// Keys that the backend lacks, with their values.
    pub additions: Vec<(&'static str, String)>,
    /// The list's, where the backend's own differs.
    pub new_price: Option<String>,
    pub notes: Vec<String>,
}

impl Change {
    /// `is_listed` says that the config names a price list, which prices a backend that has none of its own.
    pub fn of(backend: &Backend, listed: &Listed, is_listed: bool, updates: bool) -> Self {
        let mut change = Self::default();
        let fitting = listed.price.as_ref().filter(|price| lacking_rates(&price.rates, backend).is_empty());
        match (&backend.price, fitting) {
            (None, Some(price)) if is_listed => {
                change.note(format!("is priced by the `price_list`: {}", price.written()))
            }
            (None, Some(price)) => change.additions.push(("price", price.written())),
            (None, None) => change.note("unpriced: the list has the model, but no price for it".into()),
            (Some(own), Some(price)) if own != price => {
                change.new_price = Some(price.written());
                change.note(match updates {
                    true => format!("price: {}", difference(Some(own), Some(price))),
                    false => format!("keeps its own price, where the list has {}", price.written()),
                });
            }
            (Some(_), Some(_)) => change.note("has the list's price".into()),
            (Some(_), None) => change.note("keeps its own price".into()),
        }
        let window = listed.context_window.filter(|_| backend.context_window.is_none() && backend.chats());
        change.additions.extend(window.map(|tokens| ("context_window", tokens.to_string())));
        change
    }

    pub fn noting(note: String) -> Self {
        Self { notes: vec![note], ..Self::default() }
    }

    fn note(&mut self, note: String) {
        self.notes.push(note);
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.additions.iter().map(|(key, value)| format!("{key}: {value}")).chain(self.notes.iter().cloned())
    }

    pub fn made_in(&self, mut text: String, backend: &str) -> Result<String, String> {
        let by_hand = |what: &str| format!("`{backend}` is not written out plainly there, so {what} by hand");
        if let Some(price) = &self.new_price {
            text = with_new_price(&text, backend, price).ok_or_else(|| by_hand("change its price"))?;
        }
        if !self.additions.is_empty() {
            text = with_backend_keys(&text, backend, &self.additions).ok_or_else(|| by_hand("add its lines"))?;
        }
        Ok(text)
    }
}

fn difference(old: Option<&Price>, new: Option<&Price>) -> String {
    let written = |price: Option<&Price>| price.map_or("none".into(), Price::written);
    format!("{} -> {}", written(old), written(new))
}

/// Each price that a backend takes from the saved list, and that the new one changes or drops.
pub fn between_lists(config: &Config, saved: &PriceList, new: &PriceList) -> Vec<Vec<String>> {
    let mut all: Vec<&str> = saved.models().collect();
    all.sort_unstable();
    let mut rows = Vec::new();
    for backend in config.backends.iter().filter(|backend| backend.price.is_none() || backend.model().is_none()) {
        let own = backend.model();
        for model in if own.is_some() { own.as_slice() } else { &all } {
            let (old, new) = (saved.price_at(backend, model), new.price_at(backend, model));
            if old != new && (old.is_some() || own.is_some()) {
                rows.push(vec![
                    backend.name.to_string(),
                    format!("{}: {}", model.escape_debug(), difference(old, new)),
                ]);
            }
        }
    }
    rows
}
