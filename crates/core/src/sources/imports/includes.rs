//! Finds the other files that an instruction file includes with `@path`.

use pulldown_cmark::{Event, Parser, Tag, TagEnd, TextMergeStream};

use crate::{
    Result,
    sources::markdown::{
        blocks::{Options, blocks},
        is_an_include, marked, plain, with_dashes,
        wording::Words,
    },
    text::private::without_closed_spans,
};

/// The `@path` includes of a file, outside code, private spans and the marked block.
pub fn includes(text: &str) -> Result<Vec<String>> {
    let file = marked::read(&without_closed_spans(text))?;
    let rest = with_dashes(&file.rest);
    let mut paths = Vec::new();
    let mut in_code = false;
    for event in TextMergeStream::new(Parser::new(&rest)) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_code = true,
            Event::End(TagEnd::CodeBlock) => in_code = false,
            Event::Text(words) if !in_code => {
                for word in words.split_whitespace() {
                    let word =
                        word.trim_start_matches('(').trim_end_matches(['.', ',', ';', ':', ')']);
                    if is_an_include(word) {
                        paths.push(word["@".len()..].to_owned());
                    }
                }
            }
            _ => {}
        }
    }
    Ok(paths)
}

/// Whether `@path` stands on a line of its own under a ban. Imported apart from it, the included
/// file's items would read as orders.
pub fn is_included_under_a_ban(text: &str, path: &str) -> bool {
    let is_the_include =
        |line: &&str| line.trim_start_matches(['-', ' ']).strip_prefix('@') == Some(path);
    let options = Options { keeps_includes: true, ..Options::default() };
    blocks(&plain(text), options).unwrap_or_default().iter().any(|block| {
        let above = block.text.lines().take_while(|line| !is_the_include(line));
        let lead_ins = above.filter(|line| !line.starts_with(['-', ' ', '@']));
        let mut governing = block.trail.iter().map(String::as_str).chain(lead_ins);
        block.text.lines().any(|line| is_the_include(&line))
            && governing.any(|words| Words::of(words).forbids())
    })
}
