//! A memory file's text: optional YAML front matter, and then Markdown.

use std::sync::LazyLock;

use itertools::Itertools;
use serde_json::{Map, Value, json};
use unicode_normalization::UnicodeNormalization;

use super::{FOLDER, Fields, comments, may_have_kind};
use crate::{
    Error, Result, limits,
    memories::{Kind, Remember},
    operation::Parser,
    text::{front_matter, plain, quote, sha256},
};

/// The front matter's fields, in the order that they are written.
const FIELDS: [&str; 12] = [
    "kind",
    "title",
    "pinned",
    "importance",
    "expires_at",
    "tags",
    "anchors",
    "when",
    "warn_on",
    "context",
    "source_ref",
    "attributes",
];
const MAX_CHARS: usize = 100_000;

fn read_front_matter(matter: &str) -> Result<Map<String, Value>> {
    let mut fields: Map<String, Value> = serde_saphyr::from_str(matter).map_err(|error| {
        // The parser's message quotes the line, which may hold a credential.
        // The file has the opening `---` above the front matter's first line.
        let line = error.location().map_or(1, |at| at.line() + 1);
        Error::invalid(format!(
            "Line {line} is not valid YAML. Name each field once, and put quotation marks around a \
             value that holds `: ` or starts with `*`."
        ))
    })?;
    if let Some(unknown) = fields.keys().find(|name| !FIELDS.contains(&name.as_str())) {
        return Err(Error::invalid(format!(
            "A memory file has no field `{}`. The fields are: {}.",
            quote(unknown),
            FIELDS.join(", ")
        )));
    }
    if let Some(anchors) = fields.get_mut("anchors") {
        if anchors.is_string() {
            *anchors = json!(front_matter::patterns(anchors));
        }
        for anchor in anchors.as_array_mut().into_iter().flatten() {
            if anchor.is_string() {
                *anchor = json!({ "path": anchor });
            }
        }
    }
    // A single `when` is not split as `anchors` is, since it may well hold a comma.
    if let Some(when) = fields.get_mut("when").filter(|when| when.is_string()) {
        *when = json!([when]);
    }
    Ok(fields)
}

/// Returns the front matter's fields, and the text after it.
fn split(text: &str) -> Result<(Map<String, Value>, &str)> {
    if let Some((matter, body)) = front_matter::split(text) {
        return Ok((read_front_matter(matter)?, body));
    }
    // What is left is a text with no front matter, with an empty one, or with a broken one.
    let Some(rest) = text.trim_start().strip_prefix("---") else { return Ok((Map::new(), text)) };
    match rest.trim_start().strip_prefix("---") {
        Some(body) => Ok((Map::new(), body)),
        None => {
            Err(Error::invalid("Front matter is `field: value` lines between two lines of `---`."))
        }
    }
}

/// Writes a text as the plainest YAML that reads back the same. Its later lines get `indent`.
fn scalar(text: &str, indent: &str) -> String {
    let block = |indent: &str| {
        let lines = text.lines().map(|line| format!("{indent}{line}").trim_end().to_owned());
        format!("|-\n{}", lines.format("\n"))
    };
    let reads_back = |written: &str| {
        let read = serde_saphyr::from_str::<Value>(&format!("field: {written}\n"));
        read.is_ok_and(|read| read == json!({ "field": text }))
    };
    // JSON's quoting is YAML's too, but leaves some control characters bare.
    let escaped =
        |c: char| if c.is_control() { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    let in_quotes: String = json!(text).to_string().chars().map(escaped).collect();
    if text.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')) {
        in_quotes
    } else if !text.contains('\n') && reads_back(text) {
        text.into()
    } else if in_quotes.contains('\\') && reads_back(&block("  ")) {
        block(indent)
    } else {
        in_quotes
    }
}

/// Writes one item of a list, which is a text or an anchor.
fn list_item(item: &Value) -> String {
    let text = item.as_str().or(item["path"].as_str());
    if let (Some(path), Some(quote)) = (text, item["quote"].as_str()) {
        let path = scalar(path, "      ");
        let quote = scalar(quote, "      ");
        return format!("  - path: {path}\n    quote: {quote}\n");
    }
    format!("  - {}\n", scalar(text.unwrap_or_default(), "    "))
}

fn yaml_field(name: &str, value: &Value) -> String {
    match value {
        Value::String(text) => format!("{name}: {}\n", scalar(text, "  ")),
        Value::Array(items) => format!("{name}:\n{}", items.iter().map(list_item).join("")),
        other => format!("{name}: {other}\n"),
    }
}

impl Fields {
    /// Reads a file, and checks it as `remember` checks its input.
    pub fn parse(text: &str) -> Result<Self> {
        static PARSER: LazyLock<Parser<Remember>> = LazyLock::new(Parser::default);
        limits::chars("the file", text, MAX_CHARS)?;
        let text = plain(text);
        let has_line = |start: &str| text.lines().any(|line| line.starts_with(start));
        if has_line("<<<<<<< ") && has_line(">>>>>>> ") {
            return Err(Error::invalid("It has git's conflict markers; resolve the conflict."));
        }
        let (mut input, body) = split(&text)?;
        input.insert("content".into(), body.into());
        let remember = PARSER.parse(input.into())?;
        let fields = Self::of(&remember.draft());
        if !may_have_kind(fields.kind) {
            let kinds = Kind::short().iter().join(", ");
            return Err(Error::invalid(format!("A memory file's `kind` is one of: {kinds}.")));
        }
        Ok(fields)
    }

    /// The kind is always written, so that no text can pass for front matter.
    pub fn text(&self) -> String {
        self.text_in_place_of("")
    }

    /// The text for a file that now holds `old`. Its comments stay, each above its field.
    pub fn text_in_place_of(&self, old: &str) -> String {
        let old = plain(old);
        let (old_matter, _) = front_matter::split(&old).unwrap_or_default();
        let mut comments = comments::by_field(old_matter);
        let values = json!(self);
        let defaults = json!(Self::default());
        let mut matter = String::new();
        for name in FIELDS {
            for (_, comment) in comments.extract_if(.., |(field, _)| *field == name) {
                matter += &format!("{comment}\n");
            }
            if name == "kind" || values[name] != defaults[name] {
                matter += &yaml_field(name, &values[name]);
            }
        }
        for (_, comment) in comments {
            matter += &format!("{comment}\n");
        }
        format!("---\n{matter}---\n\n{}\n", self.content)
    }

    /// Where a new file goes. The hash keeps two branches from choosing one name.
    pub fn path(&self) -> String {
        const WORDS: usize = 6;
        const NAME_CHARS: usize = 48;
        const READ_CHARS: usize = 200;
        const HASH_BYTES: usize = 3;
        let start = self.title.as_ref().unwrap_or(&self.content).chars().take(READ_CHARS);
        // Accents and apostrophes fall away, and the rest of what is not plain separates words.
        let start = start.nfkd().filter(|c| !matches!(c, '\u{300}'..='\u{36f}' | '\'' | '’'));
        let start = start.collect::<String>().to_ascii_lowercase();
        let words =
            start.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut name = words.take(WORDS).join("-");
        name.truncate(NAME_CHARS);
        let name = if name.is_empty() { "memory" } else { name.trim_end_matches('-') };
        let hash = sha256(json!([self.title, self.content]).to_string());
        format!("{FOLDER}/{name}-{}.md", hex::encode(&hash[..HASH_BYTES]))
    }
}
