//! Small models write `"5"` for 5. A value that does not fit its schema is converted, if nothing is lost and it then does.

use std::collections::BTreeSet;

use jsonschema::Validator;
use serde_json::Value;

/// A list that was given as text may hold numbers that were, too.
const PASSES: usize = 3;

pub fn convert(arguments: &mut Value, validator: &Validator) {
    let misfits = |arguments: &Value| -> BTreeSet<String> {
        validator.iter_errors(arguments).map(|error| error.instance_path().to_string()).collect()
    };
    for _ in 0..PASSES {
        let mut originals = Vec::new();
        for place in misfits(arguments) {
            if let Some((converted, value)) = arguments.pointer_mut(&place).and_then(|it| Some((other_form(it)?, it))) {
                originals.push((place, std::mem::replace(value, converted)));
            }
        }
        let still_wrong = misfits(arguments);
        let tried = originals.len();
        originals.retain(|(place, _)| still_wrong.contains(place));
        let has_helped = originals.len() < tried;
        // The model is told what is wrong with what it wrote.
        for (place, original) in originals {
            if let Some(value) = arguments.pointer_mut(&place) {
                *value = original.clone();
            }
        }
        if !has_helped {
            break;
        }
    }
}

fn other_form(value: &Value) -> Option<Value> {
    let Value::String(text) = value else {
        // The digits of 1.10 are gone by now.
        return (value.is_i64() || value.is_u64() || value.is_boolean()).then(|| value.to_string().into());
    };
    let digits = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').to_string() } else { text.into() }
    };
    match serde_json::from_str(text) {
        Ok(Value::Number(number)) => {
            let shortest = digits(text.trim());
            (digits(&number.to_string()) == shortest).then(|| serde_json::from_str(&shortest).ok())?
        }
        Ok(Value::String(_)) => None,
        Ok(other) => Some(other),
        Err(_) => text.to_lowercase().parse().ok().map(Value::Bool),
    }
}
