//! What a file says of its memory, and how a change to that meets a change on the server.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::{
    memories::{Anchor, Kind, Remember, State, content_hash},
    text::{paths, plain},
};

/// All of a memory that an agent could be told, without the space that editors change unasked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Fields {
    pub content: String,
    pub kind: Kind,
    pub title: Option<String>,
    pub context: Option<String>,
    pub tags: Vec<String>,
    pub importance: i16,
    pub source_ref: Option<String>,
    pub anchors: Vec<Anchor>,
    #[schema(value_type = Object)]
    pub attributes: Map<String, Value>,
    pub pinned: bool,
    pub expires_at: Option<DateTime<Utc>>,
    pub when: Vec<String>,
    pub warn_on: Option<String>,
}

impl Default for Fields {
    fn default() -> Self {
        Self::of(&Remember::default().draft())
    }
}

/// A memory with a file's change in it.
pub struct Merged {
    pub state: State,
    /// The server has changed one of the same fields. There, the file's value stands.
    pub has_overlap: bool,
}

fn trimmed(text: &str) -> String {
    plain(text).trim().lines().map(str::trim_end).join("\n")
}

/// A quote matches however it is indented, so the indentation that its lines share is dropped.
fn dedented(quote: &str) -> String {
    let quote = plain(quote);
    let indentation = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let filled = quote.lines().filter(|line| !line.trim().is_empty());
    let shared = filled.map(indentation).min().unwrap_or(0);
    trimmed(&quote.lines().map(|line| &line[shared.min(indentation(line))..]).join("\n"))
}

fn tidy_anchor(anchor: &Anchor) -> Anchor {
    let quote = anchor.quote.as_deref().map(dedented).filter(|quote| !quote.is_empty());
    Anchor { path: anchor.path.trim().into(), quote }
}

/// Returns anchors as a file has them.
pub fn tidy_anchors(anchors: &[Anchor]) -> Vec<Anchor> {
    anchors.iter().map(tidy_anchor).collect()
}

/// Gives `stored` the file's value, if the file has changed it. `base` is what the file said before, and
/// `current` is `stored` as a file would say it. Returns whether the file and the server both changed it.
fn merge_field<T: Clone + PartialEq>(stored: &mut T, base: &T, current: &T, file: &T) -> bool {
    if file == base || file == current {
        return false;
    }
    stored.clone_from(file);
    current != base
}

impl Fields {
    pub fn of(state: &State) -> Self {
        Self {
            content: trimmed(&state.content),
            kind: state.kind,
            title: state.title.as_deref().map(trimmed),
            context: state.context.as_deref().map(trimmed),
            tags: state.tags.clone(),
            importance: state.importance,
            source_ref: state.source_ref.as_deref().map(trimmed),
            anchors: tidy_anchors(&state.anchors),
            attributes: state.attributes.clone(),
            pinned: state.pinned,
            expires_at: state.expires_at,
            when: state.when.clone(),
            warn_on: state.warn_on.clone(),
        }
    }

    /// What this file would say if it were up to date. Anchors that a report inferred stay out.
    pub fn updated_to(&self, state: &State) -> Self {
        let mentioned = paths::mentioned(&state.content);
        let is_inferred = |anchor: &Anchor| {
            anchor.quote.is_none()
                && mentioned.contains(&anchor.path)
                && !self.anchors.contains(anchor)
        };
        let mut updated = Self::of(state);
        updated.anchors.retain(|anchor| !is_inferred(anchor));
        updated
    }

    pub fn content_hash(&self) -> Vec<u8> {
        content_hash(&self.content)
    }

    pub fn is_worded_like(&self, other: &Self) -> bool {
        (&self.content, &self.title) == (&other.content, &other.title)
    }

    /// A draft that says this, and is in no project yet.
    pub fn draft(&self) -> State {
        self.replacing(&Remember::default().draft())
    }

    /// Returns `stored` with all of these fields.
    pub fn replacing(&self, stored: &State) -> State {
        let current = Self::of(stored);
        self.merge(&current, &current, stored).state
    }

    /// Brings what the file has changed since `base` into `stored`. `chosen_anchors` are those that
    /// the memory had before reports moved any.
    pub fn merged_into(&self, base: &Self, stored: &State, chosen_anchors: &[Anchor]) -> Merged {
        let mut current = base.updated_to(stored);
        // A report's moving an anchor is no change on the server that the file's could overlap with.
        let were_only_moved = chosen_anchors.iter().map(tidy_anchor).eq(base.anchors.clone());
        if were_only_moved && self.anchors != current.anchors {
            current.anchors.clone_from(&base.anchors);
        }
        self.merge(base, &current, stored)
    }

    /// A field that reads the same keeps its bytes.
    fn merge(&self, base: &Self, current: &Self, stored: &State) -> Merged {
        let mut state = stored.clone();
        let mut has_overlap = false;
        macro_rules! merge_fields {
            ($($field:ident),*) => {
                // Naming every field makes a new one fail to compile until it is merged too.
                let Self { $($field),* } = self;
                $(has_overlap |= merge_field(&mut state.$field, &base.$field, &current.$field, $field);)*
            };
        }
        merge_fields!(
            content, kind, title, context, tags, importance, source_ref, anchors, attributes,
            pinned, expires_at, when, warn_on
        );
        for anchor in &mut state.anchors {
            if let Some(same) = stored.anchors.iter().find(|old| tidy_anchor(old) == *anchor) {
                anchor.clone_from(same);
            }
        }
        Merged { state, has_overlap }
    }

    /// For a reviewer: its kind and a few notable settings in brackets, and then the text under its title.
    pub fn summary(&self) -> String {
        let mut remarks = vec![self.kind.to_string()];
        if self.pinned {
            remarks.push("pinned".into());
        }
        if self.importance != Self::default().importance {
            remarks.push(format!("importance {}", self.importance));
        }
        if let Some(end) = self.expires_at {
            remarks.push(format!("expires {}", end.date_naive()));
        }
        if let Some(pattern) = &self.warn_on {
            remarks.push(format!("warns on `{pattern}`"));
        }
        let title = self.title.as_ref().map(|title| format!("{title}: ")).unwrap_or_default();
        format!("[{}] {title}{}", remarks.join(", "), self.content)
    }
}
