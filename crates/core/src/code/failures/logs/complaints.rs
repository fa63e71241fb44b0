//! Finds an error by its words, in output whose format no reader knows.

use regex::regex;

use super::jobs::without_annotation;
use crate::code::failures::{Fault, stock};

/// A program says why it fails within this many candidate lines of its end.
const ENDING_LINES: usize = 15;
/// A weaker sign of an error counts only within this many candidate lines of the end.
const NEAR_END_LINES: usize = 5;
/// In output that may have passed, a plain sentence counts only this near the end.
const VERY_END_LINES: usize = 2;
/// Labelled lines that are no further apart than this tell of one error.
const CLUSTER_GAP: usize = 10;
/// A longer introduction is dropped, since it would push the cause out of the message.
const INTRODUCTION_BYTES: usize = 160;

/// The line calls itself an error.
fn is_labelled(line: &str) -> bool {
    regex!(
        r#"(?x)^(?:\#\#\[error\]
          | [^0-9A-Za-z"'`/\#*+-]*(?:
                (?:[A-Za-z0-9_./-]+:\ |[A-Z_]+\]\ )?(?i:(?:fatal\ )?error|fatal)(?:\[[^\]]*\]|\ [A-Z]*[0-9]+(?:\ \(.*\))?)?\ ?(?:[\]!]|:[^:]|:$)
              | (?:[A-Za-z0-9_$]+\.)*[A-Za-z0-9_]*(?:Error|Exception)(?:\ \[[A-Z_]+\])?:(?:\ |$)
              | (?:npm\ (?:error|ERR!)|ERROR|FATAL|CRITICAL|[Ee]:|(?:CMake|PHP\ Fatal|PHP\ Parse)\ [Ee]rror|Error\ (?:response\ )?from|An\ error\ occurred)(?:\ |:[^:])
              | ERR_[A-Z]
            )
          | error\ [^=\ -]
          | [0-9\[][0-9TZ:.,/\ \[\]+-]+(?:ERROR|FATAL|CRITICAL)[\ :\]]
        )"#
    )
    .is_match(line)
}

/// The line holds one of the operating system's own error messages, or the like.
fn is_system_error(line: &str) -> bool {
    regex!(
        r"(?i)^[^ ].*: (?:no space left on device|permission denied|(?:command )?not found$|no such (?:file|host|tool|table|image)|connection refused|cannot allocate memory|undefined reference to|syntax error|unbound variable)|\(core dumped\)|^curl: \([0-9]+\)|^make.*\*\*\* |(?:^|[0-9] +)(?:killed|segmentation fault)(?: |$)|^[^ ].* is unhealthy$|(?-i:E(?:CONNREFUSED|CONNRESET|NOTFOUND|NOSPC|TIMEDOUT) )"
    )
    .is_match(line)
}

/// The line says in plain words that something went wrong.
fn is_sentence_of_failure(line: &str) -> bool {
    regex!(
        r"^(?:[A-Za-z0-9_./-]+: )?(?i:failed to|could not|couldn't|cannot|can't|unable to) |^[A-Z❌✗✖][^:]* (?:failed|timed out|not found)(?:[:.!]| with | after |$)"
    )
    .is_match(line)
}

/// The line has a word that errors use, as do many harmless lines.
fn sounds_wrong(line: &str) -> bool {
    regex!(
        r"(?i)(?:^|[ ,:(\[])(?:error|fatal|fail|failed|failure|timed out|denied|refused|rejected|not found|no such|missing|invalid|out of memory|cannot|can't|could not|unable to|not met)(?:$|[ ,:.!)\]])|[❌✗✖]"
    )
    .is_match(line)
}

/// The line is one of a list of checks, and has a cross, the word FAIL, a security advisory or a finding.
fn is_marked_as_failed(line: &str) -> bool {
    regex!(r"(?:^|[ ,\[])FAIL(?:ED)?(?:$|[ ,:\]])|[❌✗]|⨯ |(?:CVE|GHSA|RUSTSEC|PYSEC)-[0-9a-z]{4}-|^\W*(?i:issue|finding|violation|vulnerability|problem): \S")
        .is_match(line)
}

/// The numbers of the lines that could be an error.
fn candidates(lines: &[&str]) -> Vec<usize> {
    let is_candidate = |&at: &usize| {
        // Ansible says so when a task may fail.
        let is_ignored = lines.get(at + 1) == Some(&"...ignoring");
        let is_source_code = regex!(r"^\s+[a-z_]+: .*[;,{(]$").is_match(lines[at]);
        !is_ignored && !is_source_code && stock::is_distinctive(without_annotation(lines[at]))
    };
    (0..lines.len()).filter(is_candidate).filter(|&at| !stock::is_aside(lines[at])).collect()
}

fn last_few(numbers: &[usize], count: usize) -> &[usize] {
    &numbers[numbers.len().saturating_sub(count)..]
}

fn last_where(lines: &[&str], among: &[usize], test: fn(&str) -> bool) -> Option<usize> {
    among.iter().copied().rfind(|&at| test(lines[at]))
}

/// The labelled lines before `last` that lead up to it: the first is the cause.
fn first_of_cluster(lines: &[&str], candidates: &[usize], last: usize) -> usize {
    let mut first = last;
    for &at in candidates.iter().rev().filter(|&&at| at < last) {
        if first - at > CLUSTER_GAP {
            break;
        }
        if is_labelled(lines[at]) {
            first = at;
        }
    }
    first
}

/// Makes a fault of the line `at`, and of the lines below that complete its message.
fn fault_at(lines: &[&str], at: usize) -> Fault {
    const CONTEXT_LINES: usize = 3;
    const SEARCHED_LINES: usize = 8;
    const MAX_ADDED_LINES: usize = 3;
    let excerpt = &lines[at.saturating_sub(CONTEXT_LINES)..];
    let mut message = lines[at].trim().replacen("##[error]", "error: ", 1);
    // A runner says what it could not do on one line, and why on the next.
    if let Some(reason) = lines.get(at + 1).and_then(|line| line.strip_prefix("##[error]"))
        && lines[at].starts_with("##[error]")
        && stock::is_distinctive(reason)
    {
        return Fault::new(&format!("{message} {reason}"), None, excerpt);
    }
    // A line that only introduces the error goes on below.
    let following =
        lines[at + 1..].iter().take(SEARCHED_LINES).map(|line| without_annotation(line).trim());
    for line in following.filter(|line| stock::is_distinctive(line)).take(MAX_ADDED_LINES) {
        if !message.ends_with(':') && !stock::is_headline(&message) {
            break;
        }
        message = if message.len() > INTRODUCTION_BYTES {
            line.into()
        } else {
            format!("{message} {line}")
        };
    }
    // Rust programs list the causes below.
    if let Some(["", "Caused by:", cause]) = lines.get(at + 1..at + 4) {
        message = format!("{message}: {}", cause.trim());
    }
    Fault::new(&message, None, excerpt)
}

/// Returns the first line that names what a linker missed. Whatever ran the linker only says that it failed.
pub fn missing_symbol(lines: &[&str]) -> Option<Fault> {
    let missing = regex!(
        r"(?i)undefined (?:reference to|symbols?\b)|unresolved external symbol|(?:multiple definition of|duplicate symbol) |ld(?:\.\w+)?: (?:error: )?(?:cannot find|library not found|unable to find library)"
    );
    let at = lines.iter().position(|line| missing.is_match(line) && !stock::is_aside(line))?;
    // What comes before it on the line is an object file, with an offset that changes.
    let start = missing.find(lines[at])?.start();
    let fault = fault_at(lines, at);
    let message_start = fault.message.find(lines[at][start..].trim()).unwrap_or(0);
    Some(Fault { message: fault.message[message_start..].into(), ..fault })
}

/// For output that may well have passed: only a line that cannot be anything but an error.
pub fn unmistakable(lines: &[&str]) -> Option<Fault> {
    let mut candidates = candidates(lines);
    // What is indented this far is quoted, from a source file or a manual.
    candidates.retain(|&at| !lines[at].starts_with("    "));
    let at = last_where(lines, &candidates, is_labelled)
        .map(|last| first_of_cluster(lines, &candidates, last))
        .or_else(|| last_where(lines, last_few(&candidates, NEAR_END_LINES), is_system_error))
        .or_else(|| {
            last_where(lines, last_few(&candidates, VERY_END_LINES), is_sentence_of_failure)
        })?;
    Some(fault_at(lines, at))
}

/// For output that is known to have failed: the best line near its end, or else its last words.
/// Harmless last words give way to the step's command, if it has one.
pub fn likeliest(lines: &[&str], has_command: bool) -> Option<Fault> {
    let candidates = candidates(lines);
    let ending = last_few(&candidates, ENDING_LINES);
    let labelled = |among: &[usize]| {
        last_where(lines, among, is_labelled).map(|last| first_of_cluster(lines, &candidates, last))
    };
    let at = labelled(ending)
        .or_else(|| last_where(lines, ending, is_system_error))
        .or_else(|| last_where(lines, ending, is_sentence_of_failure))
        .or_else(|| labelled(&candidates))
        .or_else(|| last_where(lines, last_few(&candidates, NEAR_END_LINES), sounds_wrong))
        .or_else(|| last_where(lines, &candidates, is_marked_as_failed));
    if let Some(at) = at {
        return Some(fault_at(lines, at));
    }
    // What follows the first report of a failure is tidying up.
    let reported =
        lines.iter().position(|line| stock::reports_failure(line)).unwrap_or(lines.len());
    let before = &candidates[..candidates.partition_point(|&at| at < reported)];
    last_words(lines, before)
        .or_else(|| last_words(lines, &candidates))
        .filter(|words| !has_command || is_complaint(&words.message))
}

/// The words say that something is not as it should be. Other last words are mostly a tool's statistics.
fn is_complaint(words: &str) -> bool {
    let complaint = regex!(
        r"(?i)n't\b|\b(?:no|not|none|never|over|under|above|below|too|must|should|needs?|requires?d?|expected|exceed\w*|differ\w*|mismatch\w*|out of|outdated|stale|dirty|broken|wrong|bad|illegal|conflicts?|un(?:known|expected|supported|recognized|defined|resolved|committed)|abort\w*|violat\w*|vulnerab\w*)\b"
    );
    complaint.is_match(words)
}

/// Returns the checks that a list marks as failed, as in `name......Failed`.
pub fn failed_checks(lines: &[&str]) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        if let Some(found) = regex!(r"^(\S.*?)\.{5,}Failed$").captures(line) {
            let id = lines.get(at + 1).and_then(|next| regex!(r"^- \w+ id: (\S+)$").captures(next));
            let id = id.map(|id| format!(" ({})", &id[1])).unwrap_or_default();
            faults.push(Fault::new(&format!("{}{id} failed", &found[1]), None, &lines[at..]));
        }
    }
    faults
}

fn last_words(lines: &[&str], candidates: &[usize]) -> Option<Fault> {
    const CONTEXT_LINES: usize = 10;
    // The very last line is often advice that fits many errors, so the one before it counts too.
    let last = *candidates.last()?;
    let is_advice =
        regex!(r"(?i)^\s*(?:please|try|run|see|use|check|exiting|aborting|done)(?:[ .]|$)");
    let count = if is_advice.is_match(lines[last]) { 2 } else { 1 };
    let words = Vec::from_iter(last_few(candidates, count).iter().map(|&at| lines[at].trim()));
    Some(Fault::new(&words.join(" "), None, &lines[last.saturating_sub(CONTEXT_LINES)..=last]))
}
