//! The small types that a memory's fields take.

use serde::{Deserialize, Serialize};
use strum::VariantArray;
use utoipa::ToSchema;

use crate::{Error, Result, limits};
use crate::{apply, word_enum};

#[apply(word_enum)]
#[derive(Default, Hash, strum::VariantArray)]
pub enum Kind {
    #[default]
    Fact,
    Decision,
    Convention,
    Preference,
    Gotcha,
    Failure,
    Attempt,
    Playbook,
    Document,
    Snippet,
    Skill,
    Persona,
}

/// A family of kinds: what happened, what is so, or how to do something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Category {
    Episodic,
    Semantic,
    Procedural,
}

impl Kind {
    pub fn category(self) -> Category {
        match self {
            Self::Failure | Self::Attempt => Category::Episodic,
            Self::Playbook | Self::Snippet | Self::Skill => Category::Procedural,
            _ => Category::Semantic,
        }
    }

    /// Whether it says how things are, rather than recording an event or holding a whole text.
    pub fn states_a_claim(self) -> bool {
        matches!(
            self,
            Self::Fact
                | Self::Decision
                | Self::Convention
                | Self::Preference
                | Self::Gotcha
                | Self::Playbook
        )
    }

    pub fn content_limit(self) -> usize {
        match self {
            Self::Document | Self::Snippet | Self::Skill => limits::DOCUMENT_CHARS,
            _ => limits::CONTENT_CHARS,
        }
    }

    /// Those that hold one piece of knowledge, rather than a whole text.
    pub fn short() -> Vec<Self> {
        let is_short = |kind: &Self| kind.states_a_claim() || kind.category() == Category::Episodic;
        Self::VARIANTS.iter().copied().filter(is_short).collect()
    }

    /// Returns the kinds that pass both filters, where an empty `kinds` passes all. Returns `None`
    /// if neither filter is set.
    pub fn among(kinds: &[Self], category: Option<Category>) -> Option<Vec<Self>> {
        if kinds.is_empty() && category.is_none() {
            return None;
        }
        let passes = |kind: &Self| {
            (kinds.is_empty() || kinds.contains(kind))
                && category.is_none_or(|category| kind.category() == category)
        };
        Some(Self::VARIANTS.iter().copied().filter(passes).collect())
    }
}

#[apply(word_enum)]
#[derive(Hash)]
pub enum Status {
    Draft,
    Confirmed,
    Rejected,
}

#[apply(word_enum)]
#[derive(Hash)]
pub enum Retired {
    Deprecated,
    Superseded,
    /// Follows from `expires_at` and the time; never stored.
    Expired,
    Forgotten,
    Purged,
}

#[apply(word_enum)]
#[derive(Default, Hash)]
pub enum Visibility {
    #[default]
    Team,
    Private,
}

/// Lower-cased, trimmed and without repeats, in the order given.
pub fn tidy_tags(tags: &[String]) -> Result<Vec<String>> {
    limits::items("tags", tags, limits::TAGS)?;
    let mut tidy = Vec::new();
    for tag in tags {
        // Screening comes first, because a credential in lower case would not be recognised.
        crate::text::secrets::screen_text(tag, "tags")?;
        let tag = tag.trim().to_lowercase();
        if !tag.is_empty() && !tidy.contains(&tag) {
            tidy.push(tag);
        }
    }
    Ok(tidy)
}

/// One line each, with no blank ones.
pub fn tidy_when(when: &[String]) -> Vec<String> {
    let lines = when.iter().flat_map(|text| text.lines()).map(str::trim);
    lines.filter(|line| !line.is_empty()).map(String::from).collect()
}

/// `\w` and the like are ASCII, which keeps a pattern small. Matching takes time linear in the line.
pub fn compile_warn_on(pattern: &str) -> Result<regex::bytes::Regex> {
    const MAX_COMPILED_BYTES: usize = 100_000;
    limits::chars("warn_on", pattern, limits::PATTERN_CHARS)?;
    let built = regex::bytes::RegexBuilder::new(pattern)
        .unicode(false)
        .size_limit(MAX_COMPILED_BYTES)
        .build();
    let regex = built.map_err(|error| {
        // The lines before the cause repeat the pattern.
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Error::invalid(format!("`warn_on` is not a regular expression that can be used: {cause}"))
    })?;
    if regex.is_match(b"") {
        return Err(Error::invalid("`warn_on` matches an empty line, and so perhaps every line."));
    }
    Ok(regex)
}

/// A preset of kind and tags.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Template {
    pub name: String,
    pub kind: Kind,
    pub tags: Vec<String>,
}

impl Template {
    pub fn all() -> Vec<Self> {
        let tagged = [
            ("adr", Kind::Decision),
            ("bug", Kind::Failure),
            ("workaround", Kind::Gotcha),
            ("perf", Kind::Fact),
            ("security", Kind::Convention),
            ("api", Kind::Fact),
        ]
        .map(|(name, kind)| Self { name: name.into(), kind, tags: vec![name.into()] });
        let plain = |&kind: &Kind| Self { name: kind.to_string(), kind, tags: Vec::new() };
        tagged.into_iter().chain(Kind::VARIANTS.iter().map(plain)).collect()
    }

    pub fn named(name: &str) -> Result<Self> {
        let found = Self::all()
            .into_iter()
            .find(|template| template.name.eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| {
            let names: Vec<String> =
                Self::all().into_iter().map(|template| template.name).collect();
            Error::invalid(format!("`template` must be one of: {}.", names.join(", ")))
        })
    }
}
