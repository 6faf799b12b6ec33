//! Reads BERT's weights from the files in which it is published.

mod graph;
mod tensors;

use super::{bytes::ByteRows, packing::Columns};

/// A file of tensors, under the names that `transformers` gives them.
pub trait Weights {
    fn floats(&self, name: &str, length: usize) -> Result<Vec<f32>, String>;
    /// In unsigned bytes.
    fn table(&self, name: &str, width: usize) -> Result<ByteRows, String>;
    /// The weights of the linear layer with this name.
    fn columns(&self, name: &str, inputs: usize, outputs: usize) -> Result<Columns, String>;
}

/// Rounding to bytes would hide a number that is not finite.
fn finite(name: &str, floats: Vec<f32>) -> Result<Vec<f32>, String> {
    let are_finite = floats.iter().fold(true, |so_far, float| so_far & float.is_finite());
    if are_finite { Ok(floats) } else { Err(format!("{name} holds a number that is not finite")) }
}

fn wrong_size(name: &str) -> String {
    format!("the size of {name} does not agree with config.json")
}
