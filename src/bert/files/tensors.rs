//! Reads safetensors piece by piece, so that the floats are never in memory together.

use std::{fs::File, io::Read, ops::Range, os::unix::fs::FileExt, path::Path};

use half::{bf16, f16};
use safetensors::{
    Dtype,
    tensor::{Metadata, TensorInfo},
};

use super::{Weights, finite, wrong_size};
use crate::{Bert, bytes::ByteRows, kernels::portable::Portable, packing::Columns};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
const ROWS_AT_A_TIME: usize = 256;

struct Tensors {
    file: File,
    header: Metadata,
    data_start: u64,
}

impl Bert {
    pub fn from_safetensors(path: &Path, config: serde_json::Value) -> Result<Self, String> {
        if config["hidden_act"] != "gelu"
            || config["position_embedding_type"].as_str().is_some_and(|kind| kind != "absolute")
        {
            return Err("only BERT with GELU and absolute positions is supported".into());
        }
        let shape = serde_json::from_value(config).map_err(|error| format!("its config.json: {error}"))?;
        Self::assemble(shape, &Tensors::open(path).map_err(|error| error.to_string())?)
    }
}

impl Tensors {
    fn open(path: &Path) -> std::io::Result<Self> {
        let mut file = File::open(path)?;
        let mut length = [0; 8];
        file.read_exact(&mut length)?;
        let header_length = u64::from_le_bytes(length).min(MAX_HEADER_BYTES);
        let header: Metadata = serde_json::from_reader(std::io::BufReader::new((&file).take(header_length)))
            .map_err(|error| std::io::Error::other(format!("it has no valid header: {error}")))?;
        let data_start = length.len() as u64 + header_length;
        if file.metadata()?.len().checked_sub(data_start) != Some(header.data_len() as u64) {
            return Err(std::io::Error::other("it is not as long as its header says"));
        }
        Ok(Self { file, header, data_start })
    }

    fn find(&self, name: &str) -> Result<&TensorInfo, String> {
        let tensor = self.header.info(name).or_else(|| self.header.info(&format!("bert.{name}")));
        tensor.ok_or_else(|| format!("it has no tensor {name}"))
    }

    fn read(&self, name: &str, numbers: Range<usize>) -> Result<Vec<f32>, String> {
        let tensor = self.find(name)?;
        let size = tensor.dtype.bitsize() / 8;
        let mut bytes = vec![0; numbers.len() * size];
        let start = self.data_start + (tensor.data_offsets.0 + numbers.start * size) as u64;
        self.file.read_exact_at(&mut bytes, start).map_err(|error| error.to_string())?;
        let halves = bytes.as_chunks().0.iter();
        let floats = match tensor.dtype {
            Dtype::F32 => bytes.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect(),
            Dtype::F16 => halves.map(|bytes| f16::from_le_bytes(*bytes).to_f32()).collect(),
            Dtype::BF16 => halves.map(|bytes| bf16::from_le_bytes(*bytes).to_f32()).collect(),
            other => return Err(format!("{name} is of the unsupported type {other:?}")),
        };
        finite(name, floats)
    }
}

impl Weights for Tensors {
    fn floats(&self, name: &str, length: usize) -> Result<Vec<f32>, String> {
        if self.find(name)?.shape.iter().product::<usize>() != length {
            return Err(wrong_size(name));
        }
        self.read(name, 0..length)
    }

    fn table(&self, name: &str, width: usize) -> Result<ByteRows, String> {
        let count = match self.find(name)?.shape[..] {
            [count, found] if found == width => count,
            _ => return Err(wrong_size(name)),
        };
        let mut table = ByteRows::with_capacity(count, width);
        for first in (0..count).step_by(ROWS_AT_A_TIME) {
            let end = count.min(first + ROWS_AT_A_TIME);
            table.append::<Portable>(&self.read(name, first * width..end * width)?);
        }
        Ok(table)
    }

    fn columns(&self, name: &str, inputs: usize, outputs: usize) -> Result<Columns, String> {
        let weights = self.floats(&format!("{name}.weight"), inputs.saturating_mul(outputs))?;
        Ok(Columns { inputs, weights, steps: None })
    }
}
