//! Finds the other files that an instruction file includes with `@path`.

use crate::{
    Result,
    sources::markdown::{
        blocks::{Options, blocks},
        is_an_include,
        marked::{self},
        plain, with_dashes,
        wording::Words,
    },
    text::private::without_closed_spans,
};

/// The `@path` includes of a file, outside code, private spans and the marked block.
pub fn includes(text: &str) -> Result<Vec<String>> {
    let rest = with_dashes(&marked::read(&without_closed_spans(text))?.rest);
    let mut paths = Vec::new();
    let mut in_code = false;
    let events = pulldown_cmark::TextMergeStream::new(pulldown_cmark::Parser::new(&rest));
    for event in events {
        use pulldown_cmark::{Event, Tag, TagEnd};
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_code = true,
            Event::End(TagEnd::CodeBlock) => in_code = false,
            Event::Text(words) if !in_code => {
                let words = words.split_whitespace().map(|word| {
                    word.trim_start_matches('(').trim_end_matches(['.', ',', ';', ':', ')'])
                });
                paths.extend(
                    words.filter(|word| is_an_include(word)).map(|word| word[1..].to_owned()),
                );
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
