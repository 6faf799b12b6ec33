//! LiteLLM lists each size and quality of a model as a model of its own, such as `hd/1024-x-1792/dall-e-3`.

use pointsman_wire::relay::Picture;

use super::{Entry, Flaw, Listed};
use crate::{PicturePrice, Price, Rates};

/// What the name of such an entry says.
pub struct Variant<'a> {
    pub model: &'a str,
    quality: Option<&'a str>,
    width: u32,
    height: u32,
}

impl<'a> Variant<'a> {
    pub fn in_name(name: &'a str) -> Option<Self> {
        let (before, after) = name.split_once("-x-")?;
        let (quality, width) = before.split_once('/').map_or((None, before), |(quality, width)| (Some(quality), width));
        let (height, model) = after.split_once('/')?;
        // Bedrock's go by a number of steps too, which OpenAI's protocol cannot ask for.
        let is_usable = quality.is_none_or(Picture::can_have) && !model.contains("-steps/");
        is_usable.then_some(Self { model, quality, width: width.parse().ok()?, height: height.parse().ok()? })
    }

    pub fn pixels(&self) -> f64 {
        f64::from(self.width) * f64::from(self.height)
    }

    pub fn at(&self, image: f64) -> PicturePrice {
        let size = Some(format!("{}x{}", self.width, self.height));
        PicturePrice { size, quality: self.quality.map(String::from), image }
    }
}

/// Gives one provider's entry among those of a model the prices of its pictures, unless it is priced by the token.
pub fn add_pictures(entries: &mut Vec<Entry>, provider: String, pictures: Result<Vec<PicturePrice>, Flaw>) {
    let at = entries.iter().position(|entry| entry.provider == provider).unwrap_or_else(|| {
        entries.push(Entry { provider, listed: Ok(Listed { price: None, context_window: None }) });
        entries.len() - 1
    });
    let Ok(listed) = &mut entries[at].listed else { return };
    if listed.price.as_ref().is_some_and(Price::charges_tokens) {
        return;
    }
    match pictures {
        Ok(pictures) => {
            // Where the model has no price of its own, a picture that is not listed must not come cheap.
            let dearest = pictures.iter().map(|picture| picture.image).reduce(f64::max);
            let image = listed.price.as_ref().and_then(|price| price.rates.image).or(dearest);
            listed.price = Some(Price { pictures, ..Price::new(Rates { image, ..Rates::default() }, Vec::new()) });
        }
        Err(flaw) => entries[at].listed = Err(flaw),
    }
}
