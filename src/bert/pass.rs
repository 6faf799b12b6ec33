//! The forward pass. The tokens of all texts are rows of one matrix, and only attention knows where a text ends.

use super::{
    Bert, Layer,
    attention::Attention,
    bytes::ByteRows,
    kernels::Kernel,
    lanes::{gelu, padded},
    linear::Linear,
    norm::Norm,
};

/// So many tokens go through a layer at a time, so that what they need stays in the core's own cache.
const BLOCK_ROWS: usize = 48;

/// The last layer's output for each token.
pub struct States {
    values: Vec<f32>,
    width: usize,
}

impl States {
    /// Text after text.
    pub fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.values.chunks_exact(padded(self.width)).map(|row| &row[..self.width])
    }
}

struct Pass<'a, K> {
    kernel: K,
    pause: &'a dyn Fn(),
    narrow_bytes: ByteRows,
    wide_bytes: ByteRows,
    wide: Vec<f32>,
}

impl Bert {
    pub(super) fn pass<K: Kernel>(&self, kernel: K, texts: &[&[u32]], pause: &dyn Fn()) -> Option<States> {
        let width = padded(self.shape.hidden_size);
        let inner = padded(self.shape.intermediate_size);
        let count: usize = texts.iter().map(|tokens| tokens.len()).sum();
        let block_rows = count.min(BLOCK_ROWS);
        let mut pass = Pass {
            kernel,
            pause,
            narrow_bytes: ByteRows::with_capacity(block_rows, width),
            wide_bytes: ByteRows::with_capacity(block_rows, inner),
            wide: vec![0.0; block_rows * inner],
        };
        let mut states = vec![0.0; count * width];
        kernel.enter(
            #[inline(always)]
            || self.look_up(texts, &mut states),
        )?;
        pass.normalise(&self.norm, &mut states);
        let mut attention = Attention::new(self.shape, count);
        let blocks = || (0..count).step_by(BLOCK_ROWS).map(|row| row * width..count.min(row + BLOCK_ROWS) * width);
        for layer in &self.layers {
            for block in blocks() {
                quantise(kernel, &states[block.clone()], &mut pass.narrow_bytes);
                pass.project(&layer.query, &mut attention.queries[block.clone()]);
                pass.project(&layer.key, &mut attention.keys[block.clone()]);
                pass.project(&layer.value, &mut attention.values[block]);
            }
            let attended = attention.attend(kernel, texts.iter().map(|tokens| tokens.len()), pause);
            for block in blocks() {
                pass.finish_layer(layer, &attended[block.clone()], &mut states[block]);
            }
        }
        Some(States { values: states, width: self.shape.hidden_size })
    }

    #[inline(always)]
    fn look_up(&self, texts: &[&[u32]], states: &mut [f32]) -> Option<()> {
        let tokens = texts.iter().flat_map(|tokens| tokens.iter().enumerate());
        for ((position, token), state) in tokens.zip(states.chunks_exact_mut(padded(self.shape.hidden_size))) {
            self.words.add_row(*token as usize, state)?;
            self.token_types.add_row(0, state)?;
            self.positions.add_row(position, state)?;
        }
        Some(())
    }
}

impl<K: Kernel> Pass<'_, K> {
    fn finish_layer(&mut self, layer: &Layer, attended: &[f32], states: &mut [f32]) {
        let kernel = self.kernel;
        quantise(kernel, attended, &mut self.narrow_bytes);
        self.add_product(&layer.attention_out, &self.narrow_bytes, states);
        self.normalise(&layer.attention_norm, states);
        quantise(kernel, states, &mut self.narrow_bytes);
        let wide = &mut self.wide[..self.narrow_bytes.count() * self.wide_bytes.width];
        kernel.enter(
            #[inline(always)]
            || {
                layer.widen.apply(kernel, &self.narrow_bytes, wide, self.pause, |_, product| product);
                for value in wide.iter_mut() {
                    *value = gelu::<K>(*value);
                }
            },
        );
        quantise(kernel, wide, &mut self.wide_bytes);
        self.add_product(&layer.narrow, &self.wide_bytes, states);
        self.normalise(&layer.norm, states);
    }

    fn project(&self, linear: &Linear, output: &mut [f32]) {
        self.kernel.enter(
            #[inline(always)]
            || linear.apply(self.kernel, &self.narrow_bytes, output, self.pause, |_, product| product),
        );
    }

    /// Adding to what is there makes the residual connection.
    fn add_product(&self, linear: &Linear, input: &ByteRows, states: &mut [f32]) {
        self.kernel.enter(
            #[inline(always)]
            || linear.apply(self.kernel, input, states, self.pause, |state, product| state + product),
        );
    }

    fn normalise(&self, norm: &Norm, states: &mut [f32]) {
        self.kernel.enter(
            #[inline(always)]
            || norm.apply::<K>(states),
        );
    }
}

fn quantise<K: Kernel>(kernel: K, values: &[f32], bytes: &mut ByteRows) {
    kernel.enter(
        #[inline(always)]
        || bytes.fill::<K>(values),
    );
}
