//! Reads the failures of a JUnit XML report.

use roxmltree::{Document, Node};

use super::{Fault, logs};
use crate::{Error, Result, text::secrets};

/// The deepest nesting that is accepted. The XML parser recurses, and real reports are only a few
/// levels deep.
const DEEPEST: usize = 100;

fn text_of(node: Node) -> String {
    node.descendants().filter(Node::is_text).filter_map(|it| it.text()).collect()
}

fn is_too_deep(xml: &str) -> bool {
    let mut depth = 0_usize;
    let mut sections = xml.split("<![CDATA[");
    let markup =
        sections.next().into_iter().chain(sections.filter_map(|it| Some(it.split_once("]]>")?.1)));
    markup.flat_map(|it| it.split('<').skip(1)).any(|tag| {
        let is_empty = tag.starts_with(['?', '!']) || tag.contains("/>");
        depth = if tag.starts_with('/') {
            depth.saturating_sub(1)
        } else {
            depth + usize::from(!is_empty)
        };
        depth > DEEPEST
    })
}

fn fault_of(case: Node) -> Option<Fault> {
    // A `flakyFailure` passed when it was run again.
    let failure =
        case.children().find(|it| it.has_tag_name("failure") || it.has_tag_name("error"))?;
    let output = case
        .children()
        .filter(|it| it.has_tag_name("system-err") || it.has_tag_name("system-out"))
        .map(text_of);
    let mut body = text_of(failure);
    let message = failure.attribute("message").unwrap_or_default();
    // Some runners leave only the stack in the body.
    if body.trim_start().starts_with("at ") {
        body = format!("{message}\n{body}");
    }
    let texts = [body, message.into()].into_iter().chain(output);
    let found = texts
        .map(|text| secrets::mask(&logs::clean(&text)))
        .find_map(|text| logs::diagnose(&logs::lines(&text)));
    let found = found.unwrap_or_else(|| Fault { message: "Failed".into(), ..Fault::default() });
    let name = case.attribute("name").unwrap_or_default().trim();
    let group = case
        .attribute("classname")
        .map(str::trim)
        .filter(|group| !group.is_empty() && !name.starts_with(group));
    let test = secrets::mask(&group.map_or(name.into(), |group| format!("{group}.{name}")));
    Some(Fault {
        test: Some(test),
        file: found.file.or(case.attribute("file").map(secrets::mask)),
        ..found
    })
}

pub(super) fn faults(xml: &str) -> Result<Vec<Fault>> {
    // Test runners write colour codes into their XML, where they are not allowed.
    let xml = logs::clean(
        &xml.replace("&#27;", "\u{1b}")
            .replace("&#x1b;", "\u{1b}")
            .replace("&#x1B;", "\u{1b}")
            .replace("#x1B[", "\u{1b}["),
    );
    if is_too_deep(&xml) {
        return Err(Error::invalid(format!("`junit` is nested more than {DEEPEST} deep.")));
    }
    let document = Document::parse(xml.trim())
        .map_err(|error| Error::invalid(format!("`junit` is not valid XML: {error}.")))?;
    if !document
        .descendants()
        .any(|it| it.tag_name().name().starts_with("testsuite") || it.has_tag_name("testcase"))
    {
        return Err(Error::invalid("`junit` has no `testsuite`. Send other output as `log`."));
    }
    let all: Vec<Fault> = document
        .descendants()
        .filter(|it| it.has_tag_name("testcase"))
        .filter_map(fault_of)
        .take(5_000)
        .collect();
    // Go also fails the parent of a subtest that fails.
    let is_parent = |fault: &Fault| {
        let prefix = format!("{}/", fault.test.as_deref().unwrap_or_default());
        fault.message == "Failed"
            && all.iter().flat_map(|it| &it.test).any(|other| other.starts_with(&prefix))
    };
    Ok(all.iter().filter(|fault| !is_parent(fault)).cloned().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_with_only_a_stack_leaves_the_message() {
        let xml = r#"<testcase name="adds"><failure message="Expected 3 to be 4">  at add (src/cart.js:10:5)</failure></testcase>"#;
        assert_eq!(faults(xml).unwrap()[0].message, "Expected 3 to be 4");
    }
}
