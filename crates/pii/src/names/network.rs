//! BERT and DistilBERT for token classification, straight from their published weights. The matrices
//! are quantised to eight bits as they are loaded, and all of a batch's tokens go through each at once.

use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions, PackedBMatrix};
use rten_simd::{SimdOp, SimdUnaryOp};
use rten_tensor::Matrix;
use rten_vecmath::{Gelu, MinMax, Softmax, Sum, SumSquareSub};
use safetensors::{Dtype, SafeTensors};
use serde_json::Value;

use crate::{Error, Result};

type Gemm = GemmExecutor<u8, i8, i32>;

/// Processors without a dot-product instruction overflow on the full range, and all should find the same names.
const LARGEST_WEIGHT: f32 = 63.0;

struct Linear {
    weights: PackedBMatrix<i8>,
    /// For each output: its scale, the sum of its quantised weights, and its bias.
    scales: Vec<f32>,
    sums: Vec<f32>,
    bias: Vec<f32>,
}

struct Norm {
    weight: Vec<f32>,
    bias: Vec<f32>,
}

struct Layer {
    /// Queries, keys and values, side by side.
    attention: Linear,
    attended: (Linear, Norm),
    widened: Linear,
    narrowed: (Linear, Norm),
}

pub struct Network {
    width: usize,
    heads: usize,
    words: Vec<f32>,
    positions: Vec<f32>,
    embedded: Norm,
    layers: Vec<Layer>,
    classifier: Linear,
}

/// A layer's parts, in the order of the struct, under the names that each architecture gives them.
const BERT: [&str; 8] = [
    "attention.self.query",
    "attention.self.key",
    "attention.self.value",
    "attention.output.dense",
    "attention.output.LayerNorm",
    "intermediate.dense",
    "output.dense",
    "output.LayerNorm",
];
const DISTILBERT: [&str; 8] = [
    "attention.q_lin",
    "attention.k_lin",
    "attention.v_lin",
    "attention.out_lin",
    "sa_layer_norm",
    "ffn.lin1",
    "ffn.lin2",
    "output_layer_norm",
];

struct Weights<'a>(SafeTensors<'a>);

impl Weights<'_> {
    fn floats(&self, name: &str) -> Result<Vec<f32>> {
        let tensor = self.0.tensor(name).ok().filter(|tensor| tensor.dtype() == Dtype::F32);
        let tensor = tensor.ok_or_else(|| Error(format!("The weights lack {name} in 32-bit floats.")))?;
        Ok(tensor.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect())
    }

    fn norm(&self, name: &str) -> Result<Norm> {
        Ok(Norm { weight: self.floats(&format!("{name}.weight"))?, bias: self.floats(&format!("{name}.bias"))? })
    }

    /// Several with the same input become one.
    fn linear(&self, names: &[String], inputs: usize) -> Result<Linear> {
        let all = |part| {
            names
                .iter()
                .map(|name| self.floats(&format!("{name}.{part}")))
                .collect::<Result<Vec<_>>>()
                .map(|all| all.concat())
        };
        let (weights, bias, gemm) = (all("weight")?, all("bias")?, Gemm::new());
        if weights.is_empty() || weights.len() != inputs * bias.len() {
            return Err(Error(format!("The weights of {} do not fit config.json.", names[0])));
        }
        let (mut quantised, mut scales, mut sums) = (Vec::with_capacity(weights.len()), Vec::new(), Vec::new());
        for row in weights.chunks(inputs) {
            let (low, high) = MinMax::new(row).dispatch();
            let scale = high.max(-low).max(f32::MIN_POSITIVE) / LARGEST_WEIGHT;
            quantised.extend(row.iter().map(|weight| ((weight / scale + 128.5) as i32 - 128) as i8));
            sums.push(quantised[quantised.len() - inputs..].iter().map(|&weight| i32::from(weight)).sum::<i32>() as f32);
            scales.push(scale);
        }
        let weights = gemm.prepack_b(Matrix::from_data([bias.len(), inputs], quantised.as_slice()).transposed());
        Ok(Linear { weights, scales, sums, bias })
    }
}

impl Linear {
    /// Each token is quantised by its own range, so the result does not depend on the rest of the batch.
    fn apply(&self, gemm: &Gemm, input: &[f32], tokens: usize) -> Vec<f32> {
        let (inputs, outputs) = (input.len() / tokens, self.bias.len());
        let (mut quantised, mut ranges) = (Vec::with_capacity(input.len()), Vec::with_capacity(tokens));
        for row in input.chunks(inputs) {
            let (low, high) = MinMax::new(row).dispatch();
            let step = (high - low).max(1e-12) / 255.0;
            // Adding 2^23 rounds a float into the low bits of its mantissa, which vectorises where a cast does not.
            let factor = step.recip();
            quantised.extend(row.iter().map(|value| ((value - low) * factor + 8_388_608.0).to_bits() as u8));
            ranges.push((low, step));
        }
        let mut products = vec![0; tokens * outputs];
        let input = GemmInputA::Unpacked(Matrix::from_data([tokens, inputs], quantised.as_slice()));
        gemm.gemm(&mut products, input, GemmInputB::Packed(&self.weights), GemmOptions::default())
            .expect("the shapes were checked on loading");
        let mut output = Vec::with_capacity(products.len());
        for (row, (low, step)) in products.chunks(outputs).zip(ranges) {
            let terms = row.iter().zip(&self.sums).zip(&self.scales).zip(&self.bias);
            output.extend(
                terms.map(|(((&product, sum), scale), bias)| (product as f32 * step + low * sum) * scale + bias),
            );
        }
        output
    }
}

impl Norm {
    fn add_and_apply(&self, state: &mut [f32], added: &[f32]) {
        state.iter_mut().zip(added).for_each(|(value, added)| *value += added);
        for row in state.chunks_mut(self.bias.len()) {
            let mean = Sum::new(row).dispatch() / row.len() as f32;
            let scale = (SumSquareSub::new(row, mean).dispatch() / row.len() as f32 + 1e-12).sqrt().recip();
            row.iter_mut()
                .zip(&self.weight)
                .zip(&self.bias)
                .for_each(|((value, weight), bias)| *value = (*value - mean) * scale * weight + bias);
        }
    }
}

/// In eight lanes, which the compiler can keep in vector registers.
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let lanes = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    lanes.fold([0.0; 8], |sums, (a, b)| std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane])).iter().sum()
}

impl Network {
    /// `words` is the size of the vocabulary, and `longest` the most tokens that a sequence will have.
    pub fn load(config: &Value, bytes: &[u8], words: usize, longest: usize) -> Result<Self> {
        let weights = Weights(
            SafeTensors::deserialize(bytes).map_err(|cause| Error(format!("The weights are damaged: {cause}.")))?,
        );
        let (root, stack, names, sizes) = match config["model_type"].as_str() {
            Some("bert") => ("bert", "encoder", BERT, ["hidden_size", "num_attention_heads", "num_hidden_layers"]),
            Some("distilbert") => ("distilbert", "transformer", DISTILBERT, ["dim", "n_heads", "n_layers"]),
            _ => return Err(Error("Only BERT and DistilBERT models can be used.".into())),
        };
        let [width, heads, depth] = sizes.map(|key| config[key].as_u64().unwrap_or(0) as usize);
        let embedding = |name| weights.floats(&format!("{root}.embeddings.{name}_embeddings.weight"));
        let (word_vectors, mut positions) = (embedding("word")?, embedding("position")?);
        if width == 0
            || heads == 0
            || !width.is_multiple_of(heads * 8)
            || word_vectors.len() < words * width
            || positions.len() < longest * width
        {
            return Err(Error("The weights do not fit config.json and vocab.txt.".into()));
        }
        if root == "bert" {
            positions
                .iter_mut()
                .zip(embedding("token_type")?.iter().take(width).cycle())
                .for_each(|(value, first_type)| *value += first_type);
        }
        let layer = |index| {
            let names = names.map(|name| format!("{root}.{stack}.layer.{index}.{name}"));
            let widened = weights.linear(&names[5..6], width)?;
            Ok(Layer {
                attention: weights.linear(&names[..3], width)?,
                attended: (weights.linear(&names[3..4], width)?, weights.norm(&names[4])?),
                narrowed: (weights.linear(&names[6..7], widened.bias.len())?, weights.norm(&names[7])?),
                widened,
            })
        };
        Ok(Self {
            width,
            heads,
            words: word_vectors,
            positions,
            embedded: weights.norm(&format!("{root}.embeddings.LayerNorm"))?,
            layers: (0..depth).map(layer).collect::<Result<_>>()?,
            classifier: weights.linear(&["classifier".into()], width)?,
        })
    }

    pub fn labels(&self) -> usize {
        self.classifier.bias.len()
    }

    /// The likelihood of each label for each token of each sequence, one after another.
    pub fn classify(&self, sequences: &[&[u32]]) -> Vec<f32> {
        let (gemm, width) = (Gemm::new(), self.width);
        let ids = sequences.iter().flat_map(|sequence| sequence.iter());
        let mut state: Vec<f32> =
            ids.map(|&id| &self.words[id as usize * width..][..width]).collect::<Vec<_>>().concat();
        let tokens = state.len() / width;
        self.embedded.add_and_apply(
            &mut state,
            &sequences.iter().map(|sequence| &self.positions[..sequence.len() * width]).collect::<Vec<_>>().concat(),
        );
        for Layer { attention, attended, widened, narrowed } in &self.layers {
            let context = self.attend(&attention.apply(&gemm, &state, tokens), sequences);
            attended.1.add_and_apply(&mut state, &attended.0.apply(&gemm, &context, tokens));
            let mut wide = widened.apply(&gemm, &state, tokens);
            Gelu {}.map_mut(&mut wide);
            narrowed.1.add_and_apply(&mut state, &narrowed.0.apply(&gemm, &wide, tokens));
        }
        let mut scores = self.classifier.apply(&gemm, &state, tokens);
        scores.chunks_mut(self.labels()).for_each(|row| _ = Softmax::new_mut(row).dispatch());
        scores
    }

    /// Sequences are short, so this is a small part of the work.
    fn attend(&self, projected: &[f32], sequences: &[&[u32]]) -> Vec<f32> {
        let (width, size) = (self.width, self.width / self.heads);
        let (mut context, mut first, mut shares) = (vec![0.0; projected.len() / 3], 0, Vec::new());
        for sequence in sequences {
            let tokens = first..first + sequence.len();
            for (head, token) in (0..self.heads).flat_map(|head| tokens.clone().map(move |token| (head, token))) {
                let part = |token: usize, which: usize| &projected[(token * 3 + which) * width + head * size..][..size];
                shares.clear();
                shares.extend(tokens.clone().map(|other| dot(part(token, 0), part(other, 1)) / (size as f32).sqrt()));
                Softmax::new_mut(&mut shares).dispatch();
                let out = &mut context[token * width + head * size..][..size];
                for (other, share) in tokens.clone().zip(&shares) {
                    out.iter_mut().zip(part(other, 2)).for_each(|(sum, value)| *sum += share * value);
                }
            }
            first = tokens.end;
        }
        context
    }
}
