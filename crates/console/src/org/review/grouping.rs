//! Narrowing the queue, and grouping a page of it, by session, branch, path or author.

use maud::{Markup, html};
use teamlore_core::{identity::members::Member, review::QueueItem};

use super::OrgRequest;
use crate::parts::forms::{filter, input, picker};

const FIELDS: [&str; 4] = ["session", "branch", "path", "author"];

pub struct Group<'a> {
    /// The value of the filter that finds all of its items, and the words for it. `None` for items without one.
    pub name: Option<(String, String)>,
    pub items: Vec<&'a QueueItem>,
}

fn group_name(item: &QueueItem, field: &str) -> Option<(String, String)> {
    let value = match field {
        "author" => return item.author.as_ref().map(|it| (it.member.to_string(), it.name.clone())),
        "session" => item.memory.state.session.as_ref(),
        "branch" => item.memory.branch.as_ref(),
        "path" => item.memory.state.anchors.first().map(|anchor| &anchor.path),
        _ => None,
    };
    value.map(|it| (it.clone(), it.clone()))
}

/// Groups keep the order of their first items.
pub fn grouped<'a>(items: Vec<&'a QueueItem>, field: &str) -> Vec<Group<'a>> {
    let mut groups = Vec::<Group>::new();
    for item in items {
        let name = group_name(item, field);
        match groups.iter_mut().find(|group| group.name == name) {
            Some(group) => group.items.push(item),
            None => groups.push(Group { name, items: vec![item] }),
        }
    }
    groups
}

pub fn heading(org: &OrgRequest, group: &Group) -> Markup {
    let field = org.query.get("by");
    html! {
        @if FIELDS.contains(&field) {
            h2.group {
                @match &group.name {
                    Some((value, words)) => a href=(org.here_with(field, value)) { (words) },
                    None => { "No " (field) }
                }
                " " small { (group.items.len()) " on this page" }
            }
        }
    }
}

pub fn filters(org: &OrgRequest, members: &[Member]) -> Markup {
    let query = &org.query;
    let authors = [("", "anyone")]
        .into_iter()
        .chain(members.iter().map(|it| (it.id.as_str(), it.name.as_str())));
    let others = query.clone().without(&FIELDS).without(&["by", "cursor"]);
    let is_in_use = FIELDS.iter().chain(&["by"]).any(|name| !query.get(name).is_empty());
    html! {
        details.filters open[is_in_use] {
            summary.muted { "Filter and group" }
            form.row data-live {
                (others.as_hidden())
                (picker("Author", "author", authors, query.get("author")))
                (input("Session", "session", query.get("session")))
                (input("Branch", "branch", query.get("branch")))
                (input("File or folder", "path", query.get("path")))
                (filter("Group by", "by", &FIELDS, query))
                button.quiet { "Apply" }
                @if is_in_use { a href=(others.to_url("review")) { "Clear" } }
            }
        }
    }
}
