//! Cuts a message into paragraphs and sentences.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// The paragraphs and list items of a message, each as its sentences. Code blocks, tables,
/// quotations and headings are left out.
pub fn paragraphs(text: &str) -> Vec<Vec<String>> {
    let mut found = Vec::new();
    let mut current = String::new();
    let mut skipped_depth = 0;
    for event in Parser::new_ext(text, Options::ENABLE_TABLES) {
        match event {
            Event::Start(
                Tag::CodeBlock(_) | Tag::Table(_) | Tag::BlockQuote(_) | Tag::Heading { .. },
            ) => skipped_depth += 1,
            Event::End(
                TagEnd::CodeBlock | TagEnd::Table | TagEnd::BlockQuote(_) | TagEnd::Heading(_),
            ) => skipped_depth -= 1,
            _ if skipped_depth > 0 => {}
            Event::Text(words) | Event::InlineHtml(words) => current += &words,
            Event::Code(code) => current += &format!("`{code}`"),
            Event::SoftBreak | Event::HardBreak => current.push(' '),
            Event::Start(Tag::List(_)) | Event::End(TagEnd::Paragraph | TagEnd::Item) => {
                found.push(sentences(&std::mem::take(&mut current)));
            }
            _ => {}
        }
    }
    found.retain(|sentences| !sentences.is_empty());
    found
}

pub(super) fn sentences(paragraph: &str) -> Vec<String> {
    let mut found = Vec::new();
    let mut current = Vec::new();
    let mut in_code = false;
    for word in paragraph.split_whitespace() {
        current.push(word);
        if word.matches('`').count() % 2 == 1 {
            in_code = !in_code;
        }
        let is_abbreviation =
            ["e.g.", "i.e.", "vs.", "etc.", "cf."].contains(&word.trim_start_matches('('));
        if word.ends_with(['.', '!', '?', '。']) && !in_code && !is_abbreviation {
            found.push(std::mem::take(&mut current).join(" "));
        }
    }
    if !current.is_empty() {
        found.push(current.join(" "));
    }
    found
}
