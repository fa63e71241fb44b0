//! One transformer encoder for the embedders and the reranker. It runs BERT, RoBERTa and ModernBERT from
//! their published safetensors, and quantises the weights to 8 bits as it loads them.

mod kernels;
mod weights;

use std::{collections::HashMap, path::Path};

use anyhow::{Context, Result, ensure};
use rten_simd::SimdUnaryOp;
use rten_vecmath::{Gelu, Silu};
use serde::Deserialize;
use teamlore_core::search::vectors::dot;

use self::{
    kernels::{Attention, Dense, Norm, by_tokens, sum},
    weights::{Table, Weights},
};

pub(crate) const CONFIG_FILE: &str = "config.json";
pub(crate) const WEIGHTS_FILE: &str = "model.safetensors";

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Family {
    Bert,
    #[serde(alias = "xlm-roberta")]
    Roberta,
    ModernBert,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Activation {
    Gelu,
    Silu,
}

#[derive(Deserialize)]
struct Config {
    model_type: Family,
    hidden_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    hidden_act: Option<Activation>,
    layer_norm_eps: Option<f32>,
    #[serde(default)]
    pad_token_id: usize,
    // ModernBERT's own.
    hidden_activation: Option<Activation>,
    norm_eps: Option<f32>,
    global_attn_every_n_layers: Option<usize>,
    local_attention: Option<usize>,
    global_rope_theta: Option<f32>,
    local_rope_theta: Option<f32>,
    // transformers 5 writes these two in place of the layers' period and the thetas.
    #[serde(default)]
    layer_types: Vec<String>,
    #[serde(default)]
    rope_parameters: HashMap<String, Rope>,
}

#[derive(Deserialize)]
struct Rope {
    rope_theta: f32,
}

struct Layer {
    /// Makes the queries, keys and values.
    projection: Dense,
    attention: Attention,
    attention_output: Dense,
    /// `None` in ModernBERT's first layer, whose input has just been normalised.
    attention_norm: Option<Norm>,
    /// The feed-forward step widens each state with this, and narrows it again with the next.
    feed_forward_in: Dense,
    feed_forward_out: Dense,
    feed_forward_norm: Norm,
}

impl Layer {
    fn load(weights: &Weights, config: &Config, number: usize) -> Result<Self> {
        let is_modern = config.model_type == Family::ModernBert;
        let prefix = if is_modern { "layers" } else { "encoder.layer" };
        let name = |part: &str| format!("{prefix}.{number}.{part}");
        let dense = |part: &str| Dense::load(weights, &[name(part)]);
        let norm = |part: &str| config.norm(weights, &name(part));
        let mut attention = Attention {
            width: config.hidden_size,
            heads: config.num_attention_heads,
            reach: None,
            rotary_base: None,
        };
        if !is_modern {
            let parts =
                ["query", "key", "value"].map(|part| name(&format!("attention.self.{part}")));
            return Ok(Self {
                projection: Dense::load(weights, &parts)?,
                attention,
                attention_output: dense("attention.output.dense")?,
                attention_norm: Some(norm("attention.output.LayerNorm")?),
                feed_forward_in: dense("intermediate.dense")?,
                feed_forward_out: dense("output.dense")?,
                feed_forward_norm: norm("output.LayerNorm")?,
            });
        }
        let is_global = config.is_global(number)?;
        attention.rotary_base = Some(config.rotary_base(is_global)?);
        if !is_global {
            attention.reach = config.local_attention.map(|window| window / 2);
        }
        Ok(Self {
            projection: dense("attn.Wqkv")?,
            attention,
            attention_output: dense("attn.Wo")?,
            attention_norm: if number == 0 { None } else { Some(norm("attn_norm")?) },
            feed_forward_in: dense("mlp.Wi")?,
            feed_forward_out: dense("mlp.Wo")?,
            feed_forward_norm: norm("mlp_norm")?,
        })
    }

    fn attend(&self, states: &[f32], wanted_tokens: usize) -> Result<Vec<f32>> {
        self.attention.apply(self.projection.apply(states)?, wanted_tokens)
    }

    fn with_attention_norm(&self, states: Vec<f32>) -> Vec<f32> {
        match &self.attention_norm {
            Some(norm) => norm.apply(states),
            None => states,
        }
    }

    /// BERT normalises after each step.
    fn apply_classic(
        &self,
        states: Vec<f32>,
        wanted_tokens: usize,
        activation: Activation,
    ) -> Result<Vec<f32>> {
        let mixed = self.attend(&states, wanted_tokens)?;
        by_tokens(&mixed, self.attention.width, |part| {
            let attended = self.attention_output.apply(&mixed[part.clone()])?;
            let states = self.with_attention_norm(sum(attended, &states[part]));
            let mut wide = self.feed_forward_in.apply(&states)?;
            activation.apply(&mut wide);
            let narrow = self.feed_forward_out.apply(&wide)?;
            Ok(self.feed_forward_norm.apply(sum(narrow, &states)))
        })
    }

    /// ModernBERT normalises before each step, and gates its feed-forward layer.
    fn apply_modern(
        &self,
        states: Vec<f32>,
        wanted_tokens: usize,
        activation: Activation,
    ) -> Result<Vec<f32>> {
        let mixed = self.attend(&self.with_attention_norm(states.clone()), wanted_tokens)?;
        by_tokens(&mixed, self.attention.width, |part| {
            let attended = self.attention_output.apply(&mixed[part.clone()])?;
            let states = sum(attended, &states[part]);
            let mut wide =
                self.feed_forward_in.apply(&self.feed_forward_norm.apply(states.clone()))?;
            let mut gated = Vec::with_capacity(wide.len() / 2);
            for row in wide.chunks_mut(self.feed_forward_in.outputs()) {
                let (values, gates) = row.split_at_mut(row.len() / 2);
                activation.apply(values);
                gated.extend(values.iter().zip(&*gates).map(|(value, gate)| value * gate));
            }
            Ok(sum(self.feed_forward_out.apply(&gated)?, &states))
        })
    }
}

impl Activation {
    fn apply(self, values: &mut [f32]) {
        match self {
            Self::Gelu => Gelu {}.map_mut(values),
            Self::Silu => Silu {}.map_mut(values),
        }
    }
}

impl Config {
    fn norm(&self, weights: &Weights, name: &str) -> Result<Norm> {
        const DEFAULT_EPSILON: f32 = 1e-5;
        let epsilon = self.norm_eps.or(self.layer_norm_eps).unwrap_or(DEFAULT_EPSILON);
        Norm::load(weights, name, epsilon)
    }

    /// Some of ModernBERT's files have BERT's field too, which that model does not read.
    fn activation(&self) -> Result<Activation> {
        self.hidden_activation.or(self.hidden_act).context("its config.json lacks hidden_act")
    }

    /// Whether this layer of a ModernBERT attends to the whole text.
    fn is_global(&self, layer: usize) -> Result<bool> {
        if let Some(layer_type) = self.layer_types.get(layer) {
            return Ok(layer_type == "full_attention");
        }
        let period =
            self.global_attn_every_n_layers.context("its config.json lacks layer_types")?;
        Ok(layer.is_multiple_of(period))
    }

    fn rotary_base(&self, is_global: bool) -> Result<f32> {
        let (layer_type, theta) = if is_global {
            ("full_attention", self.global_rope_theta)
        } else {
            ("sliding_attention", self.local_rope_theta.or(self.global_rope_theta))
        };
        let listed = self.rope_parameters.get(layer_type).map(|rope| rope.rope_theta);
        listed.or(theta).context("its config.json lacks rope_parameters")
    }
}

/// Which tokens' final states the caller reads. The last layer skips the others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wanted {
    FirstToken,
    AllTokens,
}

/// A linear layer on top of the encoder, such as a classifier. It is not quantised.
pub(crate) struct Head {
    /// A row for each output.
    weights: Vec<f32>,
    bias: Vec<f32>,
}

impl Head {
    pub fn apply(&self, input: &[f32]) -> Vec<f32> {
        let rows = self.weights.chunks(input.len());
        rows.zip(&self.bias).map(|(row, bias)| dot(row, input) + bias).collect()
    }
}

pub(crate) struct Encoder {
    config: Config,
    weights: Weights,
    words: Table,
    /// A row for each position in a text. Empty in ModernBERT, which has rotary positions.
    positions: Vec<f32>,
    /// A row for the first text of a pair, and one for the second. Empty in ModernBERT.
    segments: Vec<f32>,
    first_norm: Norm,
    layers: Vec<Layer>,
    last_norm: Option<Norm>,
}

impl Encoder {
    pub fn load(folder: &Path) -> Result<Self> {
        let unreadable = |file: &str| format!("cannot load {}", folder.join(file).display());
        let config =
            std::fs::read(folder.join(CONFIG_FILE)).with_context(|| unreadable(CONFIG_FILE))?;
        let config = serde_json::from_slice(&config).with_context(|| unreadable(CONFIG_FILE))?;
        Self::read(config, &folder.join(WEIGHTS_FILE)).with_context(|| unreadable(WEIGHTS_FILE))
    }

    fn read(config: Config, path: &Path) -> Result<Self> {
        // A config with no activation is refused now, and not at the first text.
        config.activation()?;
        let weights = Weights::open(path)?;
        let layers =
            (0..config.num_hidden_layers).map(|number| Layer::load(&weights, &config, number));
        let layers = layers.collect::<Result<_>>()?;
        let name = |part: &str| format!("embeddings.{part}_embeddings.weight");
        let mut positions = Vec::new();
        let mut segments = Vec::new();
        let (words_name, first_norm_name, last_norm) = if config.model_type == Family::ModernBert {
            ("tok", "embeddings.norm", Some(config.norm(&weights, "final_norm")?))
        } else {
            let table = weights.table(&name("position"))?;
            // RoBERTa counts positions on from its padding token's.
            let first =
                if config.model_type == Family::Roberta { config.pad_token_id + 1 } else { 0 };
            positions = table.read(first, table.rows.saturating_sub(first))?;
            segments = weights.floats(&name("token_type"))?;
            ("word", "embeddings.LayerNorm", None)
        };
        let words = weights.table(&name(words_name))?;
        ensure!(words.columns == config.hidden_size, "it does not match its config.json");
        let first_norm = config.norm(&weights, first_norm_name)?;
        Ok(Self { config, weights, words, positions, segments, first_norm, layers, last_norm })
    }

    pub fn width(&self) -> usize {
        self.config.hidden_size
    }

    pub fn head(&self, name: &str) -> Result<Head> {
        Ok(Head {
            weights: self.weights.floats(&format!("{name}.weight"))?,
            bias: self.weights.floats(&format!("{name}.bias"))?,
        })
    }

    /// Returns the final states of a text's tokens. `second` is the other text of a pair, or empty.
    pub fn encode(&self, first: &[u32], second: &[u32], wanted: Wanted) -> Result<Vec<f32>> {
        let tokens = first.len() + second.len();
        let mut states = Vec::with_capacity(tokens * self.width());
        for (segment, ids) in [first, second].into_iter().enumerate() {
            let segment_row = self.segments.get(segment * self.width()..).unwrap_or_default();
            for &id in ids {
                let word_row = self.words.read(id as usize, 1)?;
                states.extend(sum(word_row, segment_row));
            }
        }
        let mut states = self.first_norm.apply(sum(states, &self.positions));

        let activation = self.config.activation()?;
        for (number, layer) in self.layers.iter().enumerate() {
            let is_last = number + 1 == self.layers.len();
            let wanted_tokens = if is_last && wanted == Wanted::FirstToken { 1 } else { tokens };
            states = match self.config.model_type {
                Family::Bert | Family::Roberta => {
                    layer.apply_classic(states, wanted_tokens, activation)?
                }
                Family::ModernBert => layer.apply_modern(states, wanted_tokens, activation)?,
            };
        }
        if let Some(norm) = &self.last_norm {
            states = norm.apply(states);
        }
        Ok(states)
    }
}
