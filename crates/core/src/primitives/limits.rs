//! The stated limits, and the checks that name them.

use std::{fmt::Display, ops::RangeInclusive};

use crate::{Code, Error, Result};

pub const CONTENT_CHARS: usize = 20_000;
/// The `max_chars` for reading memories whose content is not needed.
pub const NO_CONTENT: usize = 0;
pub const DOCUMENT_CHARS: usize = 1_000_000;
pub const TITLE_CHARS: usize = 200;
pub const NAME_CHARS: usize = 200;
pub const BRANCH_CHARS: usize = 500;
pub const NOTE_CHARS: usize = 2_000;
pub const QUERY_CHARS: usize = 20_000;
pub const EXTERNAL_REF_CHARS: usize = 500;
pub const TAG_CHARS: usize = 64;
pub const TAGS: usize = 32;
pub const ANCHORS: usize = 32;
pub const FILTER_ATTRIBUTES: usize = 32;
pub const ALIASES: usize = 32;
pub const ENTITY_PROJECTS: usize = 32;
pub const CRITERIA: usize = 32;
pub const TASK_MEMORIES: usize = 32;
pub const ALLOWED_DOMAINS: usize = 32;
pub const WHEN_LINES: usize = 3;
pub const PATTERN_CHARS: usize = 300;
/// The memories that one new memory may supersede.
pub const SUPERSEDED: usize = 32;
pub const LIST_ITEMS: usize = 200;
pub const BATCH_ITEMS: usize = 500;
pub const IMPORTED_BLOCKS: usize = 1_000;
/// The `paths` that a briefing is asked for, alone or for a conversation.
pub const BRIEFING_PATHS: usize = 1_000;
pub const KNOWN_BLOCKS: usize = 5_000;
pub const PLAN_TASKS: usize = 2_000;
pub const PAGE_ITEMS: u32 = 200;
pub const DEFAULT_PAGE_ITEMS: u32 = 50;
/// The JSON values in a request's body.
pub const BODY_VALUES: usize = 300_000;
pub const BODY_BYTES: usize = 8 * 1024 * 1024;

pub fn chars<'a>(field: &str, text: impl Into<Option<&'a str>>, most: usize) -> Result<()> {
    at_most(field, text.into().map_or(0, |text| text.chars().count()), most, "characters")
}

pub fn items<T>(field: &str, list: &[T], most: usize) -> Result<()> {
    at_most(field, list.len(), most, "items")
}

fn at_most(field: &str, count: usize, most: usize, unit: &str) -> Result<()> {
    if count > most {
        let detail = format!("`{field}` has {count} {unit}; the limit is {most}.");
        return Err(Error::new(Code::LimitExceeded, detail));
    }
    Ok(())
}

/// Text that must say something, within a limit.
pub fn filled(field: &str, text: &str, most: usize) -> Result<()> {
    let is_zero_width = |c| matches!(c, '\u{200b}'..='\u{200d}' | '\u{feff}');
    if text.chars().all(|c| c.is_whitespace() || is_zero_width(c)) {
        return Err(Error::invalid(format!("`{field}` is empty; give it some text.")));
    }
    chars(field, text, most)
}

pub fn within<T: PartialOrd + Display>(
    field: &str,
    value: Option<T>,
    range: RangeInclusive<T>,
) -> Result<()> {
    match value {
        Some(value) if !range.contains(&value) => Err(Error::new(
            Code::LimitExceeded,
            format!("`{field}` is {value}; it must be from {} to {}.", range.start(), range.end()),
        )),
        _ => Ok(()),
    }
}
