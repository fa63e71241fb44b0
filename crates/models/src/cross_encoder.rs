//! `ms-marco-MiniLM-L6-v2`: a small BERT that reads a query and a text together, run from its safetensors.

use std::path::Path;

use anyhow::{Context, Result};
use rten_gemm::{BiasVector, GemmExecutor, GemmInputA, GemmInputB, GemmOptions, PackedBMatrix};
use rten_simd::{SimdOp, SimdUnaryOp};
use rten_tensor::{Matrix, prelude::*};
use rten_vecmath::{Gelu, Softmax};
use safetensors::SafeTensors;

use crate::tokenizer::Tokenizer;

pub(crate) const FILE: &str = "model.safetensors";

const LAYERS: usize = 6;
const HEADS: usize = 12;
const WIDTH: usize = 384;
const HEAD_WIDTH: usize = WIDTH / HEADS;
const QUERY_TOKENS: usize = 96;
const TEXT_TOKENS: usize = 288;

struct Weights<'a>(SafeTensors<'a>);

impl Weights<'_> {
    fn floats(&self, name: &str) -> Result<Vec<f32>> {
        let tensor = self.0.tensor(name).with_context(|| format!("the reranker lacks {name}"))?;
        Ok(tensor.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect())
    }

    fn dense(&self, name: &str) -> Result<Dense> {
        let weight = self.floats(&format!("{name}.weight"))?;
        let bias = self.floats(&format!("{name}.bias"))?;
        let inputs = weight.len() / bias.len();
        let weight = GemmExecutor::<f32>::new()
            .prepack_b(Matrix::from_data([bias.len(), inputs], &weight[..]).transposed());
        Ok(Dense { weight, bias, inputs })
    }

    fn norm(&self, name: &str) -> Result<Norm> {
        Ok(Norm {
            scale: self.floats(&format!("{name}.LayerNorm.weight"))?,
            bias: self.floats(&format!("{name}.LayerNorm.bias"))?,
        })
    }
}

/// Matrices are flat, with a row for each token.
fn multiply(
    left: Matrix,
    right: GemmInputB<f32>,
    options: GemmOptions<f32, f32, f32>,
) -> Result<Vec<f32>> {
    let mut product = vec![0.0; left.size(0) * right.cols()];
    GemmExecutor::new().gemm(&mut product, GemmInputA::Unpacked(left), right, options)?;
    Ok(product)
}

struct Dense {
    weight: PackedBMatrix<f32>,
    bias: Vec<f32>,
    inputs: usize,
}

impl Dense {
    fn apply(&self, rows: &[f32]) -> Result<Vec<f32>> {
        let options =
            GemmOptions { bias: Some(BiasVector::Row(&self.bias)), ..GemmOptions::default() };
        multiply(
            Matrix::from_data([rows.len() / self.inputs, self.inputs], rows),
            GemmInputB::Packed(&self.weight),
            options,
        )
    }
}

struct Norm {
    scale: Vec<f32>,
    bias: Vec<f32>,
}

impl Norm {
    fn of_sum(&self, mut rows: Vec<f32>, added: &[f32]) -> Vec<f32> {
        rows.iter_mut().zip(added).for_each(|(value, more)| *value += more);
        for row in rows.chunks_mut(WIDTH) {
            let mean = row.iter().sum::<f32>() / WIDTH as f32;
            let spread = (row.iter().map(|it| (it - mean).powi(2)).sum::<f32>() / WIDTH as f32
                + 1e-12)
                .sqrt();
            for ((value, scale), bias) in row.iter_mut().zip(&self.scale).zip(&self.bias) {
                *value = (*value - mean) / spread * scale + bias;
            }
        }
        rows
    }
}

struct Layer {
    query: Dense,
    key: Dense,
    value: Dense,
    attended: (Dense, Norm),
    widened: Dense,
    narrowed: (Dense, Norm),
}

fn head_of(rows: &[f32], head: usize) -> Matrix<'_> {
    Matrix::from_data([rows.len() / WIDTH, WIDTH], rows)
        .slice((.., head * HEAD_WIDTH..(head + 1) * HEAD_WIDTH))
}

impl Layer {
    /// The next states of the `wanted` rows, which attend to `all`.
    fn apply(&self, wanted: &[f32], all: &[f32]) -> Result<Vec<f32>> {
        let queries = self.query.apply(wanted)?;
        let keys = self.key.apply(all)?;
        let values = self.value.apply(all)?;
        let mut mixed = vec![0.0; wanted.len()];
        let shape = [wanted.len() / WIDTH, all.len() / WIDTH];
        for head in 0..HEADS {
            let scaled =
                GemmOptions { alpha: (HEAD_WIDTH as f32).sqrt().recip(), ..GemmOptions::default() };
            let mut attention = multiply(
                head_of(&queries, head),
                GemmInputB::Unpacked(head_of(&keys, head).transposed()),
                scaled,
            )?;
            for row in attention.chunks_mut(shape[1]) {
                Softmax::new_mut(row).dispatch();
            }
            let part = multiply(
                Matrix::from_data(shape, &attention[..]),
                GemmInputB::Unpacked(head_of(&values, head)),
                GemmOptions::default(),
            )?;
            for (row, part) in mixed.chunks_mut(WIDTH).zip(part.chunks(HEAD_WIDTH)) {
                row[head * HEAD_WIDTH..][..HEAD_WIDTH].copy_from_slice(part);
            }
        }
        let states = self.attended.1.of_sum(self.attended.0.apply(&mixed)?, wanted);
        let mut wide = self.widened.apply(&states)?;
        Gelu {}.map_mut(&mut wide);
        Ok(self.narrowed.1.of_sum(self.narrowed.0.apply(&wide)?, &states))
    }
}

pub(crate) struct CrossEncoder {
    tokenizer: Tokenizer,
    words: Vec<f32>,
    positions: Vec<f32>,
    sides: Vec<f32>,
    embedded: Norm,
    layers: Vec<Layer>,
    pooler: Dense,
    classifier: Dense,
}

impl CrossEncoder {
    pub fn load(folder: &Path) -> Result<Self> {
        let bytes = std::fs::read(folder.join(FILE))?;
        let weights = Weights(SafeTensors::deserialize(&bytes)?);
        let layer = |number| {
            let name = |part: &str| format!("bert.encoder.layer.{number}.{part}");
            let output = |part: &str| {
                anyhow::Ok((
                    weights.dense(&name(&format!("{part}.dense")))?,
                    weights.norm(&name(part))?,
                ))
            };
            Ok(Layer {
                query: weights.dense(&name("attention.self.query"))?,
                key: weights.dense(&name("attention.self.key"))?,
                value: weights.dense(&name("attention.self.value"))?,
                attended: output("attention.output")?,
                widened: weights.dense(&name("intermediate.dense"))?,
                narrowed: output("output")?,
            })
        };
        let table =
            |name: &str| weights.floats(&format!("bert.embeddings.{name}_embeddings.weight"));
        Ok(Self {
            tokenizer: Tokenizer::load(folder)?,
            words: table("word")?,
            positions: table("position")?,
            sides: table("token_type")?,
            embedded: weights.norm("bert.embeddings")?,
            layers: (0..LAYERS).map(layer).collect::<Result<_>>()?,
            pooler: weights.dense("bert.pooler.dense")?,
            classifier: weights.dense("classifier")?,
        })
    }

    /// From about -11, for a text that has nothing to do with the query, to 11.
    pub fn logit(&self, query: &str, text: &str) -> Result<f32> {
        let query = self.tokenizer.ids_within(query, QUERY_TOKENS)?;
        let text = self.tokenizer.ids_within(text, TEXT_TOKENS)?;
        let tokens = query.iter().map(|&id| (id, 0)).chain(text.iter().skip(1).map(|&id| (id, 1)));
        let row = |(id, side): (i32, usize)| {
            self.words[id as usize * WIDTH..][..WIDTH]
                .iter()
                .zip(&self.sides[side * WIDTH..])
                .map(|(word, side)| word + side)
        };
        let mut states = self.embedded.of_sum(tokens.flat_map(row).collect(), &self.positions);
        for (number, layer) in self.layers.iter().enumerate() {
            // Only the first token's last state is read.
            states = layer
                .apply(if number + 1 == LAYERS { &states[..WIDTH] } else { &states }, &states)?;
        }
        let pooled = Vec::from_iter(self.pooler.apply(&states)?.into_iter().map(f32::tanh));
        Ok(self.classifier.apply(&pooled)?[0])
    }
}
