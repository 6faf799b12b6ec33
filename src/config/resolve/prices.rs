//! A backend's `price`, and `price_list`.

use std::sync::Arc;

use pointsman_wire::relay::{Picture, Service};

use super::{Place, Resolver, file};
use crate::{Backend, PicturePrice, Price, PriceList, Rates};

/// No model is this cheap, so a price below it was meant for one token.
const LOWEST_LIKELY_PRICE: f64 = 0.001;

impl Resolver<'_> {
    pub(super) fn read_price_list(&mut self, named: &str) -> Option<Arc<PriceList>> {
        let place = Place::top("price_list");
        if named.contains("://") {
            return self.accept(place, Err("name a file. `pointsman prices URL --write` then saves the list in it"));
        }
        let text = self.read(place.clone(), named)?;
        let list = PriceList::parse(&text).map_err(|(line, flaw)| format!("{named}:{line}: {flaw}"));
        self.accept(place, list).map(Arc::new)
    }

    pub(super) fn price_from_list(&mut self, place: &Place, backend: &mut Backend) {
        let Some(list) = self.price_list.clone() else { return };
        match backend.model() {
            None => backend.price_list = Some(list),
            Some(model) if backend.price.is_none() => {
                let found =
                    list.find(backend, model).map_err(|(line, flaw)| format!("line {line} of the price list: {flaw}"));
                let listed = self.accept(place.key("model"), found).and_then(Result::ok);
                let price = listed.and_then(|listed| listed.price.clone());
                backend.price = price.filter(|price| lacking(&price.rates, backend).is_empty());
            }
            Some(_) => {}
        }
    }

    pub(super) fn price(&mut self, place: &Place, written: file::Price, backend: &Backend) -> Price {
        self.check_rates(place.clone(), &written.rates, backend);
        let tiers = written.above.map(file::OneOrMany::into_vec).unwrap_or_default();
        for (index, tier) in tiers.iter().enumerate() {
            let place = if tiers.len() > 1 { place.key("above").item(index) } else { place.key("above") };
            if tier.tokens == 0 || tiers[..index].iter().any(|earlier| earlier.tokens == tier.tokens) {
                self.error(
                    place.clone(),
                    "each tier needs `tokens` of its own: the length of prompt above which it applies",
                );
            }
            if tier.rates.named().count() > tier.rates.of_tokens().count() {
                self.error(place.clone(), "a tier has only prices of tokens");
            }
            self.check_rates(place, &tier.rates, backend);
        }
        self.check_pictures(&place.key("pictures"), &written.pictures, &written.rates);
        Price { pictures: written.pictures, ..Price::new(written.rates, tiers) }
    }

    fn check_pictures(&mut self, place: &Place, pictures: &[PicturePrice], rates: &Rates) {
        if !pictures.is_empty() && rates.image.is_none() {
            self.error(place.clone(), "add `image` beside it, the price of any other picture");
        }
        for (index, picture) in pictures.iter().enumerate() {
            if picture.exactness() == 0 {
                self.error(place.item(index), "name a `size`, a `quality` or both");
            }
            // Such an entry would fit no request, so its pictures would be charged at another price.
            let mut words = picture.size.iter().chain(&picture.quality);
            if let Some(word) = words.find(|word| !Picture::can_have(word)) {
                let message =
                    format!("no picture has `{}`. Write one word, such as 1024x1792 or hd", word.escape_debug());
                self.error(place.item(index), message);
            }
        }
    }

    fn check_rates(&mut self, place: Place, rates: &Rates, backend: &Backend) {
        for message in lacking(rates, backend) {
            self.error(place.clone(), message);
        }
        let mut of_a_million = rates.of_tokens().chain(rates.characters.map(|amount| ("characters", amount)));
        if let Some((key, amount)) = of_a_million.find(|(_, amount)| *amount > 0.0 && *amount < LOWEST_LIKELY_PRICE) {
            let meant = (amount * 1e15).round() / 1e9;
            let unit = if key == "characters" { key } else { "tokens" };
            let message = format!("prices are for a million {unit}. If {amount} is the price of one, write {meant}");
            self.diagnostics.warn(place.key(key), message);
        }
    }
}

/// What must be added for the rates to price all that the backend serves.
pub fn lacking(rates: &Rates, backend: &Backend) -> Vec<String> {
    let of_tokens = |key: &str| format!("add `{key}`, the price of a million tokens of it. Write 0 if they are free");
    let writes = backend.chats() || backend.serves(Service::Completions);
    let mut messages = Vec::new();
    if rates.input.is_none() && (writes || backend.serves(Service::Embeddings) || backend.serves(Service::Moderations))
    {
        messages.push(of_tokens("input"));
    } else if rates.input.is_none() {
        let units = [
            (Service::Audio, rates.minute.or(rates.characters), "`minute` or `characters`"),
            (Service::Images, rates.image, "`image`"),
            (Service::Rerank, rates.search, "`search`"),
        ];
        let unpriced = units.into_iter().filter(|(service, rate, _)| backend.serves(*service) && rate.is_none());
        messages.extend(unpriced.map(|(_, _, keys)| format!("add {keys}, or else `input` for a million tokens")));
    }
    if writes && rates.output.is_none() {
        messages.push(of_tokens("output"));
    }
    messages
}
