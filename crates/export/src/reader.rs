//! Reads an export of any format as today's records, a few at a time.

use std::io::{BufRead, Lines};

use serde::Deserialize;
use serde_json::{Map, Value};
use teamlore_core::{Error, Result};

use crate::{FORMAT, Footer, Header, Record, Table, upgrade::upgrade};

const BATCH_ROWS: usize = 100;
const BATCH_BYTES: usize = 2 << 20;
const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Deserialize)]
#[serde(untagged)]
enum Line {
    Row { table: String, row: Map<String, Value> },
    Footer(Footer),
}

pub struct Reader<R> {
    pub header: Header,
    lines: Lines<R>,
    line_number: usize,
    rows: u64,
    /// A record that was read but did not belong in the last batch, with its size in the file.
    held_back: Option<(Record, usize)>,
    has_ended: bool,
}

impl<R: BufRead> Reader<R> {
    pub fn new(input: R) -> Result<Self> {
        let mut lines = input.lines();
        let first = lines.next().and_then(Result::ok).unwrap_or_default();
        let header: Header = serde_json::from_str(first.trim_start_matches(BYTE_ORDER_MARK))
            .map_err(|_| Error::invalid("it is not a Teamlore export in UTF-8"))?;
        if !(1..=FORMAT).contains(&header.format) {
            return Err(Error::invalid(format!(
                "it is in format {}, and this version of Teamlore reads formats 1 to {FORMAT}",
                header.format
            )));
        }
        Ok(Self { header, lines, line_number: 1, rows: 0, held_back: None, has_ended: false })
    }

    /// Returns the next few records, all of one table, or `None` at the end.
    pub fn next_batch(&mut self) -> Result<Option<Vec<Record>>> {
        let mut batch = Vec::<Record>::new();
        let mut bytes = 0;
        while let Some((record, size)) = self.next_record()? {
            bytes += size;
            let is_full = batch.len() == BATCH_ROWS || bytes > BATCH_BYTES;
            // A batch always takes its first record, however large.
            if let Some(first) = batch.first()
                && (is_full || first.table() != record.table())
            {
                self.held_back = Some((record, size));
                break;
            }
            batch.push(record);
        }
        Ok(if batch.is_empty() { None } else { Some(batch) })
    }

    /// Reads to the end, and returns how many records the file holds.
    pub fn check(mut self) -> Result<u64> {
        while self.next_record()?.is_some() {}
        Ok(self.rows)
    }

    /// Returns the next record with its size in the file, or `None` at the end.
    fn next_record(&mut self) -> Result<Option<(Record, usize)>> {
        if self.held_back.is_some() {
            return Ok(self.held_back.take());
        }
        for text in self.lines.by_ref() {
            self.line_number += 1;
            let number = self.line_number;
            let damaged =
                || Error::invalid(format!("line {number} of the export is damaged or cut off"));
            let text = text.map_err(|_| damaged())?;
            if text.trim().is_empty() {
                continue;
            }
            if self.has_ended {
                return Err(Error::invalid("the export goes on after its last line"));
            }
            match serde_json::from_str(&text).map_err(|_| damaged())? {
                Line::Row { mut table, mut row } => {
                    upgrade(self.header.format, &mut table, &mut row);
                    let record = Table::named(&table).and_then(|table| table.record(row.into()));
                    let record = record.map_err(|error| {
                        Error::invalid(format!("line {number} of the export is damaged: {error}"))
                    })?;
                    self.rows += 1;
                    return Ok(Some((record, text.len())));
                }
                Line::Footer(Footer { rows }) if rows == self.rows => self.has_ended = true,
                Line::Footer(Footer { rows }) => {
                    let detail =
                        format!("the export should hold {rows} rows, but holds {}", self.rows);
                    return Err(Error::invalid(detail));
                }
            }
        }
        if !self.has_ended {
            return Err(Error::invalid(format!(
                "the export is cut off after line {}",
                self.line_number
            )));
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(format: u32, row: &str) -> Result<Vec<Record>> {
        let file = format!(
            "{{\"teamlore_export\":{format},\"org\":\"acme\",\"by_operator\":true}}\n{row}\n{{\"rows\":1}}"
        );
        Ok(Reader::new(file.as_bytes())?.next_batch()?.unwrap())
    }

    const ENTITY: &str = r#"{"table":"entities","row":{"id":"ent_000000000000","version":1,"name":"a","kind":"b","aliases":[],"notes":null,"tags":[],"words":"a","project_ids":[],"author_id":"mbr_000000000000","created_at":"2027-01-01T00:00:00+00:00"}}"#;

    #[test]
    fn an_older_row_gains_the_fields_of_later_formats() {
        let [Record::Entity(entity)] = &read(1, ENTITY).unwrap()[..] else { panic!() };
        assert!(!entity.extracted);
        assert!(read(2, ENTITY).unwrap_err().to_string().contains("missing field `extracted`"));
    }

    #[test]
    fn a_renamed_or_missing_field_is_an_error_and_not_a_lost_value() {
        for (changed, said) in
            [(r#""remarks":null,"#, "unknown field `remarks`"), ("", "missing field `notes`")]
        {
            let error = read(1, &ENTITY.replace(r#""notes":null,"#, changed)).unwrap_err();
            assert!(error.to_string().contains(said), "{error}");
        }
    }

    #[test]
    fn a_format_from_the_future_is_refused() {
        for format in [0, FORMAT + 1] {
            assert!(read(format, ENTITY).unwrap_err().to_string().contains("reads formats 1 to"));
        }
    }
}
