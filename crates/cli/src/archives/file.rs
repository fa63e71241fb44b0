//! Reading and writing an export file, a few rows at a time.

use std::{
    fs::File,
    io::{BufRead, BufReader, BufWriter, Lines, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressBarIter, ProgressFinish, ProgressStyle};
use serde_json::Value;
use teamlore_core::archive::{Header, Line, VERSION};
use tempfile::NamedTempFile;

use crate::files;

const BATCH_ROWS: usize = 100;
const BATCH_BYTES: usize = 2 << 20;

fn progress(bar: ProgressBar, template: &str) -> Result<ProgressBar> {
    Ok(bar
        .with_style(ProgressStyle::with_template(template)?)
        .with_finish(ProgressFinish::AndClear))
}

/// The file appears only once it is whole.
pub struct Writer {
    file: BufWriter<NamedTempFile>,
    path: PathBuf,
    bar: ProgressBar,
}

impl Writer {
    pub fn create(path: &Path) -> Result<Self> {
        ensure!(
            !path.exists() || Reader::open(path).is_ok(),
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
        let new = Reader::open(file.path())?;
        let is_alike = !self.path.exists() || Reader::open(&self.path)?.header == new.header;
        ensure!(
            is_alike,
            "{} is an export of another org, or of another kind; name another file",
            self.path.display()
        );
        let rows = new.check()?;
        files::put_in_place(file, &self.path).map(|()| rows)
    }
}

pub struct Reader {
    pub header: Header,
    lines: Lines<BufReader<ProgressBarIter<File>>>,
    line_number: usize,
    rows: u64,
    /// Read, but of the next table.
    ahead: Option<(String, Value, usize)>,
    has_ended: bool,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let bar =
            progress(ProgressBar::new(file.metadata()?.len()), "{bar:40} {bytes}/{total_bytes}")?;
        let mut lines = BufReader::new(bar.wrap_read(file)).lines();
        let first = lines.next().and_then(Result::ok).unwrap_or_default();
        let header = serde_json::from_str(first.trim_start_matches('\u{feff}')).ok();
        let header: Header = header
            .with_context(|| format!("{} is not a Teamlore export in UTF-8", path.display()))?;
        let teamlore_export = header.teamlore_export;
        ensure!(
            teamlore_export == VERSION,
            "this export is in format {teamlore_export}, and this version of Teamlore reads format {VERSION}"
        );
        Ok(Self { header, lines, line_number: 1, rows: 0, ahead: None, has_ended: false })
    }

    /// With its size.
    fn next_row(&mut self) -> Result<Option<(String, Value, usize)>> {
        for text in self.lines.by_ref() {
            self.line_number += 1;
            let damaged =
                || format!("line {} of the export is damaged or cut off", self.line_number);
            let text = text.with_context(damaged)?;
            if text.trim().is_empty() {
                continue;
            }
            ensure!(!self.has_ended, "the export goes on after its last line");
            match serde_json::from_str(&text).ok().with_context(damaged)? {
                Line::Row { table, row } => {
                    self.rows += 1;
                    return Ok(Some((table, row, text.len())));
                }
                Line::End { rows } if rows == self.rows => self.has_ended = true,
                Line::End { rows } => {
                    bail!("the export should hold {rows} rows, but holds {}", self.rows)
                }
            }
        }
        ensure!(self.has_ended, "the export is cut off after line {}", self.line_number);
        Ok(None)
    }

    /// The next few rows of one table.
    pub fn next_rows(&mut self) -> Result<Option<(String, Vec<Value>)>> {
        let Some((table, first, mut size)) =
            self.ahead.take().map_or_else(|| self.next_row(), |it| Ok(Some(it)))?
        else {
            return Ok(None);
        };
        let mut rows = vec![first];
        while let Some(next) = self.next_row()? {
            size += next.2;
            if next.0 != table || rows.len() == BATCH_ROWS || size > BATCH_BYTES {
                self.ahead = Some(next);
                break;
            }
            rows.push(next.1);
        }
        Ok(Some((table, rows)))
    }

    /// Reads it to the end, and returns how many rows it holds.
    pub fn check(mut self) -> Result<u64> {
        while self.next_row()?.is_some() {}
        Ok(self.rows)
    }
}
