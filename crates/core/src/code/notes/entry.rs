//! One entry of a notes file, and how it is written.
//!
//! An entry shows all of a memory that an agent could be told, so that merging it confirms nothing unread.

use std::fmt::Write;

use itertools::Itertools;

use crate::{
    code::quotes::squeezed,
    id::MemoryId,
    memories::{Anchor, Kind, Memory, Remember, State},
    text::{sha256, shorten},
};

/// A confirmed memory that an entry would change or retire.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub id: MemoryId,
    /// The version that the entry's writer saw.
    pub version: Option<i32>,
    /// Its words, for the reviewer. They are not read back.
    pub says: String,
}

impl Target {
    pub fn of(memory: &Memory) -> Self {
        let says = shorten(&memory.state.content.split_whitespace().join(" "), 400);
        Self { id: memory.id.clone(), version: Some(memory.version), says }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// A new memory, which may replace others.
    Adds { replaces: Vec<Target> },
    /// New words for a confirmed memory.
    Changes(Target),
    /// The entry's text is the reason.
    Retires(Target),
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// The draft or proposal that it was written from, and the draft's version. `None` if a person added it.
    pub source: Option<(String, Option<i32>)>,
    pub effect: Effect,
    /// Only the fields that [`Entry::of`] sets.
    pub memory: Remember,
}

/// Whether two texts differ only in what editors and formatters change unasked.
fn reads_the_same(one: &str, other: &str) -> bool {
    one.trim().lines().map(str::trim_end).eq(other.trim().lines().map(str::trim_end))
}

fn is_same_anchor(one: &Anchor, other: &Anchor) -> bool {
    one.path == other.path
        && one.quote.as_deref().map(squeezed) == other.quote.as_deref().map(squeezed)
}

fn one_line(text: &str) -> String {
    text.split_whitespace().join(" ")
}

impl Entry {
    pub fn of(source: (String, Option<i32>), effect: Effect, state: &State) -> Self {
        let state = state.clone();
        let memory = Remember {
            content: state.content,
            kind: Some(state.kind),
            title: state.title,
            context: state.context,
            tags: state.tags,
            importance: Some(state.importance),
            source_ref: state.source_ref,
            anchors: state.anchors,
            attributes: state.attributes,
            pinned: state.pinned,
            expires_at: state.expires_at,
            ..Remember::default()
        };
        Self { source: Some(source), effect, memory }
    }

    pub fn source_id(&self) -> Option<&str> {
        self.source.as_ref().map(|(id, _)| id.as_str())
    }

    /// Returns `stored`, saying what the entry says. A text that reads the same keeps its bytes.
    pub fn applied_to(&self, stored: &State) -> State {
        let said = self.memory.draft();
        let line = |said: Option<String>, stored: &Option<String>| {
            if said.as_deref().map(one_line) == stored.as_deref().map(one_line) {
                stored.clone()
            } else {
                said
            }
        };
        let anchor = |said: Anchor| {
            stored
                .anchors
                .iter()
                .find(|stored| is_same_anchor(stored, &said))
                .cloned()
                .unwrap_or(said)
        };
        let is_same = reads_the_same(&said.content, &stored.content);
        State {
            content: if is_same { stored.content.clone() } else { said.content },
            title: line(said.title, &stored.title),
            context: line(said.context, &stored.context),
            source_ref: line(said.source_ref, &stored.source_ref),
            anchors: said.anchors.into_iter().map(anchor).collect(),
            kind: self.memory.kind.unwrap_or(stored.kind),
            tags: said.tags,
            importance: said.importance,
            attributes: said.attributes,
            pinned: said.pinned,
            expires_at: said.expires_at,
            ..stored.clone()
        }
    }

    /// Equal for entries that say the same, however their file was moved, merged or reformatted.
    pub fn key(&self) -> Vec<u8> {
        let [heading, body] = self.heading_and_body(false);
        sha256(squeezed(&format!("{} {heading} {body}", self.source_id().unwrap_or_default())))
    }

    /// The start of its key, which its marker keeps to tell whether a person has edited it.
    pub(super) fn checksum(&self) -> String {
        hex::encode(&self.key()[..3])
    }

    pub fn render(&self) -> String {
        let [heading, body] = self.heading_and_body(true);
        let marker = self.source.as_ref().map(|(id, version)| {
            let version = version.map(|version| format!(" v{version}")).unwrap_or_default();
            format!("<!-- {id}{version} {} -->\n\n", self.checksum())
        });
        format!("## {heading}\n\n{}{body}", marker.unwrap_or_default())
    }

    fn heading_and_body(&self, quotes_targets: bool) -> [String; 2] {
        let state = self.memory.draft();
        let heading = match (&self.effect, &state.title) {
            (Effect::Retires(_), _) => "No longer true".into(),
            (_, Some(title)) => format!("{}: {}", label(state.kind), one_line(title)),
            (_, None) => label(state.kind),
        };
        // As a block quote, no line of the text can pass for a heading, a marker or a field.
        let quoted = |line: &str| format!("> {line}").trim_end().to_owned() + "\n";
        let text = state.content.trim().replace("\r\n", "\n");
        let mut body: String = text.split(['\n', '\r']).map(quoted).collect();
        let mut fields = String::new();
        let mut field = |name: &str, value: &str| {
            writeln!(fields, "- {name}: {}", value.trim_end()).ok();
        };
        let mut target = |name: &str, Target { id, version, says }: &Target| {
            let version = version.map(|version| format!(" v{version}")).unwrap_or_default();
            let says = if quotes_targets { format!(", which says: {says}") } else { String::new() };
            field(name, &format!("{id}{version}{says}"));
        };
        match &self.effect {
            Effect::Adds { replaces } => replaces.iter().for_each(|old| target("Replaces", old)),
            Effect::Changes(old) => target("Changes", old),
            Effect::Retires(old) => target("Retires", old),
        }
        for anchor in &state.anchors {
            let quote = anchor.quote.as_deref().map(fenced).unwrap_or_default();
            field("About", &format!("`{}`{quote}", anchor.path.replace(['\n', '\r'], " ")));
        }
        let optional = [
            ("Tags", Some(state.tags.join(", ")).filter(|tags| !tags.is_empty())),
            ("Context", state.context.as_deref().map(one_line)),
            ("Source", state.source_ref.as_deref().map(one_line)),
            ("Importance", (state.importance != 5).then(|| state.importance.to_string())),
            ("Pinned", state.pinned.then(|| "yes".into())),
            ("Expires", state.expires_at.map(|time| time.to_rfc3339())),
            (
                "Attributes",
                (!state.attributes.is_empty())
                    .then(|| serde_json::json!(state.attributes).to_string()),
            ),
        ];
        for (name, value) in optional {
            if let Some(value) = value {
                field(name, &value);
            }
        }
        if !fields.is_empty() {
            body = format!("{body}\n{fields}");
        }
        [heading, body]
    }
}

fn label(kind: Kind) -> String {
    let name = kind.to_string();
    name[..1].to_uppercase() + &name[1..]
}

/// A code block inside a list item, with a fence that the code cannot close.
fn fenced(code: &str) -> String {
    let longest_run = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    let code = code.replace("\r\n", "\n");
    let lines = code.split(['\n', '\r']).map(|line| format!("  {line}").trim_end().to_owned());
    format!("\n  {fence}\n{}\n  {fence}", lines.format("\n"))
}
