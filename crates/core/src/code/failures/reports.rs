//! Reads the failures of a test report in XML: JUnit, NUnit, xUnit.net, TRX or TestNG.

use regex::{Captures, regex};
use roxmltree::{Document, Node};

use super::{
    Fault, logs,
    readers::test_output::{self, UNEXPLAINED},
};
use crate::{Error, Result, text::secrets};

/// The deepest nesting that is accepted. Real reports are only a few levels deep.
const MAX_DEPTH: usize = 100;
const MAX_FAILED_TESTS: usize = 5_000;
/// The elements, one of which shows that a document is a test report.
const REPORT_ELEMENTS: &[&str] = &[
    "testsuites",
    "testsuite",
    "testcase",
    "test-run",
    "test-results",
    "assemblies",
    "TestRun",
    "testng-results",
];

/// Whether a file is an XML report rather than a log.
pub fn is_report(text: &str) -> bool {
    let tag = text.trim_start_matches('\u{feff}').trim_start().strip_prefix('<');
    tag.is_some_and(|tag| {
        ["?xml", "!--"].iter().chain(REPORT_ELEMENTS).any(|start| tag.starts_with(start))
    })
}

/// What every format says of a failed test.
#[derive(Default)]
struct FailedTest {
    name: String,
    file: Option<String>,
    message: String,
    /// A stack, often with the message again.
    details: String,
    output: String,
}

/// Each returns `None` for an element that is not a failed test of its format.
const FORMATS: &[fn(Node) -> Option<FailedTest>] = &[junit, nunit_or_xunit, trx, testng];

fn text_of(node: Node) -> String {
    node.descendants().filter(Node::is_text).filter_map(|text| text.text()).collect()
}

/// The text of the first element with this name, at any depth.
fn text_in(node: Node, name: &str) -> String {
    node.descendants().find(|inner| inner.has_tag_name(name)).map(text_of).unwrap_or_default()
}

fn junit(case: Node) -> Option<FailedTest> {
    if !case.has_tag_name("testcase") {
        return None;
    }
    // A `flakyFailure` passed when it was run again.
    let failure = case
        .children()
        .find(|child| child.has_tag_name("failure") || child.has_tag_name("error"))?;
    let name = case.attribute("name").unwrap_or_default().trim();
    let group = case
        .attribute("classname")
        .map(str::trim)
        .filter(|group| !group.is_empty() && !name.starts_with(group));
    Some(FailedTest {
        name: group.map_or(name.into(), |group| format!("{group}.{name}")),
        file: case.attribute("file").map(String::from),
        message: failure.attribute("message").unwrap_or_default().into(),
        details: without_phpunit_name(&text_of(failure), name).into(),
        output: format!("{}\n{}", text_in(case, "system-out"), text_in(case, "system-err")),
    })
}

/// PHPUnit starts the details with a line of `Class::name`.
fn without_phpunit_name<'a>(details: &'a str, name: &str) -> &'a str {
    if let Some((first_line, rest)) = details.trim_start().split_once('\n')
        && let Some((class, test)) = first_line.split_once("::")
        && !class.contains(' ')
        && test.starts_with(name)
    {
        return rest;
    }
    details
}

fn nunit_or_xunit(case: Node) -> Option<FailedTest> {
    let is_case = case.has_tag_name("test-case") || case.has_tag_name("test");
    if !is_case || !matches!(case.attribute("result")?, "Failed" | "Failure" | "Error" | "Fail") {
        return None;
    }
    Some(FailedTest {
        name: case.attribute("fullname").or(case.attribute("name"))?.into(),
        message: text_in(case, "message"),
        details: text_in(case, "stack-trace"),
        ..FailedTest::default()
    })
}

fn trx(result: Node) -> Option<FailedTest> {
    // A test with rows of data fails with the rows, which are results of their own.
    let is_leaf = result.has_tag_name("UnitTestResult")
        && !result.children().any(|child| child.has_tag_name("InnerResults"));
    if !is_leaf || !matches!(result.attribute("outcome")?, "Failed" | "Error" | "Timeout") {
        return None;
    }
    let error =
        result.descendants().find(|inner| inner.has_tag_name("ErrorInfo")).unwrap_or(result);
    Some(FailedTest {
        name: result.attribute("testName")?.into(),
        message: text_in(error, "Message"),
        details: text_in(error, "StackTrace"),
        ..FailedTest::default()
    })
}

fn testng(method: Node) -> Option<FailedTest> {
    if !method.has_tag_name("test-method") || method.attribute("status")? != "FAIL" {
        return None;
    }
    Some(FailedTest {
        name: format!("{}.{}", method.parent()?.attribute("name")?, method.attribute("name")?),
        message: text_in(method, "message"),
        details: text_in(method, "full-stacktrace"),
        ..FailedTest::default()
    })
}

impl FailedTest {
    fn fault(self) -> Fault {
        let read = |text: &str, reader: fn(&[&str]) -> Option<Fault>| {
            reader(&logs::lines(&secrets::mask(&logs::clean(text))))
        };
        let is_placeholder =
            regex!(r"(?i)^\s*(?:(?:test |assertion )?(?:failed|failure|error)\.?|\S+(?:Error|Exception))?\s*$")
                .is_match(&self.message);
        let whole = format!("{}\n{}", self.message, self.details);
        let explanation = if is_placeholder { &self.details } else { &whole };
        // An exception in the details has its type and its root cause, which the message lacks.
        let found = read(&self.details, test_output::by_format)
            .or_else(|| read(explanation, test_output::diagnose))
            .or_else(|| read(&self.message, test_output::diagnose))
            .or_else(|| read(&self.output, test_output::diagnose))
            .unwrap_or_else(|| Fault::new(UNEXPLAINED, None, &[]));
        let file = found.file.clone().or(self.file.as_deref().map(secrets::mask));
        Fault { file, ..found }.of_test(&secrets::mask(&self.name))
    }
}

fn is_too_deep(xml: &str) -> bool {
    // What stands in a CDATA section is text, whatever it looks like.
    let mut sections = xml.split("<![CDATA[");
    let before_cdata = sections.next();
    let after_cdata = sections.filter_map(|section| Some(section.split_once("]]>")?.1));
    // An attribute's value may hold a `>`.
    let closes_itself = regex!(r#"^(?:[^>"']|"[^"]*"|'[^']*')*/>"#);
    let mut depth = 0_usize;
    for markup in before_cdata.into_iter().chain(after_cdata) {
        for tag in markup.split('<').skip(1) {
            if tag.starts_with('/') {
                depth = depth.saturating_sub(1);
            } else if !tag.starts_with(['?', '!']) && !closes_itself.is_match(tag) {
                depth += 1;
            }
            if depth > MAX_DEPTH {
                return true;
            }
        }
    }
    false
}

/// Test runners copy colour codes and other control characters into their XML, which forbids them.
fn without_illegal_characters(xml: &str) -> String {
    let resolve_illegal = |found: &Captures| {
        let number = match found[1].strip_prefix('x') {
            Some(hex) => u32::from_str_radix(hex, 16).ok(),
            None => found[1].parse().ok(),
        };
        match number.and_then(char::from_u32) {
            // The escape character is removed below, with the colour code that it starts.
            Some('\u{1b}') => "\u{1b}".to_owned(),
            Some('\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..) => found[0].to_owned(),
            _ => String::new(),
        }
    };
    let xml = regex!("&#(x[0-9A-Fa-f]+|[0-9]+);").replace_all(xml, resolve_illegal);
    // This is how pytest spells the escape character.
    crate::text::without_terminal_codes(&xml.replace("#x1B[", "\u{1b}[")).into_owned()
}

pub(super) fn faults(xml: &str) -> Result<Vec<Fault>> {
    let xml = without_illegal_characters(xml);
    if is_too_deep(&xml) {
        return Err(Error::invalid(format!("`junit` is nested more than {MAX_DEPTH} deep.")));
    }
    let document = Document::parse(xml.trim())
        .map_err(|error| Error::invalid(format!("`junit` is not valid XML: {error}.")))?;
    if !document.descendants().any(|node| REPORT_ELEMENTS.contains(&node.tag_name().name())) {
        return Err(Error::invalid(
            "`junit` has no `testsuite`, and is no NUnit, xUnit.net, TRX or TestNG report. \
             Send other output as `log`.",
        ));
    }
    let failed =
        document.descendants().filter_map(|node| FORMATS.iter().find_map(|read| read(node)));
    Ok(failed.take(MAX_FAILED_TESTS).map(FailedTest::fault).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_tag_that_closes_itself_adds_no_depth() {
        assert!(is_too_deep(&"<a>/>".repeat(MAX_DEPTH + 1)));
        assert!(!is_too_deep(&r#"<a name="x > y" />"#.repeat(MAX_DEPTH + 1)));
    }
}
