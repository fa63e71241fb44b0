//! Skills in the Agent Skills format: a `SKILL.md`, and the text files beside it.
//!
//! The body is the memory's content. Its attributes are the front matter's keys, followed by a [`SkillFolder`].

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
const FRONT_MATTER: &str = "_front_matter";
pub const FILES: &str = "_files";
const EXECUTABLE: &str = "_executable";
const NAME_CHARS: usize = 64;
const DESCRIPTION_CHARS: usize = 1_024;
/// An error shows this much of a path.
const SHOWN_PATH_CHARS: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SkillFile {
    /// Relative to the skill's folder, with `/`.
    pub path: String,
    pub text: String,
    #[serde(default)]
    pub executable: bool,
}

/// What a skill's folder holds besides its instructions. It is stored in three of the memory's attributes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SkillFolder {
    /// The front matter exactly as its author wrote it, so that an export keeps its comments and layout.
    pub front_matter: Option<String>,
    /// The files beside `SKILL.md`.
    pub files: Vec<SkillFile>,
}

impl SkillFolder {
    const KEYS: [&str; 3] = [FRONT_MATTER, FILES, EXECUTABLE];

    /// Sorts the files by path. Of two with the same path, the later is kept.
    fn new(front_matter: &str, files: &[SkillFile]) -> Self {
        let by_path: BTreeMap<&String, &SkillFile> =
            files.iter().map(|file| (&file.path, file)).collect();
        Self {
            front_matter: Some(front_matter.into()),
            files: by_path.into_values().cloned().collect(),
        }
    }

    /// `remember` accepts any attributes, so a value of the wrong type is skipped.
    pub fn from_attributes(attributes: &Map<String, Value>) -> Self {
        let executables = attributes.get(EXECUTABLE).and_then(Value::as_array);
        let file = |(path, text): (&String, &Value)| {
            let executable =
                executables.is_some_and(|paths| paths.iter().any(|listed| listed == path));
            Some(SkillFile { path: path.clone(), text: text.as_str()?.into(), executable })
        };
        let files = attributes.get(FILES).and_then(Value::as_object);
        Self {
            front_matter: attributes.get(FRONT_MATTER).and_then(Value::as_str).map(String::from),
            files: files.into_iter().flatten().filter_map(file).collect(),
        }
    }

    fn write_to(&self, attributes: &mut Map<String, Value>) {
        if let Some(front_matter) = &self.front_matter {
            attributes.insert(FRONT_MATTER.into(), front_matter.as_str().into());
        }
        let texts = self.files.iter().map(|file| (&file.path, file.text.as_str()));
        attributes.insert(FILES.into(), texts.collect());
        let executables = self.files.iter().filter(|file| file.executable);
        attributes.insert(EXECUTABLE.into(), executables.map(|file| file.path.as_str()).collect());
    }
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
        lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name: String = words.join("-").chars().take(NAME_CHARS).collect();
    let name = name.trim_end_matches('-');
    if name.is_empty() { None } else { Some(name.to_owned()) }
}

/// Parses a `SKILL.md` into its folder's name and the memory to store. `text` must have been
/// through `markdown::plain`.
pub fn read(text: &str, files: &[SkillFile]) -> Result<(String, Remember)> {
    let (matter, body) = front_matter::split(text).ok_or_else(|| {
        Error::invalid(
            "A skill starts with front matter: `---`, its `name` and `description`, and `---`.",
        )
    })?;
    let mut attributes = front_matter::keys(matter);
    let required = |key: &str| match attributes.get(key).and_then(Value::as_str).map(str::trim) {
        None | Some("") => Err(Error::invalid(format!("The skill's front matter has no `{key}`."))),
        Some(value) => Ok(value.to_owned()),
    };
    let name = required("name")?;
    let description = required("description")?;
    let name = folder_name(&name)
        .ok_or_else(|| Error::invalid("The skill's `name` needs letters or digits."))?;
    for file in files {
        if !stays_inside(&file.path) || file.path.eq_ignore_ascii_case(MAIN_FILE) {
            let path = shorten(&file.path, SHOWN_PATH_CHARS);
            return Err(Error::invalid(format!("`{path}` is not a path beside {MAIN_FILE}.")));
        }
    }
    if body.trim().is_empty() {
        return Err(Error::invalid("The skill has no instructions after its front matter."));
    }

    SkillFolder::new(matter, files).write_to(&mut attributes);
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

/// Gives `to` the files of `from`, and returns whether `to` then has any. The JSON is copied
/// unparsed, so that a skill that is imported again compares equal to the stored one.
pub fn copy_files(from: &State, to: &mut State) -> bool {
    for key in [FILES, EXECUTABLE] {
        if let Some(value) = from.attributes.get(key) {
            to.attributes.insert(key.into(), value.clone());
        }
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
    /// Turns a skill memory into files. Front matter is generated for one that `remember` stored
    /// without any.
    pub fn of(memory: &Memory) -> Self {
        let state = &memory.state;
        let folder = SkillFolder::from_attributes(&state.attributes);
        let mut keys = state.attributes.clone();
        keys.retain(|key, _| !SkillFolder::KEYS.contains(&key.as_str()));
        let named = keys.get("name").and_then(Value::as_str).or(state.title.as_deref());
        let name =
            named.and_then(folder_name).unwrap_or_else(|| memory.id.as_str().replace('_', "-"));

        // The author's own front matter is used, unless its keys have been edited since.
        let matter = match folder.front_matter {
            Some(matter) if matter.ends_with('\n') && front_matter::keys(&matter) == keys => matter,
            _ => generated_front_matter(keys, &name, state),
        };
        let main = SkillFile {
            path: MAIN_FILE.into(),
            text: format!("---\n{matter}---\n{}", state.content),
            executable: false,
        };
        Self {
            id: memory.id.clone(),
            name,
            org_wide: state.project.is_none(),
            files: [main].into_iter().chain(folder.files).collect(),
        }
    }
}

fn generated_front_matter(mut keys: Map<String, Value>, name: &str, state: &State) -> String {
    let description = state.context.as_ref().or(state.title.as_ref()).unwrap_or(&state.content);
    keys.entry("name").or_insert(name.into());
    keys.entry("description").or_insert(shorten(description, DESCRIPTION_CHARS).into());
    let mut matter = String::new();
    // Values, and keys that need quotes, are written as JSON, which is also valid YAML.
    for (key, value) in keys {
        let is_plain = key.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        let key = if is_plain { key } else { Value::from(key).to_string() };
        matter += &format!("{key}: {value}\n");
    }
    matter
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing;

    const TEXT: &str = "---\nname: deploy  # Short.\ndescription: Ship it\n---\nRun the script.\n";

    fn file(path: &str, text: &str, executable: bool) -> SkillFile {
        SkillFile { path: path.into(), text: text.into(), executable }
    }

    #[test]
    fn a_skill_is_stored_as_the_same_json_as_in_earlier_releases() {
        let (_, skill) =
            read(TEXT, &[file("run.sh", "ls", true), file("a.md", "A", false)]).unwrap();
        assert_eq!(
            serde_json::to_string(&skill.attributes).unwrap(),
            concat!(
                r#"{"name":"deploy","description":"Ship it","#,
                r#""_front_matter":"name: deploy  # Short.\ndescription: Ship it\n","#,
                r#""_files":{"a.md":"A","run.sh":"ls"},"_executable":["run.sh"]}"#,
            )
        );
    }

    #[test]
    fn a_skill_is_exported_as_it_was_written() {
        let script = file("run.sh", "ls", true);
        let (_, skill) = read(TEXT, std::slice::from_ref(&script)).unwrap();
        let memory = testing::memory(&testing::actor(), skill.draft());
        assert_eq!(Skill::of(&memory).files, [file(MAIN_FILE, TEXT, false), script]);
    }

    #[test]
    fn attributes_of_the_wrong_type_are_skipped() {
        let attributes =
            json!({ "_front_matter": 1, "_files": { "a": 1, "b": "B" }, "_executable": "b" });
        let folder = SkillFolder::from_attributes(attributes.as_object().unwrap());
        assert_eq!(folder, SkillFolder { front_matter: None, files: vec![file("b", "B", false)] });
    }
}
