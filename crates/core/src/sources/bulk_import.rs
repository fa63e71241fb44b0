//! The one way in for another product's store and for another org's export.
//!
//! A reader says only what the source holds. The server decides who sees each item, and where it goes.

use std::sync::LazyLock;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    Error, Problem, Result,
    access::Scope,
    graph::{CreateEntity, LinkEntity, Relate},
    limits,
    memories::{Memory, Remember, State, Visibility, links::CreateLink},
    operation::{self, Effect, Method, Operation, Spec, schema},
    projects::{CreateProject, ProjectRef, Remote, Slug},
    tasks::CreatePlan,
    text::secrets,
};

/// The attribute of a memory that its product marked as private.
const MARKED_PRIVATE: &str = "marked_private";
/// The attribute of a private memory that is in none of its source's projects here, and names them.
pub const AWAITED_PROJECTS: &str = "awaited_projects";

/// Store another product's or org's memories as one group of drafts, with their dates, projects, links, entities and plans. What was imported before is left as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ImportMemories {
    /// The product's name, which the review queue shows for the group.
    pub source: String,
    /// Up to 500. One that is refused does not stop the others.
    #[schema(value_type = Vec<ImportItem>)]
    pub items: Vec<Value>,
    /// Put everything here, whatever projects the items have.
    pub project: Option<ProjectRef>,
    /// Give the team only the items of these `owner`s, and keep the rest private to you. An empty list shares none.
    pub shared_owners: Option<Vec<String>>,
    /// Only show what would be stored.
    #[serde(default)]
    pub dry_run: bool,
}

impl ImportMemories {
    pub fn shares_owner_of(&self, item: &ImportItem) -> bool {
        match &self.shared_owners {
            None => true,
            Some(shared) => item.owner.as_ref().is_some_and(|owner| shared.contains(owner)),
        }
    }

    /// Whether the team may see the item.
    pub fn shares(&self, item: &ImportItem) -> bool {
        let visibility = item.memory.as_ref().and_then(|memory| memory.visibility);
        self.shares_owner_of(item)
            && !item.marked_private
            && visibility != Some(Visibility::Private)
    }
}

impl Operation for ImportMemories {
    type Output = ImportResults;
    const SPEC: Spec = Spec {
        name: "import_memories",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/imports/memories",
    };
    const ITEMS_FAIL_ALONE: bool = true;
    const IS_REPEATABLE: bool = true;
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];

    fn check(&mut self) -> Result<()> {
        limits::filled("source", &self.source, limits::NAME_CHARS)?;
        secrets::screen_text(&self.source, "source")?;
        secrets::screen(&serde_json::to_value(&self.project)?, "project")?;
        let owners = self.shared_owners.as_deref().unwrap_or_default();
        limits::items("shared_owners", owners, limits::LIST_ITEMS)?;
        limits::items("items", &self.items, limits::BATCH_ITEMS)
    }
}

/// One thing to import: a `memory`, `entity`, `plan`, `project`, `link`, `entity_link` or `relationship`. The last three take the ids that earlier replies gave.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ImportItem {
    pub memory: Option<Remember>,
    pub entity: Option<CreateEntity>,
    pub plan: Option<CreatePlan>,
    pub project: Option<SourceProject>,
    pub link: Option<CreateLink>,
    pub entity_link: Option<LinkEntity>,
    pub relationship: Option<Relate>,
    /// When a memory was first written; by default now.
    pub created_at: Option<DateTime<Utc>>,
    /// Whose it is, in a product that keeps people's memories apart.
    pub owner: Option<String>,
    /// The product marks it as private, so it is never shared in bulk.
    #[serde(default)]
    pub marked_private: bool,
    /// Its projects there. One that is not here is created, unless the item is private.
    #[serde(default)]
    pub projects: Vec<SourceProject>,
}

/// What an [`ImportItem`] holds.
pub enum Part<'a> {
    Memory(&'a Remember),
    Entity(&'a CreateEntity),
    Plan(&'a CreatePlan),
    Project(&'a SourceProject),
    Link(&'a CreateLink),
    EntityLink(&'a LinkEntity),
    Relationship(&'a Relate),
}

impl ImportItem {
    /// Checks an item as the operation that creates such a thing checks its input.
    pub fn parse(input: &Value) -> Result<Self> {
        static SCHEMA: LazyLock<Value> = LazyLock::new(schema::inlined::<ImportItem>);
        let mut item: Self = operation::fit_for_storing(input.clone(), &SCHEMA)?;
        item.check()?;
        secrets::screen(&serde_json::to_value(&item)?, "")?;
        Ok(item)
    }

    fn check(&mut self) -> Result<()> {
        self.part()?;
        limits::items("projects", &self.projects, limits::ENTITY_PROJECTS)?;
        for project in self.projects.iter().chain(&self.project) {
            limits::chars("repository", project.repository.as_deref(), limits::NAME_CHARS)?;
            project.to_create().check()?;
        }
        if let Some(memory) = &mut self.memory
            && self.marked_private
        {
            memory.attributes.insert(MARKED_PRIVATE.into(), true.into());
        }
        self.memory.as_mut().map_or(Ok(()), Operation::check)?;
        self.entity.as_mut().map_or(Ok(()), Operation::check)?;
        self.plan.as_mut().map_or(Ok(()), Operation::check)?;
        self.link.as_mut().map_or(Ok(()), Operation::check)?;
        self.entity_link.as_mut().map_or(Ok(()), Operation::check)?;
        self.relationship.as_mut().map_or(Ok(()), Operation::check)
    }

    pub fn part(&self) -> Result<Part<'_>> {
        let parts = [
            self.memory.as_ref().map(Part::Memory),
            self.entity.as_ref().map(Part::Entity),
            self.plan.as_ref().map(Part::Plan),
            self.project.as_ref().map(Part::Project),
            self.link.as_ref().map(Part::Link),
            self.entity_link.as_ref().map(Part::EntityLink),
            self.relationship.as_ref().map(Part::Relationship),
        ];
        let mut given = parts.into_iter().flatten();
        match (given.next(), given.next()) {
            (Some(only), None) => Ok(only),
            _ => Err(Error::invalid(
                "Give an item exactly one of `memory`, `entity`, `plan`, `project`, `link`, `entity_link` and `relationship`.",
            )),
        }
    }

    /// The slugs of its projects in the source, which tell it from the same thing in another project.
    pub fn source_slugs(&self) -> Vec<&str> {
        self.projects.iter().map(|project| project.slug.as_str()).collect()
    }
}

/// A project as the source has it. It stands for the one here with its remote, its repository or else its slug.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SourceProject {
    pub slug: Slug,
    pub description: Option<String>,
    #[serde(default)]
    pub remotes: Vec<Remote>,
    /// As `owner/name`, where the source knows no host.
    pub repository: Option<String>,
    /// Nothing of it goes into an open project.
    #[serde(default)]
    pub restricted: bool,
}

impl SourceProject {
    pub fn to_create(&self) -> CreateProject {
        CreateProject {
            slug: self.slug.clone(),
            description: self.description.clone(),
            remotes: self.remotes.clone(),
            restricted: self.restricted,
            members: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ImportResults {
    /// One for each item, in order.
    pub results: Vec<ImportResult>,
    /// The projects that were created for the items.
    pub new_projects: Vec<Slug>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum ImportResult {
    Stored {
        /// For a link or relationship, that of its first end.
        id: String,
        existed: bool,
        /// A memory that came privately stays so once you have changed it.
        visibility: Visibility,
        /// False if it has since been rejected, retired or removed.
        live: bool,
    },
    Skipped {
        /// Why it stays behind.
        skipped: String,
    },
    Failed {
        error: Problem,
    },
}

impl ImportResult {
    pub fn of_memory(memory: &Memory, existed: bool) -> Self {
        Self::Stored {
            id: memory.id.to_string(),
            existed,
            visibility: memory.state.visibility,
            live: memory.state.is_live(),
        }
    }
}

/// Whether a private memory came from `product`, and may be shared along with the others that did.
pub fn may_be_shared_with_the_rest(state: &State, product: &str) -> bool {
    let source = state.source_ref.as_deref().and_then(|it| it.split_once(':'));
    source.is_some_and(|(name, _)| name == product)
        && !state.attributes.contains_key(MARKED_PRIVATE)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_item_is_the_teams_only_if_nothing_says_that_it_is_private() {
        for (shared_owners, more, is_shared) in [
            (None, json!({}), true),
            (None, json!({ "marked_private": true }), false),
            (None, json!({ "memory": { "content": "Use tabs.", "visibility": "private" } }), false),
            (Some(vec![]), json!({ "owner": "ops" }), false),
            (Some(vec!["ops".into()]), json!({}), false),
            (Some(vec!["ops".into()]), json!({ "owner": "web" }), false),
            (Some(vec!["ops".into()]), json!({ "owner": "ops" }), true),
            (Some(vec!["ops".into()]), json!({ "owner": "ops", "marked_private": true }), false),
        ] {
            let mut item = more.clone();
            item.as_object_mut().unwrap().entry("memory").or_insert("Use tabs.".into());
            let import = ImportMemories { shared_owners, ..ImportMemories::default() };
            assert_eq!(import.shares(&ImportItem::parse(&item).unwrap()), is_shared, "{more}");
        }
    }

    #[test]
    fn an_item_holds_exactly_one_thing() {
        for item in [json!({ "owner": "ops" }), json!({ "memory": "Use tabs.", "plan": "Move" })] {
            assert!(
                ImportItem::parse(&item).unwrap_err().to_string().contains("exactly one"),
                "{item}"
            );
        }
    }
}
