//! Skills in the Agent Skills format: a `SKILL.md`, and the text files beside it.
//!
//! The body is the memory's content. Its attributes are the front matter's keys, with three of ours.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::{
    Error, Result,
    access::Scope,
    id::MemoryId,
    limits,
    memories::{Kind, Memory, Remember, State},
    operation::{Effect, Method, Operation, Spec},
    projects::ProjectRef,
    sources::markdown::front_matter,
    text::shorten,
};

pub const MAIN_FILE: &str = "SKILL.md";
const AS_WRITTEN: &str = "_front_matter";
pub const FILES: &str = "_files";
const EXECUTABLE: &str = "_executable";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SkillFile {
    /// Relative to the skill's folder, with `/`.
    pub path: String,
    pub text: String,
    #[serde(default)]
    pub executable: bool,
}

/// Whether a path stays inside the folder that it is joined to, on any system.
pub fn stays_inside(path: &str) -> bool {
    let is_plain = |part: &str| {
        !part.trim_matches(['.', ' ']).is_empty() && !part.eq_ignore_ascii_case(".git")
    };
    !path.contains(|c: char| c.is_control() || "\\:".contains(c)) && path.split('/').all(is_plain)
}

/// The name of its folder: lower-case letters, digits and single hyphens.
pub fn folder_name(name: &str) -> Option<String> {
    let lower = name.to_lowercase();
    let words: Vec<&str> =
        lower.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty()).collect();
    let name: String = words.join("-").chars().take(64).collect();
    Some(name.trim_end_matches('-').to_owned()).filter(|name| !name.is_empty())
}

/// Returns its folder's name too. `text` must be plain.
pub fn read(text: &str, files: &[SkillFile]) -> Result<(String, Remember)> {
    let (matter, body) = front_matter::split(text).ok_or_else(|| {
        Error::invalid(
            "A skill starts with front matter: `---`, its `name` and `description`, and `---`.",
        )
    })?;
    let mut attributes = front_matter::keys(matter);
    let required = |key: &str| {
        let value =
            attributes.get(key).and_then(Value::as_str).map(str::trim).filter(|it| !it.is_empty());
        value
            .map(str::to_owned)
            .ok_or_else(|| Error::invalid(format!("The skill's front matter has no `{key}`.")))
    };
    let name = required("name")?;
    let description = required("description")?;
    let name = folder_name(&name)
        .ok_or_else(|| Error::invalid("The skill's `name` needs letters or digits."))?;
    if let Some(file) =
        files.iter().find(|it| !stays_inside(&it.path) || it.path.eq_ignore_ascii_case(MAIN_FILE))
    {
        return Err(Error::invalid(format!(
            "`{}` is not a path beside {MAIN_FILE}.",
            shorten(&file.path, 200)
        )));
    }
    if body.trim().is_empty() {
        return Err(Error::invalid("The skill has no instructions after its front matter."));
    }

    attributes.insert(AS_WRITTEN.into(), matter.into());
    let sorted: BTreeMap<&String, &SkillFile> =
        files.iter().map(|file| (&file.path, file)).collect();
    attributes
        .insert(FILES.into(), sorted.values().map(|it| (&it.path, it.text.as_str())).collect());
    attributes.insert(
        EXECUTABLE.into(),
        sorted.values().filter(|it| it.executable).map(|it| it.path.as_str()).collect(),
    );
    let skill = Remember {
        content: body.to_owned(),
        kind: Some(Kind::Skill),
        // The description says when to use it, so it leads every passage.
        title: Some(shorten(&format!("{name}: {description}"), limits::TITLE_CHARS)),
        context: Some(shorten(&description, limits::NOTE_CHARS)),
        attributes,
        ..Remember::default()
    };
    Ok((name, skill))
}

/// Returns whether there were any.
pub fn copy_files(from: &State, to: &mut State) -> bool {
    for key in [FILES, EXECUTABLE] {
        to.attributes.extend(from.attributes.get(key).map(|value| (key.to_owned(), value.clone())));
    }
    to.attributes.get(FILES).and_then(Value::as_object).is_some_and(|files| !files.is_empty())
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Skill {
    pub id: MemoryId,
    /// Its folder's name.
    pub name: String,
    /// A project's skill takes the place of an org-wide one of the same name.
    pub org_wide: bool,
    /// `SKILL.md` first.
    pub files: Vec<SkillFile>,
}

impl Skill {
    /// Works for any memory of the kind, also one that `remember` stored with no front matter.
    pub fn of(memory: &Memory) -> Self {
        let state = &memory.state;
        let mut keys: Map<String, Value> = state.attributes.clone();
        let [as_written, files, executable] =
            [AS_WRITTEN, FILES, EXECUTABLE].map(|key| keys.shift_remove(key).unwrap_or_default());
        let named = keys.get("name").and_then(Value::as_str).or(state.title.as_deref());
        let name =
            named.and_then(folder_name).unwrap_or_else(|| memory.id.as_str().replace('_', "-"));

        // As written, unless its keys were edited since.
        let matter = as_written
            .as_str()
            .filter(|it| it.ends_with('\n') && front_matter::keys(it) == keys)
            .map(str::to_owned);
        let matter = matter.unwrap_or_else(|| {
            let about = state.context.as_ref().or(state.title.as_ref()).unwrap_or(&state.content);
            keys.entry("name").or_insert(name.as_str().into());
            keys.entry("description").or_insert(shorten(about, 1_024).into());
            let is_plain = |key: &str| key.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
            // JSON is YAML.
            let line = |(key, value): (&String, &Value)| {
                if is_plain(key) {
                    format!("{key}: {value}\n")
                } else {
                    format!("{}: {value}\n", Value::from(key.as_str()))
                }
            };
            keys.iter().map(line).collect()
        });
        let main = SkillFile {
            path: MAIN_FILE.into(),
            text: format!("---\n{matter}---\n{}", state.content),
            executable: false,
        };
        let beside = files.as_object().into_iter().flatten().filter_map(|(path, text)| {
            let executable =
                executable.as_array().is_some_and(|paths| paths.contains(&path.as_str().into()));
            Some(SkillFile { path: path.clone(), text: text.as_str()?.into(), executable })
        });
        Self {
            id: memory.id.clone(),
            name,
            org_wide: state.project.is_none(),
            files: [main].into_iter().chain(beside).collect(),
        }
    }
}

/// Get the team's confirmed skills as files: a project's and the org's, or with no project the org's.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ExportSkills {
    pub project: Option<ProjectRef>,
    pub cursor: Option<String>,
    pub limit: Option<u32>,
}

impl Operation for ExportSkills {
    type Output = crate::page::Page<Skill>;
    const SPEC: Spec = Spec {
        name: "export_skills",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/skills",
    };
}
