//! The comments that people write in a memory file's front matter, which outlive a rewrite of its fields.

use serde_json::Value;

/// Returns each comment with the name of the field that it stands in, or above. The name is empty for
/// a comment below the last field.
pub(super) fn by_field(matter: &str) -> Vec<(&str, &str)> {
    let read = |yaml: &str| serde_saphyr::from_str::<Value>(yaml).ok();
    let whole = read(matter);
    let mut comments = Vec::new();
    let mut above_next_field = Vec::new();
    let mut field = "";
    let mut start = 0;
    for line in matter.split_inclusive('\n') {
        let end = start + line.trim_end().len();
        if line.starts_with(|c: char| c.is_ascii_alphabetic()) {
            field = line.split(':').next().unwrap_or_default().trim_end();
            comments.extend(above_next_field.drain(..).map(|comment| (field, comment)));
        }
        // Quoted code may hold a `#` too. A comment is what the fields read the same without.
        let is_comment =
            |&at: &usize| read(&format!("{}{}", &matter[..at], &matter[end..])) == whole;
        match line.match_indices('#').map(|(at, _)| start + at).find(is_comment) {
            Some(at) if at == start => above_next_field.push(&matter[at..end]),
            Some(at) => comments.push((field, &matter[at..end])),
            None => {}
        }
        start += line.len();
    }
    comments.extend(above_next_field.into_iter().map(|comment| ("", comment)));
    comments
}
