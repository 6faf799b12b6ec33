//! Leaves out the settings that the model refuses.

use pointsman_base::error::ApiError;

use crate::{
    Json, Protocol,
    json::Object,
    tables::refusals::{Feature, SETTINGS},
    writing::Writing,
};

pub fn mend(protocol: Protocol, fields: &mut Object, writing: &mut Writing) -> Result<(), ApiError> {
    if writing.refused.is_empty() {
        return Ok(());
    }
    for (feature, place) in SETTINGS {
        let (outer, inner) = place.split_once('.').map_or((*place, None), |(outer, inner)| (outer, Some(inner)));
        if !writing.refuses(*feature) || !fields[outer].exists() || !writing.owns(fields, outer) {
            continue;
        }
        let value = inner.map_or_else(|| fields[outer].clone(), |inner| fields[outer].get(inner));
        match feature {
            _ if !value.exists() => continue,
            // Without it, a response would be stored.
            Feature::ChatStore if protocol != Protocol::Chat => continue,
            Feature::Stop if !writing.can_apply_stops => continue,
            Feature::Stop => writing.stops.add(&value)?,
            _ => {}
        }
        match inner {
            Some(inner) => fields.remove_inside(outer, inner),
            None => drop(fields.remove(outer)),
        }
        writing.dropped.add(usual_name(*feature, place));
    }
    mend_blank_stops(fields, writing)
}

/// A client never wrote Gemini's names.
fn usual_name(feature: Feature, place: &'static str) -> &'static str {
    let is_same = |other: &str| place.to_lowercase().ends_with(&other.replace('_', ""));
    let mut names = SETTINGS.iter().filter(|(own, _)| *own == feature).map(|(_, name)| *name);
    names.find(|name| place.starts_with("generationConfig") && is_same(name)).unwrap_or(place)
}

fn mend_blank_stops(fields: &mut Object, writing: &mut Writing) -> Result<(), ApiError> {
    const KEY: &str = "stop_sequences";
    if !writing.refuses(Feature::BlankStop) || !writing.owns(fields, KEY) {
        return Ok(());
    }
    let (blank, others): (Vec<Json>, Vec<Json>) = fields[KEY].items().partition(|stop| stop.text().trim().is_empty());
    if !blank.is_empty() {
        writing.stops.add(&Json::list(blank))?;
        writing.dropped.add(KEY);
        fields.remove(KEY);
        fields.set(KEY, Some(others).filter(|others| !others.is_empty()));
    }
    Ok(())
}
