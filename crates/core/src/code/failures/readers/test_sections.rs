//! Test runners that print a heading for each failed test, and its output below.

use std::{collections::HashSet, sync::LazyLock};

use regex::{Regex, regex};

use super::{
    Finding, Rank, first_group, lines_while,
    test_output::{UNEXPLAINED, diagnose},
};
use crate::{
    code::failures::{Fault, stock},
    text::pattern,
};

/// How far below its error a Bun test's verdict is looked for.
const BUN_OUTPUT_LINES: usize = 200;

/// What it means when nothing stands under a heading.
#[derive(Clone, Copy, PartialEq)]
enum IfEmpty {
    /// It names a group of tests, or a test that is explained further down.
    Skip,
    /// The test failed without a word.
    Report,
    /// The test failed with the error under the next heading.
    ShareNext,
}

/// In each heading, the first group is the test's name.
const HEADINGS: &[(&str, IfEmpty)] = &[
    // pytest, Python's unittest
    (
        r"^_+ (?:ERROR at (?:setup|teardown) of )?(ERROR collecting .+?|\S*[Tt]est.*?) _+$",
        IfEmpty::Skip,
    ),
    (r"^(?:FAIL|ERROR): (\S+ \([A-Za-z0-9_.]+\).*)$", IfEmpty::Skip),
    // Vitest, Jest, Node
    (r"^\s*FAIL +(?:\|\S+\| +)?(\S+ > .+|\S+ \[ \S+ \])$", IfEmpty::ShareNext),
    (r"^(?: +● (\S.*)|● (.+ › .+))$", IfEmpty::Skip),
    (r"^\s*✖ (.+) \([0-9.]+m?s\)$", IfEmpty::Skip),
    // TAP
    (r"^\s*not ok(?: [0-9]+)?(?: -)? (.+?)(?: # time=.*| in [0-9]+ms)?$", IfEmpty::Report),
    // Go, Rust, Dart
    (r"^\s*--- FAIL: (\S+) ", IfEmpty::Report),
    (r"^---- (.+) stdout ----$", IfEmpty::Skip),
    (r"^[0-9:]+ \+[0-9]+(?: ~[0-9]+)? -[0-9]+: (.+) \[E\]$", IfEmpty::Report),
    // Surefire, Gradle, ScalaTest
    (r"^(?:\[ERROR\] )?(\S+) +(?:-- )?Time elapsed.*<<< (?:FAILURE|ERROR)!$", IfEmpty::Skip),
    (r"^([^> ].* > .+) FAILED$", IfEmpty::Report),
    (r"^(?:\[info\] )?\s*- (.+) \*\*\* FAILED \*\*\*", IfEmpty::Report),
    // .NET
    (r"^\s*(?:Failed|X) (\S.*) \[[0-9<][0-9 <.msh]*\]$", IfEmpty::Report),
    // Minitest, Pest
    (r"^([A-Z][A-Za-z0-9_:]*#test_.*?)(?: \[\S+\])?:$", IfEmpty::Report),
    (r"^\s+FAILED +(Tests\\.+? > .+?)(?:  +\S+)?$", IfEmpty::Report),
];

/// If the line is a heading, returns its test's name.
fn heading(line: &str) -> Option<(&str, IfEmpty)> {
    static COMPILED: LazyLock<Vec<Regex>> =
        LazyLock::new(|| HEADINGS.iter().map(|(text, _)| pattern(text)).collect());
    let row = COMPILED.iter().position(|heading| heading.is_match(line))?;
    let test = first_group(&COMPILED[row].captures(line)?);
    let (_, if_empty) = HEADINGS[row];
    Some((test, if_empty))
}

fn ends_section(line: &str) -> bool {
    let boundary = regex!(
        r"^(?:##\[endgroup|={3,} .* ={3,}$|-+ Captured |--- (?:PASS|SKIP)|(?:FAIL|PASS|ok)(?:\s|$)|Test Suites: |[ℹ✔▶] |# Subtest|1\.\.[0-9]|✖ failing tests|⎯|failures:$|> Task |FAILURE: |Passed |\[INFO\]|Ran [0-9]+ tests? in|[0-9]+ (?:runs|tests? completed),|[0-9:]+ \+[0-9])"
    );
    boundary.is_match(line.trim()) || heading(line).is_some()
}

pub fn section(lines: &[&str]) -> Option<Finding> {
    let (test, if_empty) = heading(lines[0])?;
    let headings = if if_empty == IfEmpty::ShareNext {
        lines_while(lines, |line| heading(line).is_some())
    } else {
        &lines[..1]
    };
    let output = lines_while(&lines[headings.len()..], |line| !ends_section(line));
    let length = headings.len() + output.len();
    // Jest heads what tests log in the same way, and TAP marks the failures that are expected.
    if test == "Console" || regex!(r"(?i) # (?:todo|skip)").is_match(test) {
        let logged = lines_while(output, |line| line.is_empty() || line.starts_with(' '));
        return Some(Finding::new(Rank::Certain, None, 1 + logged.len()));
    }
    let fault = match diagnose(output) {
        Some(fault) => fault,
        None if if_empty == IfEmpty::Report => Fault::new(UNEXPLAINED, None, headings),
        None => return Some(Finding::new(Rank::Certain, None, length)),
    };
    let is_parent = regex!("subtests? failed$").is_match(&fault.message);
    if is_parent {
        return Some(Finding::new(Rank::Certain, None, length));
    }
    let faults = headings
        .iter()
        .filter_map(|line| heading(line))
        .map(|(test, _)| fault.clone().of_test(test));
    Some(Finding::new(Rank::Certain, faults, length))
}

/// GoogleTest gives its verdict after the output.
pub fn google_test(lines: &[&str]) -> Option<Finding> {
    let test = lines[0].strip_prefix("[ RUN      ] ")?;
    let output = lines_while(&lines[1..], |line| !regex!(r"^\[[ A-Z]{10}\] ").is_match(line));
    let has_failed = lines.get(1 + output.len())?.starts_with("[  FAILED  ]");
    let start = output.iter().position(|line| line.ends_with(": Failure")).unwrap_or(0);
    let fault = if has_failed { diagnose(&output[start..]) } else { None };
    let fault = fault.map(|fault| fault.of_test(test));
    Some(Finding::new(Rank::Certain, fault, 1 + output.len()))
}

/// Bun names a test only in its verdict, which follows the error.
pub fn bun(lines: &[&str]) -> Option<Finding> {
    if !regex!("^(?:error|[A-Za-z]*Error): ").is_match(lines[0]) {
        return None;
    }
    let is_verdict = |line: &&str| line.starts_with("(fail) ") || line.starts_with("(pass) ");
    let length = lines.iter().take(BUN_OUTPUT_LINES).position(is_verdict)?;
    let found = regex!(r"^\(fail\) (.+?)(?: \[[0-9.]+m?s\])?$").captures(lines[length])?;
    let fault = diagnose(&lines[..length]).map(|fault| fault.of_test(&found[1]));
    Some(Finding::new(Rank::Certain, fault, length + 1))
}

/// Too little coverage fails a run whose tests all passed.
pub fn low_coverage(lines: &[&str]) -> Option<Finding> {
    let message = stock::coverage_shortfall(lines[0])?;
    Some(Finding::new(Rank::Certain, [Fault::new(message, None, &lines[..1])], 1))
}

/// Tests whose output looks like a failure, but which were meant to panic or passed on a retry.
pub fn passed_tests(lines: &[&str]) -> HashSet<String> {
    /// Each costs another search of all the lines.
    const MAX_TESTS: usize = 100;
    let passed =
        regex!(r"^test (\S+) - should panic \.\.\. ok$|^\s*FLAKY .*\] (?:\(.*\) )?\S+ (\S+)$");
    let failed_elsewhere =
        |test: &String| lines.contains(&format!("test {test} ... FAILED").as_str());
    let shown =
        lines.iter().filter_map(|line| Some(first_group(&passed.captures(line)?).to_owned()));
    let mut tests: HashSet<String> =
        shown.take(MAX_TESTS).filter(|test| !failed_elsewhere(test)).collect();
    // Playwright lists them under their count.
    if let Some(at) = lines.iter().rposition(|line| regex!("^ +[0-9]+ flaky$").is_match(line)) {
        let listed = lines_while(&lines[at + 1..], |line| line.contains(" › "));
        tests.extend(listed.iter().map(|line| super::numbered_tests::test_name(line).to_owned()));
    }
    tests
}

/// The failed tests in a runner's closing list that no section has explained.
pub fn only_listed(lines: &[&str], explained: &HashSet<String>) -> Vec<Finding> {
    let pytest = regex!(
        r"^(?:FAILED|ERROR) (?<file>\S+?)::(?<test>[^ \[]+(?:\[.*?\])?)(?: - (?<message>.+))?$"
    );
    let cargo = regex!(r"^test (?<test>.+) \.\.\. FAILED$");
    let ctest = regex!(
        r"^\s+[0-9]+ - (?<test>\S+) \((?<message>Failed|SEGFAULT|Timeout|Subprocess aborted)\)"
    );
    let listed = |(at, line): (usize, &&str)| {
        let found = [pytest, cargo, ctest].iter().find_map(|row| row.captures(line))?;
        let file = found.name("file").map(|file| file.as_str().to_owned());
        // pytest heads a method's section with a dot after its class.
        let test =
            if file.is_some() { found["test"].replace("::", ".") } else { found["test"].into() };
        if explained.contains(&test) || explained.contains(&format!("[doctest] {test}")) {
            return None;
        }
        let message = found.name("message").map_or("failed", |message| message.as_str());
        let fault = Fault::new(message, file, &[line]).of_test(&test);
        Some(Finding { rank: Rank::Certain, faults: vec![fault], lines: at..at + 1 })
    };
    lines.iter().enumerate().filter_map(listed).collect()
}
