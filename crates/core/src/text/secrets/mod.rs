//! Finds credentials and `<private>` spans in text, to refuse or mask them.

mod rules;
#[cfg(test)]
mod tests;
mod values;
mod vendors;

use std::ops::Range;

use serde_json::Value;

use crate::{
    Code, Error, Result,
    text::{field_path, private},
};

const PRIVATE_SPAN: &str = "a <private> span";

#[derive(Debug, PartialEq, Eq)]
pub struct Finding {
    /// What it looks like, as a message says it, such as "a GitHub token".
    pub sort: &'static str,
    pub span: Range<usize>,
}

/// Every secret in `text`, in order.
pub fn find(text: &str) -> Vec<Finding> {
    let mut findings = rules::find(text);
    findings.extend(vendors::find(text));
    for span in private::closed_spans(text) {
        findings.push(Finding { sort: PRIVATE_SPAN, span });
    }
    findings.sort_by_key(|finding| finding.span.start);
    findings
}

pub fn mask(text: &str) -> String {
    let mut masked = String::with_capacity(text.len());
    let mut done = 0;
    for Finding { span, .. } in find(text) {
        if span.start >= done {
            masked.push_str(&text[done..span.start]);
            masked.push_str("[redacted]");
        }
        done = done.max(span.end);
    }
    masked + &text[done..]
}

/// Refuses input that holds a secret in any field, saying which sort and where.
pub fn screen(value: &Value, path: &str) -> Result<()> {
    match value {
        Value::String(text) => screen_text(text, path)?,
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                screen(item, &format!("{path}[{index}]"))?;
            }
        }
        Value::Object(fields) => {
            for (name, value) in fields {
                screen_text(name, path)?;
                let path = field_path(path, name);
                match value {
                    // The value is screened with its field's name, so that `{"password": "…"}`
                    // reads as an assignment.
                    Value::String(text) => screen_text(&format!("{name}: {text}"), &path)?,
                    nested => screen(nested, &path)?,
                }
            }
        }
        _ => {}
    }
    Ok(())
}

pub fn screen_text(text: &str, path: &str) -> Result<()> {
    let Some(Finding { sort, span }) = find(text).into_iter().next() else { return Ok(()) };
    let line = text[..span.start].matches('\n').count() + 1;
    let advice = if sort == PRIVATE_SPAN {
        "Take it out, or store its words without the tags as a private memory."
    } else {
        "Put a placeholder such as ${NAME} in its place, or say where it is kept."
    };
    Err(Error::new(
        Code::SecretDetected,
        format!(
            "`{path}` holds what looks like {sort}, on line {line}, so nothing was stored. {advice}"
        ),
    ))
}
