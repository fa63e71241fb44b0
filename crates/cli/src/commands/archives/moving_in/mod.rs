//! `teamlore import --from`: moves in from another product.

mod forgetful;
mod stores;

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
};

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;
use teamlore_core::{
    graph::{CreateEntity, LinkEntity, ListEntities, Relate, names},
    id::MemoryId,
    limits,
    memories::{Visibility, links::CreateLink},
    projects::{CreateProject, ListProjects, Project, ProjectRef, Slug},
    sources::other_products::{
        DatedMemory, ImportMemories, ImportedMemory, MARKED_PRIVATE, Note, Reading,
    },
    tasks::{CreatePlan, ListPlans},
    text::sha256,
};

pub use self::stores::Product;
use self::stores::{Owned, ReadMemories, read};
use super::sender::Sender;
use crate::{output, session::Session};

pub struct Choices {
    /// Where all of it goes, whatever projects the product had.
    pub project: Option<ProjectRef>,
    pub sharing: Sharing,
    pub dry_run: bool,
}

/// What the team gets. The rest is private to whoever imports it.
pub enum Sharing {
    Nothing,
    /// What belongs to these users of the product.
    Users(Vec<String>),
    Everything,
}

struct Move<'a> {
    sender: Sender<'a>,
    choices: Choices,
    slugs: Vec<Slug>,
    restricted: Vec<Slug>,
    /// The projects that a dry run would have made.
    not_created: Vec<Slug>,
    /// For a dry run: who would see each new memory, and its start.
    preview: Vec<String>,
    /// The product's projects that are here under another name.
    same_repository: HashMap<String, Slug>,
    /// The live ones, by their notes' keys.
    memories: HashMap<String, MemoryId>,
    skipped: Vec<String>,
    /// The users whose memories stayed private for want of `--share`.
    unshared_users: BTreeSet<String>,
}

fn slug_for(name: &str) -> Result<Slug> {
    let ascii = names::key(name)
        .split(' ')
        .filter(|word| word.chars().all(|c| c.is_ascii_alphanumeric()))
        .join("-");
    Ok(ascii.parse().or_else(|_| format!("project-{}", hex::encode(&sha256(name)[..3])).parse())?)
}

impl Move<'_> {
    fn is_shared(&self, owner: &Option<String>) -> bool {
        match &self.choices.sharing {
            Sharing::Nothing => false,
            Sharing::Users(users) => owner.as_ref().is_some_and(|owner| users.contains(owner)),
            Sharing::Everything => true,
        }
    }

    fn slug(&self, name: &str) -> Result<Slug> {
        self.same_repository.get(name).cloned().map_or_else(|| slug_for(name), Ok)
    }

    /// Returns the project of that name. It is created only for the team's things, since everyone sees its name.
    async fn project(&mut self, name: Option<&str>, is_private: bool) -> Result<ProjectRef> {
        let Some(name) = name.filter(|_| self.choices.project.is_none()) else {
            return Ok(self.choices.project.clone().unwrap_or(ProjectRef::WholeOrg));
        };
        let slug = self.slug(name)?;
        if !self.slugs.contains(&slug) {
            if is_private {
                return Ok(ProjectRef::WholeOrg);
            }
            self.slugs.push(slug.clone());
            let input = CreateProject {
                slug: slug.clone(),
                description: Some(name.into()),
                remotes: Vec::new(),
                restricted: false,
                members: Vec::new(),
            };
            self.sender.create("projects", name, input).await?;
            if self.choices.dry_run {
                self.not_created.push(slug.clone());
            }
        }
        Ok(if self.not_created.contains(&slug) {
            ProjectRef::WholeOrg
        } else {
            ProjectRef::Slug(slug)
        })
    }

    /// A note of several projects is the whole org's, unless one of them is restricted here.
    fn home_of<'n>(&self, note: &'n Note) -> Option<&'n str> {
        let is_restricted =
            |name: &&String| self.slug(name).is_ok_and(|slug| self.restricted.contains(&slug));
        let only = note.projects.iter().exactly_one().ok();
        only.or_else(|| note.projects.iter().find(is_restricted)).map(String::as_str)
    }

    async fn add_notes(&mut self, product: Product, mut notes: Vec<Note>) -> Result<()> {
        for note in &mut notes {
            if note.is_marked_private {
                note.memory.attributes.insert(MARKED_PRIVATE.into(), true.into());
            }
            if !self.is_shared(&note.owner) || note.is_marked_private {
                note.memory.visibility = Some(Visibility::Private);
            }
        }
        // The team's come first, so that the private ones find their projects on every run alike.
        notes.sort_by_key(|note| note.memory.visibility == Some(Visibility::Private));
        let mut batch = Vec::new();
        let mut bytes = 0;
        for (number, note) in notes.iter().enumerate() {
            let mut memory = note.memory.clone();
            memory.project = Some(
                self.project(self.home_of(note), memory.visibility == Some(Visibility::Private))
                    .await?,
            );
            let item = json!(DatedMemory { memory, created_at: note.created_at });
            bytes += item.to_string().len();
            batch.push((note, item));
            if batch.len() == limits::BATCH_ITEMS
                || bytes > limits::BODY_BYTES / 4
                || number + 1 == notes.len()
            {
                bytes = 0;
                self.add_batch(product, std::mem::take(&mut batch)).await?;
            }
        }
        for (note, link) in
            notes.iter().flat_map(|note| note.links.iter().map(move |link| (note, link)))
        {
            if let Some((id, to)) = self
                .memories
                .get(&note.key)
                .zip(self.memories.get(&link.to))
                .filter(|(id, to)| id != to)
            {
                let input = CreateLink {
                    id: id.clone(),
                    kind: link.kind,
                    to: to.clone(),
                    note: link.note.clone(),
                };
                self.sender.create("links", &note.key, input).await?;
            }
        }
        Ok(())
    }

    async fn add_batch(
        &mut self,
        product: Product,
        batch: Vec<(&Note, serde_json::Value)>,
    ) -> Result<()> {
        let (notes, items): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let input =
            ImportMemories { source: product.to_string(), items, dry_run: self.choices.dry_run };
        let reply = self.sender.client.call_patiently(&input).await?;
        for (note, result) in notes.into_iter().zip(reply.results) {
            match result {
                ImportedMemory::Stored { id, existed, visibility, live } => {
                    let is_private = visibility == Visibility::Private;
                    let noun = match visibility {
                        _ if existed => "already here",
                        Visibility::Private => "private memories",
                        Visibility::Team => "memories",
                    };
                    self.sender.count(noun, true);
                    if self.choices.dry_run && !existed {
                        let start = output::one_line(&note.memory.content, 70);
                        self.preview.push(format!("{visibility:<8} {}  {start}", note.key));
                    }
                    if is_private && !self.is_shared(&note.owner) {
                        self.unshared_users.extend(note.owner.clone());
                    } else if is_private && live && note.memory.visibility != Some(visibility) {
                        self.skipped.push(format!(
                            "{}: you have changed it here, so it stays private until `teamlore share {id}`",
                            note.key
                        ));
                    }
                    if live {
                        self.memories.insert(note.key.clone(), id);
                    }
                }
                ImportedMemory::Failed { error } => {
                    self.sender.refused.push(format!("{}: {}", note.key, error.detail))
                }
            }
        }
        Ok(())
    }

    /// Returns its projects here, or `None` if it stays behind.
    async fn place<T>(&mut self, name: &str, owned: &Owned<T>) -> Result<Option<Vec<ProjectRef>>> {
        if !self.is_shared(&owned.owner) || owned.is_marked_private {
            self.skipped
                .push(format!("{name}: it is not shared, and only memories can be private"));
            return Ok(None);
        }
        let mut projects = Vec::new();
        for name in owned.projects.iter().map(|name| Some(name.as_str())).pad_using(1, |_| None) {
            projects.push(self.project(name, false).await?);
        }
        Ok(Some(projects))
    }

    async fn add_graph(
        &mut self,
        entities: Vec<(String, Owned<CreateEntity>, Vec<String>)>,
        relationships: Vec<Relate>,
    ) -> Result<()> {
        let earlier = if entities.is_empty() {
            Vec::new()
        } else {
            self.sender.client.all(&ListEntities::default()).await?
        };
        let mut here = HashMap::new();
        for (key, entity, notes) in entities {
            // One that came before stays in the projects that it came to.
            let came = earlier
                .iter()
                .find(|it| it.name == entity.item.name && it.notes == entity.item.notes);
            let id = match came {
                Some(came) => Some(came.id.clone()),
                None => match self.place(&entity.item.name, &entity).await? {
                    Some(projects) => {
                        self.sender.create_entity(CreateEntity { projects, ..entity.item }).await?
                    }
                    None => None,
                },
            };
            let Some(id) = id else { continue };
            for memory in notes.iter().filter_map(|key| self.memories.get(key)) {
                self.sender
                    .create(
                        "links",
                        &id,
                        LinkEntity { entity: id.to_string(), memory: memory.clone(), linked: None },
                    )
                    .await?;
            }
            here.insert(key, id.to_string());
        }
        for relationship in relationships {
            if let Some((from, to)) =
                here.get(&relationship.from).cloned().zip(here.get(&relationship.to).cloned())
            {
                self.sender
                    .create("relationships", from.clone(), Relate { from, to, ..relationship })
                    .await?;
            }
        }
        Ok(())
    }

    async fn add_plan(&mut self, plan: Owned<CreatePlan>) -> Result<()> {
        let same =
            ListPlans { external_ref: plan.item.external_ref.clone(), ..ListPlans::default() };
        if same.external_ref.is_some()
            && !self.sender.client.call_patiently(&same).await?.items.is_empty()
        {
            return Ok(());
        }
        if let Some(mut projects) = self.place(&plan.item.title, &plan).await? {
            let title = plan.item.title.clone();
            self.sender
                .create("plans", title, CreatePlan { project: projects.pop(), ..plan.item })
                .await?;
        }
        Ok(())
    }
}

pub async fn run(session: &Session, product: Product, path: &Path, choices: Choices) -> Result<()> {
    let ReadMemories {
        reading: Reading { notes, skipped },
        entities,
        relationships,
        plans,
        repositories,
    } = read(product, path)?;
    let owners = BTreeSet::from_iter(notes.iter().filter_map(|note| note.owner.as_ref()));
    if let Sharing::Users(users) = &choices.sharing
        && let Some(unknown) = users.iter().find(|user| !owners.contains(user))
    {
        anyhow::ensure!(
            !owners.is_empty(),
            "it has no users; give --share alone to share all of it"
        );
        anyhow::bail!("it has no user {unknown}; its users are: {}", output::joined(owners));
    }
    let projects = session.client.all(&ListProjects::default()).await?;
    let restricted = projects.iter().filter(|project| project.restricted);
    let with_repository = |(name, repository): (String, String)| {
        let ending = format!("/{}", repository.to_lowercase());
        let has_it =
            |project: &&Project| project.remotes.iter().any(|it| it.to_string().ends_with(&ending));
        Some((name, projects.iter().find(has_it)?.slug.clone()))
    };
    let mut moving = Move {
        same_repository: repositories.into_iter().filter_map(with_repository).collect(),
        sender: Sender { dry_run: choices.dry_run, ..Sender::new(&session.client) },
        not_created: Vec::new(),
        preview: Vec::new(),
        choices,
        restricted: restricted.map(|project| project.slug.clone()).collect(),
        slugs: projects.into_iter().map(|project| project.slug).collect(),
        memories: HashMap::new(),
        skipped,
        unshared_users: BTreeSet::new(),
    };
    moving.add_notes(product, notes).await?;
    moving.add_graph(entities, relationships).await?;
    for plan in plans {
        moving.add_plan(plan).await?;
    }

    let Move { sender, skipped, unshared_users, preview, .. } = moving;
    if session.json {
        output::print_json(
            &json!({ "imported": sender.imported, "skipped": skipped, "refused": sender.refused, "private_users": unshared_users, "dry_run": sender.dry_run }),
        )?;
    } else {
        let mut text =
            String::from_iter(preview.iter().map(|line| format!("{line}\n"))) + &sender.counts();
        text.extend(
            skipped
                .iter()
                .map(|line| format!("Skipped {line}.\n"))
                .chain(sender.refused.iter().map(|line| format!("Refused {line}\n"))),
        );
        if sender.imported.contains_key("private memories") {
            text += &format!(
                "Only you see the private ones. Give the team all of them with --share, or some with `teamlore share --from {product} --tag TAG`.\n"
            );
        }
        if !unshared_users.is_empty() {
            let users = output::joined(unshared_users);
            text += &format!("With --share USER, the team gets those of one user: {users}.\n");
        }
        if sender.dry_run {
            text += "This was a dry run, so nothing was stored.\n";
        } else if sender.imported.contains_key("memories") {
            text += &format!(
                "The team's are drafts, in one group: teamlore review --group {product}\n"
            );
        }
        output::print(&text)?;
    }
    sender.fail_if_any_was_refused()
}
