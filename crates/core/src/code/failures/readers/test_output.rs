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

fn pytest(lines: &[&str]) -> Option<Fault> {
    let is_marked = |line: &&str| line.trim_start().starts_with("E ") || line.trim() == "E";
    let last = lines.iter().rposition(is_marked)?;
    let first = last + 1 - lines[..=last].iter().rev().take_while(|line| is_marked(line)).count();
    let said = Vec::from_iter(lines[first..=last].iter().map(|line| line.trim_start()[1..].trim()));
    let exception = said.iter().find(|line| crashes::exception_line(line).is_some());
    let message = exception.or(said.iter().find(|line| !line.is_empty()))?;
    Some(Fault::new(message, own_files(lines).next_back(), &lines[first.saturating_sub(5)..=last]))
}

/// Testify labels its message, and may go on with it on the next line.
fn testify(lines: &[&str]) -> Option<Fault> {
    let said = non_blank_lines(lines);
    let trace = said.iter().position(|line| line.starts_with("Error Trace:"))?;
    let at = trace + said[trace..].iter().position(|line| line.starts_with("Error:"))?;
    let first = said[at]["Error:".len()..].trim();
    let more = said.get(at + 1).filter(|_| first.ends_with(':')).unwrap_or(&"");
    Some(Fault::new(&format!("{first} {more}"), own_files(lines).next(), lines))
}

/// The YAML under a TAP test.
fn tap_block(lines: &[&str]) -> Option<Fault> {
    let said = non_blank_lines(lines);
    if said.first() != Some(&"---") {
        return None;
    }
    let field = |name: &str| {
        let at = said.iter().position(|line| line.starts_with(name))?;
        let value = said[at][name.len()..].trim();
        let is_block = value.starts_with(['|', '>']);
        if is_block { said.get(at + 1).copied() } else { Some(value.trim_matches(['\'', '"'])) }
    };
    let compared = || {
        let actual = field("actual:").or_else(|| field("got:")).or_else(|| field("found:"))?;
        Some(format!("expected {}, got {actual}", field("expected:").or_else(|| field("wanted:"))?))
    };
    let message = field("error:").or_else(|| field("message:")).map(String::from).or_else(compared);
    Some(Fault::new(message.as_deref().unwrap_or(UNEXPLAINED), own_files(lines).next(), lines))
}

/// Takes the first line that is not a label or a place, and those that complete it.
pub fn by_first_words(lines: &[&str]) -> Option<Fault> {
    let preamble = regex!(
        r"^(?:(?:Error )?Message:$|Failure/Error:|\(in test file |Failed test |at \S|\S+\.[a-z]+:[0-9]+(?::[0-9]+)?(?:: Failure|:)?$|[-=─]+$)"
    );
    let comparison = regex!(r"(?i)^(?:expected|got|but was|but|actual) ?:");
    let uncommented = non_blank_lines(lines)
        .into_iter()
        .map(|line| line.strip_prefix("# ").unwrap_or(line).trim());
    let mut said = uncommented.skip_while(|line| preamble.is_match(line));
    let first = said.next()?;
    let mut message = diagnostics::without_place(first).to_owned();
    // Jest's own line says what was compared, and the values may differ from run to run.
    let is_whole = message.contains("expect(received)");
    for line in said.take(3).take_while(|line| !is_whole && !preamble.is_match(line)) {
        if !message.ends_with(':') && !comparison.is_match(line) {
            break;
        }
        message = format!("{message} {line}");
    }
    Some(Fault::new(&message, own_files(lines).next(), lines))
}
