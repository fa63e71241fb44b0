//! Readers of the formats in which tools print errors, one file for each family.
//!
//! Prefer a general rule in `logs/complaints.rs` to a reader for one more tool.

mod build_tools;
mod crashes;
mod diagnostics;
mod numbered_tests;
pub mod test_output;
mod test_sections;

use std::{collections::HashSet, ops::Range};

use regex::{Captures, regex};

use super::Fault;

/// How many lines are searched for the end of one error or one test's output.
const SECTION_LINES: usize = 2_000;

/// How sure it is that an error failed the build. Only the best rank in a step is reported,
/// and the best sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// A failed test, or an error of a compiler or linter.
    Certain,
    /// A build tool's account, which says less than the compiler that it ran.
    Summary,
    /// A stack trace or a remark on a line of code, which a build may survive.
    Possible,
}

pub struct Finding {
    pub rank: Rank,
    /// Empty where a reader knows the lines to hold no error, which keeps other readers off them.
    pub faults: Vec<Fault>,
    /// The lines that it was read from. A reader counts from the first line that it was given.
    pub lines: Range<usize>,
}

impl Finding {
    /// `length` is how many lines the reader has used up.
    fn new(rank: Rank, faults: impl IntoIterator<Item = Fault>, length: usize) -> Self {
        Self { rank, faults: faults.into_iter().collect(), lines: 0..length }
    }
}

/// Reads what starts at the first of the lines, of which there is at least one.
type Reader = fn(&[&str]) -> Option<Finding>;

/// The first reader that knows a line takes it, with the lines that belong to it.
const READERS: &[Reader] = &[
    numbered_tests::list,
    test_sections::section,
    test_sections::google_test,
    test_sections::bun,
    test_sections::low_coverage,
    build_tools::gradle,
    build_tools::ant,
    build_tools::cargo_build_script,
    build_tools::cmake,
    build_tools::npm_conflict,
    build_tools::terraform,
    diagnostics::with_arrow,
    diagnostics::on_one_line,
    diagnostics::under_location,
    diagnostics::under_file_name,
    diagnostics::unformatted_file,
    diagnostics::prettier,
    crashes::crash,
];

pub fn read(lines: &[&str]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut at = 0;
    while at < lines.len() {
        let rest = &lines[at..];
        let Some(finding) = READERS.iter().find_map(|reader| reader(rest)) else {
            at += 1;
            continue;
        };
        let end = at + finding.lines.end.clamp(1, rest.len());
        findings.push(Finding { lines: at..end, ..finding });
        at = end;
    }
    let passed = test_sections::passed_tests(lines);
    for finding in &mut findings {
        finding
            .faults
            .retain(|fault| fault.test.as_ref().is_none_or(|test| !passed.contains(test)));
    }
    let explained: HashSet<String> = findings
        .iter()
        .flat_map(|finding| &finding.faults)
        .filter_map(|fault| fault.test.clone())
        .collect();
    findings.extend(test_sections::only_listed(lines, &explained));
    findings.retain(|finding| !finding.faults.is_empty());
    findings
}

/// The lines at the start that all belong.
fn lines_while<'a, 'b>(lines: &'a [&'b str], belongs: impl Fn(&str) -> bool) -> &'a [&'b str] {
    let count = lines.iter().take(SECTION_LINES).take_while(|line| belongs(line)).count();
    &lines[..count]
}

/// The lines that are not blank, trimmed.
fn non_blank_lines<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    lines.iter().map(|line| line.trim()).filter(|line| !line.is_empty()).collect()
}

/// The first group that took part in the match.
fn first_group<'a>(found: &Captures<'a>) -> &'a str {
    found.iter().skip(1).flatten().next().map_or("", |group| group.as_str())
}

/// The files of a stack's frames that are the project's own.
fn own_files<'a>(lines: &'a [&str]) -> impl DoubleEndedIterator<Item = String> + 'a {
    let frame = regex!(
        r#"(?:^File "|^at (?:.*\) in |.*\()?(?:file://)?|^--> |^❯ (?:\S+ )?|^location: '|^# |^)((?:[A-Z]:)?[\w./\\@-]+\.[a-z]+)(?:", line |:line |:)[0-9]+"#
    );
    let foreign = regex!(
        r"node_modules|site-packages|/lib/python|/rustc/|\.cargo/registry|/usr/local/go/|node:|/gems/|/vendor/|^at (?:java|jdk|sun|org\.junit|org\.hamcrest)"
    );
    lines
        .iter()
        .map(|line| line.trim())
        .filter(|line| !foreign.is_match(line))
        .filter_map(|line| Some(frame.captures(line)?[1].to_owned()))
}
