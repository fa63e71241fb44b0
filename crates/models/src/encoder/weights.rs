//! Reads tensors from a safetensors file, one at a time, so that the whole file is never in memory.

use std::{fs::File, os::unix::fs::FileExt, path::Path, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use half::{bf16, f16};
use safetensors::{Dtype, tensor::Metadata};

/// The file starts with the length of its header.
const LENGTH_BYTES: u64 = 8;

pub(super) struct Weights {
    file: Arc<File>,
    header: Metadata,
    data_start: u64,
}

/// A tensor that stays on disk. The table of words is most of a model, and a text needs few of its rows.
pub(super) struct Table {
    file: Arc<File>,
    start: u64,
    dtype: Dtype,
    pub rows: usize,
    pub columns: usize,
}

impl Weights {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let mut length_bytes = [0; LENGTH_BYTES as usize];
        file.read_exact_at(&mut length_bytes, 0)?;
        let header_length = u64::from_le_bytes(length_bytes);
        let file_length = file.metadata()?.len();
        ensure!(header_length < file_length, "it is not a safetensors file");
        let mut header = vec![0; header_length as usize];
        file.read_exact_at(&mut header, LENGTH_BYTES)?;
        let header: Metadata = serde_json::from_slice(&header)?;
        let data_start = LENGTH_BYTES + header_length;
        ensure!(data_start + header.data_len() as u64 == file_length, "it is cut off");
        Ok(Self { file: Arc::new(file), header, data_start })
    }

    pub fn table(&self, name: &str) -> Result<Table> {
        // A model with a classifier on top has its encoder under a prefix.
        let info = ["", "bert.", "roberta.", "model."]
            .iter()
            .find_map(|prefix| self.header.info(&format!("{prefix}{name}")))
            .with_context(|| format!("it lacks {name}"))?;
        let (&columns, rows) = info.shape.split_last().context("a tensor has no shape")?;
        Ok(Table {
            file: Arc::clone(&self.file),
            start: self.data_start + info.data_offsets.0 as u64,
            dtype: info.dtype,
            rows: rows.iter().product(),
            columns,
        })
    }

    pub fn floats(&self, name: &str) -> Result<Vec<f32>> {
        let table = self.table(name)?;
        table.read(0, table.rows)
    }

    /// Returns the bias that goes with `name`, or zeros in a model that has none.
    pub fn bias(&self, name: &str, length: usize) -> Result<Vec<f32>> {
        let name = format!("{name}.bias");
        if self.table(&name).is_ok() { self.floats(&name) } else { Ok(vec![0.0; length]) }
    }
}

impl Table {
    pub fn read(&self, first_row: usize, rows: usize) -> Result<Vec<f32>> {
        ensure!(first_row + rows <= self.rows, "the model has no row {first_row}");
        let row_bytes = self.columns * self.dtype.bitsize() / 8;
        let mut bytes = vec![0; rows * row_bytes];
        self.file.read_exact_at(&mut bytes, self.start + (first_row * row_bytes) as u64)?;
        let halves = bytes.as_chunks().0.iter();
        Ok(match self.dtype {
            Dtype::F32 => {
                bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)).collect()
            }
            Dtype::BF16 => halves.map(|&half| bf16::from_le_bytes(half).to_f32()).collect(),
            Dtype::F16 => halves.map(|&half| f16::from_le_bytes(half).to_f32()).collect(),
            other => bail!("its weights are {other}, not floating-point numbers"),
        })
    }
}
