//! Finds what went wrong in the output of one failed test.

use regex::regex;

use super::{crashes, diagnostics, non_blank_lines, own_files};
use crate::code::failures::Fault;

/// The message of a test that failed without saying why.
pub const UNEXPLAINED: &str = "Failed";

pub fn diagnose(lines: &[&str]) -> Option<Fault> {
    by_format(lines).or_else(|| by_first_words(lines))
}

/// Returns the error only if it stands in a known format.
pub fn by_format(lines: &[&str]) -> Option<Fault> {
    let first_crash = || (0..lines.len()).find_map(|at| crashes::crash(&lines[at..])?.faults.pop());
    pytest(lines).or_else(first_crash).or_else(|| testify(lines)).or_else(|| tap_block(lines))
}

/// pytest marks the lines of an error with `E`. The last run of such lines counts.
fn pytest(lines: &[&str]) -> Option<Fault> {
    const CONTEXT_LINES: usize = 5;
    let is_marked = |line: &&str| line.trim_start().starts_with("E ") || line.trim() == "E";
    let last = lines.iter().rposition(is_marked)?;
    let first = lines[..last].iter().rposition(|line| !is_marked(line)).map_or(0, |at| at + 1);
    let unmarked = Vec::from_iter(
        lines[first..=last].iter().map(|line| line.trim_start()["E".len()..].trim()),
    );
    let exception = unmarked.iter().find(|line| crashes::exception_line(line).is_some());
    let message = exception.or(unmarked.iter().find(|line| !line.is_empty()))?;
    let excerpt = &lines[first.saturating_sub(CONTEXT_LINES)..=last];
    Some(Fault::new(message, own_files(lines).next_back(), excerpt))
}

/// Testify labels its message, and may go on with it on the next line.
fn testify(lines: &[&str]) -> Option<Fault> {
    let non_blank = non_blank_lines(lines);
    let trace = non_blank.iter().position(|line| line.starts_with("Error Trace:"))?;
    let at = trace + non_blank[trace..].iter().position(|line| line.starts_with("Error:"))?;
    let first = non_blank[at]["Error:".len()..].trim();
    let more = if first.ends_with(':') { non_blank.get(at + 1).unwrap_or(&"") } else { "" };
    Some(Fault::new(&format!("{first} {more}"), own_files(lines).next(), lines))
}

/// The YAML under a TAP test.
fn tap_block(lines: &[&str]) -> Option<Fault> {
    let non_blank = non_blank_lines(lines);
    if non_blank.first() != Some(&"---") {
        return None;
    }
    let field = |name: &str| {
        let at = non_blank.iter().position(|line| line.starts_with(name))?;
        let value = non_blank[at][name.len()..].trim();
        let is_block = value.starts_with(['|', '>']);
        if is_block {
            non_blank.get(at + 1).copied()
        } else {
            Some(value.trim_matches(['\'', '"']))
        }
    };
    let compared = || {
        let actual = field("actual:").or_else(|| field("got:")).or_else(|| field("found:"))?;
        let expected = field("expected:").or_else(|| field("wanted:"))?;
        Some(format!("expected {expected}, got {actual}"))
    };
    let message = field("error:").or_else(|| field("message:")).map(String::from).or_else(compared);
    Some(Fault::new(message.as_deref().unwrap_or(UNEXPLAINED), own_files(lines).next(), lines))
}

/// Takes the first line that is not a label or a place, and those that complete it.
pub fn by_first_words(lines: &[&str]) -> Option<Fault> {
    const MAX_MORE_LINES: usize = 3;
    let preamble = regex!(
        r"^(?:(?:Error )?Message:$|Failure/Error:|\(in test file |Failed test |at \S|\S+\.[a-z]+:[0-9]+(?::[0-9]+)?(?:: Failure|:)?$|[-=─]+$)"
    );
    let comparison = regex!(r"(?i)^(?:expected|got|but was|but|actual) ?:");
    let uncommented = non_blank_lines(lines)
        .into_iter()
        .map(|line| line.strip_prefix("# ").unwrap_or(line).trim());
    let mut remaining = uncommented.skip_while(|line| preamble.is_match(line));
    let first = remaining.next()?;
    let mut message = diagnostics::without_place(first).to_owned();
    // Jest's own line says what was compared, and the values may differ from run to run.
    let more_lines = if message.contains("expect(received)") { 0 } else { MAX_MORE_LINES };
    for line in remaining.take(more_lines) {
        let completes_it = message.ends_with(':') || comparison.is_match(line);
        if preamble.is_match(line) || !completes_it {
            break;
        }
        message = format!("{message} {line}");
    }
    Some(Fault::new(&message, own_files(lines).next(), lines))
}
