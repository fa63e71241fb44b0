//! Test runners that number their failures: RSpec, Mocha, Jasmine, Playwright, PHPUnit, JUnit's
//! console and ExUnit.

use regex::regex;

use super::{Finding, Rank, lines_while, non_blank_lines, test_output};
use crate::code::failures::Fault;

/// Returns what follows the number.
fn item(line: &str) -> Option<&str> {
    Some(regex!(r"^ {0,4}[0-9]+\) (\S.*)$").captures(line)?.get(1)?.as_str())
}

/// Without the rule that Playwright draws after it.
pub fn test_name(title: &str) -> &str {
    title.trim_end_matches(['─', '=', ' ']).trim_start()
}

fn ends_list(line: &str) -> bool {
    regex!(
        r"^(?:##\[endgroup|Finished in |Failed examples:|Pending:|FAILURES!|ERRORS!|--$|There (?:was|were) [0-9]+ |[0-9]+ specs?,| +[0-9]+ (?:failed|flaky|passed))"
    )
    .is_match(line)
}

pub fn list(lines: &[&str]) -> Option<Finding> {
    // Any program may number lines, so a list needs its heading or a title that only a runner writes.
    let heading =
        regex!(r"^(?:Failures:| +[0-9]+ failing|There (?:was|were) [0-9]+ (?:failure|error)s?:)$");
    let own_title =
        regex!(r"^ +[0-9]+\) (?:(?:\[.+\] › )?\S+:[0-9]+:[0-9]+ › |(?:doc)?test .+ \([A-Z]\S+\)$)");
    let mut at = if heading.is_match(lines[0]) {
        1 + lines_while(&lines[1..], str::is_empty).len()
    } else if own_title.is_match(lines[0]) {
        0
    } else {
        return None;
    };
    let mut faults = Vec::new();
    while let Some(title) = lines.get(at).and_then(|line| item(line)) {
        let output = lines_while(&lines[at + 1..], |line| item(line).is_none() && !ends_list(line));
        faults.push(failed_test(title, output));
        at += 1 + output.len();
    }
    if faults.is_empty() {
        return None;
    }
    Some(Finding::new(Rank::Certain, faults, at))
}

fn failed_test(title: &str, output: &[&str]) -> Fault {
    // Mocha puts each level of the name on a deeper line, and ends it with a colon.
    let deeper = lines_while(output, |line| line.starts_with("       "));
    let name_lines = deeper.iter().position(|line| line.ends_with(':')).map_or(0, |at| at + 1);
    let name = [vec![test_name(title)], non_blank_lines(&output[..name_lines])].concat().join(" ");
    // Playwright repeats the output for each retry.
    let output = lines_while(&output[name_lines..], |line| !line.trim().starts_with("Retry #"));
    test_output::diagnose(output)
        .unwrap_or_else(|| Fault::new(test_output::UNEXPLAINED, None, output))
        .of_test(name.trim_end_matches(':'))
}
