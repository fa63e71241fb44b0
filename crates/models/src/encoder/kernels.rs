//! The arithmetic of a transformer, on rten's kernels. Matrices are flat, with a row for each token.
//! A "GEMM" is a matrix multiplication.

use std::ops::Range;

use anyhow::Result;
use multiversion::multiversion;
use rayon::prelude::*;
use rten_gemm::{
    GemmExecutor, GemmInputA, GemmInputB, GemmUninitOptions, PackedBMatrix, QuantParams,
};
use rten_simd::SimdOp;
use rten_tensor::{Matrix, MatrixLayout};
use rten_vecmath::{MinMax, Normalize, NormalizeOptions, Softmax, Sum, SumSquareSub};

use super::weights::Weights;

thread_local! {
    // Making one asks the processor what it supports, which is slow in a virtual machine.
    static INTEGER_GEMM: GemmExecutor<u8, i8, i32> = GemmExecutor::new();
    static FLOAT_GEMM: GemmExecutor<f32> = GemmExecutor::new();
}

/// A linear layer with 8-bit weights, each output's on a scale of its own.
pub(super) struct Dense {
    weight: PackedBMatrix<i8>,
    scales: Vec<f32>,
    bias: Vec<f32>,
}

impl Dense {
    /// Layers with the same input may be loaded as one, whose output has theirs side by side.
    pub fn load(weights: &Weights, names: &[String]) -> Result<Self> {
        let gemm = GemmExecutor::<u8, i8, i32>::new();
        // Without VNNI, x86 sums pairs of products in 16 bits, which full-range weights would overflow.
        let max_weight = if gemm.may_saturate() { 63.0 } else { 127.0 };
        let mut quantized = Vec::new();
        let mut scales = Vec::new();
        let mut bias = Vec::new();
        for name in names {
            let table = weights.table(&format!("{name}.weight"))?;
            bias.extend(weights.bias(name, table.rows)?);
            for row in table.read(0, table.rows)?.chunks(table.columns) {
                let (least, most) = MinMax::new(row).dispatch();
                let scale = most.max(-least).max(f32::EPSILON) / max_weight;
                quantized.extend(row.iter().map(|weight| (weight / scale).round() as i8));
                scales.push(scale);
            }
        }
        let shape = [scales.len(), quantized.len() / scales.len()];
        let weight = gemm.prepack_b(Matrix::from_data(shape, &quantized[..]).transposed());
        Ok(Self { weight, scales, bias })
    }

    pub fn outputs(&self) -> usize {
        self.bias.len()
    }

    /// Each token is quantised on a scale of its own, so one with large values blurs no other.
    pub fn apply(&self, input: &[f32]) -> Result<Vec<f32>> {
        let inputs = self.weight.rows();
        let tokens = input.len() / inputs;
        let mut quantized = Vec::with_capacity(input.len());
        let mut token_scales = Vec::with_capacity(tokens);
        let mut zero_points = Vec::with_capacity(tokens);
        for row in input.chunks(inputs) {
            let (least, most) = MinMax::new(row).dispatch();
            let least = least.min(0.0);
            let scale = (most.max(0.0) - least).max(f32::EPSILON) / 255.0;
            // The byte that stands for 0.0.
            let zero_point = (-least / scale).round() as u8;
            quantize(row, scale, zero_point, &mut quantized);
            token_scales.push(scale);
            zero_points.push(zero_point);
        }

        let length = tokens * self.outputs();
        let mut buffer = Vec::with_capacity(length);
        let space = &mut buffer.spare_capacity_mut()[..length];
        let products = INTEGER_GEMM.with(|gemm| {
            gemm.gemm_uninit(
                space,
                GemmInputA::Unpacked(Matrix::from_data([tokens, inputs], &quantized[..])),
                GemmInputB::Packed(&self.weight),
                GemmUninitOptions {
                    a_quant: Some(QuantParams { zero_point: &zero_points }),
                    ..GemmUninitOptions::default()
                },
            )
        })?;

        let mut output = Vec::with_capacity(length);
        for (row, token_scale) in products.chunks(self.outputs()).zip(token_scales) {
            dequantize(row, token_scale, self, &mut output);
        }
        Ok(output)
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn quantize(row: &[f32], scale: f32, zero_point: u8, quantized: &mut Vec<u8>) {
    let steps_per_unit = scale.recip();
    let zero = f32::from(zero_point);
    quantized.extend(row.iter().map(|value| nearest_byte(value * steps_per_unit + zero)));
}

#[multiversion(targets("x86_64+avx2"))]
fn dequantize(sums: &[i32], token_scale: f32, layer: &Dense, output: &mut Vec<f32>) {
    let columns = sums.iter().zip(&layer.scales).zip(&layer.bias);
    output.extend(columns.map(|((&sum, scale), bias)| sum as f32 * token_scale * scale + bias));
}

/// Shares out a matrix's rows among the threads, for steps that treat each token by itself. `work`
/// gets the range of `matrix` that holds its rows.
pub(super) fn by_tokens(
    matrix: &[f32],
    width: usize,
    work: impl Fn(Range<usize>) -> Result<Vec<f32>> + Sync,
) -> Result<Vec<f32>> {
    /// The kernel multiplies this many rows at once.
    const TILE: usize = 6;
    let rows_per_thread = (matrix.len() / width).div_ceil(rayon::current_num_threads());
    let part_length = width * rows_per_thread.next_multiple_of(TILE);
    let starts = (0..matrix.len()).into_par_iter().step_by(part_length);
    let parts = starts.map(|start| work(start..matrix.len().min(start + part_length)));
    Ok(parts.collect::<Result<Vec<_>>>()?.concat())
}

/// Unlike `round`, this compiles to vector instructions on every processor.
fn nearest_byte(value: f32) -> u8 {
    /// From here up, a float has no fraction, so its low bits are the rounded value.
    const WHOLE: f32 = (1 << 23) as f32;
    (value.clamp(0.0, 255.0) + WHOLE).to_bits() as u8
}

/// Layer normalisation.
pub(super) struct Norm {
    scale: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

impl Norm {
    pub fn load(weights: &Weights, name: &str, epsilon: f32) -> Result<Self> {
        let scale = weights.floats(&format!("{name}.weight"))?;
        Ok(Self { bias: weights.bias(name, scale.len())?, scale, epsilon })
    }

    pub fn apply(&self, mut rows: Vec<f32>) -> Vec<f32> {
        let width = self.scale.len();
        for row in rows.chunks_mut(width) {
            let mean = Sum::new(row).dispatch() / width as f32;
            let variance = SumSquareSub::new(row, mean).dispatch() / width as f32;
            let options = NormalizeOptions {
                pre_scale_bias: mean,
                scale: (variance + self.epsilon).sqrt().recip(),
                element_scale: Some(&self.scale),
                element_bias: Some(&self.bias),
                ..NormalizeOptions::default()
            };
            Normalize::new_mut(row, options).dispatch();
        }
        rows
    }
}

/// Adds value by value. Where `added` is shorter, or empty, the rest stays as it is.
pub(super) fn sum(mut rows: Vec<f32>, added: &[f32]) -> Vec<f32> {
    rows.iter_mut().zip(added).for_each(|(value, more)| *value += more);
    rows
}

/// Returns `scale` times the product, which is written to the spare capacity of `buffer`.
fn multiply<'a>(
    left: Matrix,
    right: Matrix,
    scale: f32,
    buffer: &'a mut Vec<f32>,
) -> Result<&'a mut [f32]> {
    let space = &mut buffer.spare_capacity_mut()[..left.rows() * right.cols()];
    let options = GemmUninitOptions { alpha: scale, ..GemmUninitOptions::default() };
    let (left, right) = (GemmInputA::Unpacked(left), GemmInputB::Unpacked(right));
    Ok(FLOAT_GEMM.with(|gemm| gemm.gemm_uninit(space, left, right, options))?)
}

/// A projected token has three parts side by side, in this order. Each has a slice for every head.
const QUERY: usize = 0;
const KEY: usize = 1;
const VALUE: usize = 2;
const PARTS: usize = 3;

/// Multi-head attention.
pub(super) struct Attention {
    pub width: usize,
    pub heads: usize,
    /// How far a token looks to either side, if not everywhere.
    pub reach: Option<usize>,
    /// The base of rotary position embeddings, in a model that has them.
    pub rotary_base: Option<f32>,
}

impl Attention {
    /// `projected` has each token's query, key and value. Returns the rows of the first `wanted` tokens.
    pub fn apply(&self, mut projected: Vec<f32>, wanted: usize) -> Result<Vec<f32>> {
        let Self { width, heads, .. } = *self;
        let head_width = width / heads;
        let tokens = projected.len() / (PARTS * width);
        if let Some(base) = self.rotary_base {
            self.rotate(&mut projected, base);
        }
        let projected = Matrix::from_data([tokens, PARTS * width], &projected[..]);
        let attend_with_head = |head_start: usize| {
            let mut score_buffer = Vec::with_capacity(wanted * tokens);
            let mut head_buffer = Vec::with_capacity(wanted * head_width);
            let head_slice = |part: usize, rows: usize| {
                let start = part * width + head_start;
                projected.slice((..rows, start..start + head_width))
            };
            let queries = head_slice(QUERY, wanted);
            let keys = head_slice(KEY, tokens);
            let values = head_slice(VALUE, tokens);

            let scale = (head_width as f32).sqrt().recip();
            let scores = multiply(queries, keys.transposed(), scale, &mut score_buffer)?;
            let reach = self.reach.unwrap_or(tokens);
            for (token, row) in scores.chunks_mut(tokens).enumerate() {
                let first = token.saturating_sub(reach);
                let end = tokens.min(token + reach + 1);
                Softmax::new_mut(&mut row[first..end]).dispatch();
                row[..first].fill(0.0);
                row[end..].fill(0.0);
            }
            let scores = Matrix::from_data([wanted, tokens], &scores[..]);
            Ok(multiply(scores, values, 1.0, &mut head_buffer)?.to_vec())
        };
        let head_starts = (0..width).into_par_iter().step_by(head_width);
        let by_head: Vec<Vec<f32>> = head_starts.map(attend_with_head).collect::<Result<_>>()?;

        // Each token's row gets the heads' outputs side by side.
        let mut mixed = Vec::with_capacity(wanted * width);
        for token in 0..wanted {
            for head in &by_head {
                mixed.extend_from_slice(&head[token * head_width..][..head_width]);
            }
        }
        Ok(mixed)
    }

    /// Turns each query and key by angles that grow with the token's position.
    fn rotate(&self, projected: &mut [f32], base: f32) {
        let half = self.width / self.heads / 2;
        let frequencies =
            Vec::from_iter((0..half).map(|pair| base.powf(-(pair as f32) / half as f32)));
        for (position, row) in projected.chunks_mut(PARTS * self.width).enumerate() {
            let rotations = Vec::from_iter(
                frequencies.iter().map(|frequency| (position as f32 * frequency).sin_cos()),
            );
            let (queries_and_keys, _values) = row.split_at_mut(VALUE * self.width);
            for head in queries_and_keys.chunks_mut(2 * half) {
                let (xs, ys) = head.split_at_mut(half);
                for ((x, y), (sin, cos)) in xs.iter_mut().zip(ys).zip(&rotations) {
                    (*x, *y) = (*x * cos - *y * sin, *y * cos + *x * sin);
                }
            }
        }
    }
}
