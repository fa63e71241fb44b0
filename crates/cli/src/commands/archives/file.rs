//! Export files on disk, with a progress bar.

use std::{
    fs::File,
    io::{BufReader, BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressBarIter, ProgressFinish, ProgressStyle};
use teamlore_export::Reader;
use tempfile::NamedTempFile;

use crate::files;

fn progress(bar: ProgressBar, template: &str) -> Result<ProgressBar> {
    Ok(bar
        .with_style(ProgressStyle::with_template(template)?)
        .with_finish(ProgressFinish::AndClear))
}

pub fn open(path: &Path) -> Result<Reader<BufReader<ProgressBarIter<File>>>> {
    let cannot_read = || format!("cannot read {}", path.display());
    let file = File::open(path).with_context(cannot_read)?;
    let bar = progress(ProgressBar::new(file.metadata()?.len()), "{bar:40} {bytes}/{total_bytes}")?;
    Reader::new(BufReader::new(bar.wrap_read(file))).with_context(cannot_read)
}

/// Writes an export to a temporary file, so that an interrupted one leaves no partial file.
pub struct Writer {
    file: BufWriter<NamedTempFile>,
    path: PathBuf,
    bar: ProgressBar,
}

impl Writer {
    pub fn create(path: &Path) -> Result<Self> {
        ensure!(
            !path.exists() || open(path).is_ok(),
            "{} exists, and is not an export",
            path.display()
        );
        Ok(Self {
            file: BufWriter::new(files::private_beside(path)?),
            path: path.into(),
            bar: progress(ProgressBar::no_length(), "Exporting: {bytes}")?,
        })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.bar.inc(bytes.len() as u64);
        Ok(self.file.write_all(bytes)?)
    }

    /// Returns how many rows it holds.
    pub fn finish(self) -> Result<u64> {
        let file = self.file.into_inner()?;
        self.bar.finish_and_clear();
        let new = open(file.path())?;
        if self.path.exists() {
            let old = open(&self.path)?.header;
            ensure!(
                old.org == new.header.org && old.by_operator == new.header.by_operator,
                "{} is an export of another org, or of another kind; name another file",
                self.path.display()
            );
        }
        let rows = new.check()?;
        files::put_in_place(file, &self.path)?;
        Ok(rows)
    }
}
