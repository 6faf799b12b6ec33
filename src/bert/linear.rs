//! A linear layer: bytes times bytes, tile by tile, and back to floats.

use super::{
    bytes::{ByteRows, Scale},
    kernels::{GROUP_DEPTH, Group, Kernel, MAX_TILE_SUMS, Tile},
    lanes::{LANES, Lanes},
};

/// Some tens of microseconds of work.
const PRODUCTS_BETWEEN_PAUSES: usize = 2 << 20;

pub struct Linear {
    /// Strip after strip.
    pub groups: Vec<Group>,
    pub strips: Vec<Strip>,
}

/// What turns the sums for sixteen outputs into floats.
#[derive(Clone, Default)]
#[repr(align(64))]
pub struct Strip {
    /// Of each column's weights.
    pub sums: [i32; LANES],
    pub steps: Lanes,
    pub bias: Lanes,
}

impl Linear {
    /// `finish` makes each number of `output` from the one that was there and the product.
    #[inline(always)]
    pub fn apply<K: Kernel>(
        &self,
        kernel: K,
        input: &ByteRows,
        output: &mut [f32],
        pause: &dyn Fn(),
        finish: impl Fn(f32, f32) -> f32,
    ) {
        let depth = input.width / GROUP_DEPTH;
        let quads = input.bytes.as_chunks::<GROUP_DEPTH>().0;
        let output = output.as_chunks_mut::<LANES>().0;
        let tiles = input.count().div_ceil(K::TILE_ROWS);
        let mut sums = [[0; LANES]; MAX_TILE_SUMS];
        let mut products_since_pause = 0;
        for (panel, groups) in self.groups.chunks_exact(K::TILE_STRIPS * depth).enumerate() {
            let first_strip = panel * K::TILE_STRIPS;
            let strips = &self.strips[first_strip..][..K::TILE_STRIPS];
            // Tiles of equal height, because one of a single row would wait for each of its own sums.
            let mut first_row = 0;
            for tiles_left in (1..=tiles).rev() {
                let height = (input.count() - first_row).div_ceil(tiles_left);
                let tile = Tile { rows: &quads[first_row * depth..][..height * depth], groups };
                kernel.multiply(tile, height, &mut sums);
                for (row, sums) in (first_row..first_row + height).zip(sums.chunks_exact(K::TILE_STRIPS)) {
                    let output = &mut output[row * self.strips.len() + first_strip..][..K::TILE_STRIPS];
                    for strip in 0..K::TILE_STRIPS {
                        let products = strips[strip].floats::<K>(&sums[strip], input.scales[row]);
                        let mut values = output[strip];
                        for lane in 0..LANES {
                            values[lane] = finish(values[lane], products[lane]);
                        }
                        output[strip] = values;
                    }
                }
                first_row += height;
            }
            products_since_pause += input.count() * input.width * K::TILE_STRIPS * LANES;
            if products_since_pause >= PRODUCTS_BETWEEN_PAUSES {
                products_since_pause = 0;
                pause();
            }
        }
        pause();
    }
}

impl Strip {
    #[inline(always)]
    fn floats<K: Kernel>(&self, sums: &[i32; LANES], input: Scale) -> Lanes {
        let mut floats = [0.0; LANES];
        for lane in 0..LANES {
            let centred = sums[lane].wrapping_sub(self.sums[lane].wrapping_mul(input.zero));
            floats[lane] = K::multiply_add(centred as f32, input.step * self.steps[lane], self.bias[lane]);
        }
        floats
    }
}
