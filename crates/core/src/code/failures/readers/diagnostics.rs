//! What compilers, linters and formatters say about a place in a file.

use regex::{Captures, regex};

use super::{Finding, Rank, SECTION_LINES, first_group, lines_while, non_blank_lines, own_files};
use crate::code::failures::{Fault, stock};

/// How many lines, from an error's first, are searched for its particulars.
const DETAIL_LINES: usize = 4;

/// rustc and Ruff point at the place on the next line.
pub fn with_arrow(lines: &[&str]) -> Option<Finding> {
    let first = lines[0].trim();
    let opening = regex!(r"^(?:error(?:\[[A-Za-z0-9-]+\])?:|[A-Z]+[0-9]+|invalid-syntax:) ");
    if !opening.is_match(first) || !lines.get(1)?.trim().starts_with("--> ") {
        return None;
    }
    let shown = lines_while(lines, |line| !line.is_empty());
    let mut message = first.to_owned();
    if first.ends_with("mismatched types") {
        let types = shown.iter().find_map(|line| regex!(r"\^ (expected .*)").captures(line));
        if let Some(types) = types {
            message += &format!(": {}", &types[1]);
        }
    }
    Some(Finding::new(Rank::Certain, [Fault::new(&message, own_files(shown).next(), shown)], 2))
}

/// Matches `path:line:column: message` in its many spellings.
fn located(line: &str) -> Option<Captures<'_>> {
    let usual = regex!(
        r#"(?x)^
        (?<label>\[(?:ERROR|error)\]\ +|e:\ |(?:ERROR|[Ee]rror):\ |❌\ +)?
        (?:file://|vet:\ |[0-9]+>)?
        (?<file>(?:[A-Za-z]:)?[^\s:()\[\]'"=,]*(?:[/\\][\[(][^\s:]*)?\.[A-Za-z][A-Za-z0-9]*)
        (?: :[0-9]+(?<column>:[0-9]+(?:-[0-9]+)?)?(?::|\ -)?    # most tools
          | :?\ ?\([0-9]+(?:,\ ?[0-9]+)*\)\ ?:                  # TypeScript, MSBuild, older Kotlin
          | :\[[0-9,]+\]                                        # Maven
        )
        \ (?<message>\S.*)$"#
    );
    let msbuild =
        regex!(r"^(?:[0-9]+>)?(?<file>\S.*?) ?: (?<message>(?:fatal )?error [A-Z]+[0-9]+: .+)$");
    // Dart's analyser fails on warnings too.
    let flutter =
        regex!(r"^(?<label>error|warning) • (?<message>.+) • (?<file>\S+):[0-9]+:[0-9]+ • ");
    let dart =
        regex!(r"^(?<label>error|warning) - (?<file>\S+\.dart):[0-9]+:[0-9]+ - (?<message>.+)");
    [usual, msbuild, flutter, dart].iter().find_map(|format| format.captures(line))
}

/// Returns the message of a line that starts with a place, and any other line as it is.
pub fn without_place(line: &str) -> &str {
    located(line).and_then(|found| found.name("message")).map_or(line, |message| message.as_str())
}

/// Reads `path:line: message`, the form of most compilers and linters.
pub fn on_one_line(lines: &[&str]) -> Option<Finding> {
    let found = located(lines[0].trim())?;
    let file = &found["file"];
    let mut message = found["message"].trim_end_matches(['━', ' ']).to_owned();
    let has_column = found.name("column").is_some();
    let says_error =
        regex!(r"^\[?(?:fatal )?(?i:error)(?:[:\]\[]| [A-Z]+[0-9]| - |$)").is_match(&message);
    let names_rule = regex!(r"^(?:[A-Z]+[0-9]{3,}[ :/]|[CWEF]: )").is_match(&message);
    let rank = if says_error || found.name("label").is_some() {
        Rank::Certain
    } else if stock::is_aside(&message) {
        return None;
    } else if has_column && file.ends_with(".go") {
        Rank::Certain
    } else if has_column || names_rule {
        Rank::Possible
    } else {
        // Loggers and grep also start their lines with a file and a line.
        return None;
    };
    if message.ends_with("cannot find symbol") {
        let symbol = lines
            .iter()
            .take(DETAIL_LINES)
            .find_map(|line| regex!(r"symbol *: +(.+)").captures(line));
        if let Some(symbol) = symbol {
            message += &format!(": {}", &symbol[1]);
        }
    }
    Some(Finding::new(rank, [Fault::new(&message, Some(file.into()), &lines[..1])], 1))
}

/// Next.js, webpack and ShellCheck give the place a line of its own.
pub fn under_location(lines: &[&str]) -> Option<Finding> {
    let place = regex!(
        r"^(?:(\./\S+\.[a-z]+)(?::[0-9]+:[0-9]+)?|ERROR in (\S+\.[a-z]+)(?:[ :(][0-9:,)-]+)?|In (\S+) line [0-9]+:)$"
    );
    let error =
        regex!(r"^((?:Module not found|Type error|[A-Za-z]*Error|TS[0-9]+): .+)|\^ (SC[0-9]+.+)");
    let file = first_group(&place.captures(lines[0])?);
    let shown = lines_while(lines, |line| !line.is_empty());
    let labelled = shown.iter().take(DETAIL_LINES).find_map(|line| error.captures(line.trim()));
    // Turbopack has no label, but quotes the source below its message.
    let above_source = || {
        let is_quoted = regex!(r"^>? +[0-9]+ \|").is_match(shown.get(2)?);
        if !is_quoted || stock::is_aside(shown[1]) {
            return None;
        }
        // Some of its messages only announce the one that follows the source.
        let at = if shown[1].ends_with("had an error") { shown.len() + 1 } else { 1 };
        lines.get(at).copied().filter(|line| !line.is_empty())
    };
    let message = labelled.map(|found| first_group(&found)).or_else(above_source)?;
    let fault = Fault::new(message, Some(file.into()), shown);
    Some(Finding::new(Rank::Certain, [fault], 2))
}

/// ESLint, Stylelint, yamllint, PHP_CodeSniffer and PHPStan list a file's errors under its name.
pub fn under_file_name(lines: &[&str]) -> Option<Finding> {
    let heading = regex!(r"^(?:FILE: | +Line +)?(\S+\.[A-Za-z]+)$");
    let row = regex!(
        r"^ *[0-9]+(?::[0-9]+ +(?<level>(?i:error|warning):?|[✖⚠])| \| (?<table_level>ERROR|WARNING) +\||  ) +(?<message>\S.*)$"
    );
    let file = heading.captures(lines[0])?.get(1)?.as_str();
    // A table's heading has a label before the file's name.
    let is_table = file != lines[0];
    let rows = lines_while(&lines[1..], |line| {
        if is_table { !line.is_empty() && !heading.is_match(line) } else { row.is_match(line) }
    });
    let fails_on_warnings = !rows.is_empty()
        && lines.iter().take(SECTION_LINES).any(|line| line.contains("too many warnings"));
    let mut faults = Vec::new();
    for &line in rows {
        let Some(found) = row.captures(line) else { continue };
        let level = found.name("level").or(found.name("table_level")).map(|level| level.as_str());
        let is_error = level.map_or(is_table, |level| level.starts_with(['e', 'E', '✖']));
        if is_error || fails_on_warnings {
            let message = Vec::from_iter(found["message"].split_whitespace()).join(" ");
            faults.push(Fault::new(&message, Some(file.into()), &[lines[0], line]));
        }
    }
    if faults.is_empty() {
        return None;
    }
    Some(Finding::new(Rank::Certain, faults, 1 + rows.len()))
}

/// Black, Ruff, rustfmt and isort name each file that they would change.
pub fn unformatted_file(lines: &[&str]) -> Option<Finding> {
    let found = regex!(
        r"^(?:[Ww]ould reformat:? (\S+)$|Diff in (\S+?)(?::[0-9]+| at line [0-9]+):$|ERROR: (\S+) Imports are incorrectly)"
    )
    .captures(lines[0])?;
    let fault = Fault::new(lines[0], Some(first_group(&found).into()), lines);
    Some(Finding::new(Rank::Certain, [fault], 1))
}

/// Prettier only warns, and then fails.
pub fn prettier(lines: &[&str]) -> Option<Finding> {
    let files = lines_while(lines, |line| regex!(r"^\[warn\] \S+$").is_match(line));
    if files.is_empty() {
        return None;
    }
    if !lines.get(files.len()).is_some_and(|line| line.starts_with("[warn] Code style issues")) {
        return Some(Finding::new(Rank::Certain, None, files.len()));
    }
    let shown = &lines[..=files.len()];
    let faults = non_blank_lines(files).into_iter().map(|line| {
        let file = &line["[warn] ".len()..];
        Fault::new(&format!("Code style issues found in {file}"), Some(file.into()), shown)
    });
    Some(Finding::new(Rank::Certain, faults, shown.len()))
}
