//! A memory's file and anchors, and what has become of its code.

use maud::{Markup, html};
use teamlore_core::{
    Result,
    code::standing::{GetMemoryCode, MemoryCode},
    memories::{Anchor, Memory, changes::changed_lines},
};

use super::may_change;
use crate::{
    org::{OrgRequest, review::mending},
    parts::{badge, diff},
};

fn anchor(anchor: &Anchor, code: &MemoryCode) -> Markup {
    let broken = code.broken_anchors.iter().find(|broken| broken.anchor == *anchor);
    let standing = match broken {
        Some(_) => "changed",
        None if code.holding_anchors.contains(anchor) => "holds",
        None => "not_checked_yet",
    };
    html! {
        p { code { (anchor.path) } " " (badge(standing)) }
        @match (&anchor.quote, broken) {
            (Some(before), Some(broken)) => {
                (diff(&changed_lines(before, broken.now.as_deref().unwrap_or_default())))
            }
            (Some(quote), None) => pre { (quote) },
            (None, _) => {}
        }
    }
}

pub async fn section(org: &OrgRequest, memory: &Memory) -> Result<Markup> {
    let code = org.call(GetMemoryCode { id: memory.id.clone() }).await?;
    if code.file.is_none() && memory.state.anchors.is_empty() {
        return Ok(html! {});
    }
    Ok(html! {
        section {
            h2 { "In the repository" }
            @if let Some(file) = &code.file {
                p { "Its file is " code { (file.path) } "." }
                @if file.is_behind {
                    p.warning {
                        "The file is behind this memory. " code { "teamlore notes" }
                        " brings it up to date."
                    }
                }
            }
            @for each in &memory.state.anchors { (anchor(each, &code)) }
            @if memory.stale.is_some() && memory.state.is_live() && may_change(org, memory) {
                div.row { (mending(org, memory)) }
            }
        }
    })
}
