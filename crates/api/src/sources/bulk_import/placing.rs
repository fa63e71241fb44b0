//! Which project here an imported item goes to.

use serde_json::json;
use teamlore_core::{
    Error, Result,
    operation::Operation,
    projects::{Project, ProjectRef},
    sources::bulk_import::SourceProject,
    text::sha256,
};

use super::ItemImport;
use crate::projects;

/// The project here that a source's project stands for.
pub(super) enum Counterpart {
    Visible(Project),
    /// It is closed to the caller, so its items must not go anywhere else.
    Hidden,
    Missing,
}

impl ItemImport<'_, '_> {
    /// Returns the one project of a memory or plan, or `None` if it goes where its own field says.
    pub(super) async fn home(&mut self) -> Result<Option<ProjectRef>> {
        if let Some(chosen) = self.chosen_project().await? {
            return Ok(Some(chosen));
        }
        let sources = &self.item.projects;
        let is_shared = self.request.shares(self.item);
        for source in sources {
            let here = self.counterpart(source).await?;
            // What is in several projects is the whole org's, unless one of them is restricted.
            // What is private needs no project, and gets no new one, since everyone sees its name.
            let goes_here = match &here {
                _ if source.restricted => true,
                Counterpart::Visible(project) => project.restricted || sources.len() == 1,
                Counterpart::Hidden => is_shared,
                Counterpart::Missing => is_shared && sources.len() == 1,
            };
            if goes_here {
                return Ok(Some(ProjectRef::Slug(self.existing_or_new(here, source).await?.slug)));
            }
        }
        Ok(None)
    }

    /// Returns the projects of an entity, or none if it goes where its own field says.
    pub(super) async fn homes(&mut self) -> Result<Vec<ProjectRef>> {
        if let Some(chosen) = self.chosen_project().await? {
            return Ok(vec![chosen]);
        }
        let mut homes = Vec::new();
        for source in &self.item.projects {
            let here = self.counterpart(source).await?;
            homes.push(ProjectRef::Slug(self.existing_or_new(here, source).await?.slug));
        }
        Ok(homes)
    }

    /// Returns the project that the request puts everything in, if it names one.
    async fn chosen_project(&mut self) -> Result<Option<ProjectRef>> {
        let Some(name) = &self.request.project else { return Ok(None) };
        if let Some(source) = self.item.projects.iter().find(|source| source.restricted) {
            let tx = &mut self.changes.tx;
            let chosen = projects::project_for_write(self.changes.cx, tx, Some(name)).await?;
            if !chosen.is_some_and(|project| project.restricted) {
                return Err(would_be_open(source));
            }
        }
        Ok(Some(name.clone()))
    }

    /// Looks by remote, repository and slug, and last for where an earlier import put it, which may have been renamed.
    pub(super) async fn counterpart(&mut self, source: &SourceProject) -> Result<Counterpart> {
        let fingerprint = self.fingerprint_of(source);
        let tx = &mut self.changes.tx;
        let mut names = Vec::new();
        for remote in &source.remotes {
            names.extend(tx.projects().remote_owner(remote).await?.map(|id| id.to_string()));
        }
        if let Some(repository) = &source.repository {
            let owner = tx.projects().repository_owner(repository).await?;
            names.extend(owner.map(|id| id.to_string()));
        }
        names.push(source.slug.to_string());
        names.extend(tx.imported_parts().id_of(&fingerprint).await?);

        for name in names {
            if let Some(project) = tx.projects().named(&name).await? {
                return Ok(Counterpart::Visible(project));
            }
            if tx.projects().exists(&name).await? {
                return Ok(Counterpart::Hidden);
            }
        }
        Ok(Counterpart::Missing)
    }

    /// Fails if the project would show its items to more people than the source did.
    pub(super) async fn existing_or_new(
        &mut self,
        here: Counterpart,
        source: &SourceProject,
    ) -> Result<Project> {
        let project = match here {
            Counterpart::Visible(open) if source.restricted && !open.restricted => {
                return Err(would_be_open(source));
            }
            Counterpart::Visible(project) => project,
            Counterpart::Missing => self.create_project(source).await?,
            Counterpart::Hidden => {
                return Err(Error::not_found(format!(
                    "No project that you can see is `{}`, and you cannot create it. Ask an admin to let you in.",
                    source.slug
                )));
            }
        };
        // One that was found by a remote is found so again, whatever it is called.
        if project.slug == source.slug {
            let fingerprint = self.fingerprint_of(source);
            self.changes.tx.imported_parts().note(&fingerprint, Some(project.id.as_str())).await?;
        }
        Ok(project)
    }

    async fn create_project(&mut self, source: &SourceProject) -> Result<Project> {
        let input = source.to_create();
        if let Some(scope) = input.scope_for_input() {
            self.changes.cx.actor.require(scope)?;
        }
        let project = projects::insert(self.changes.cx, &mut self.changes.tx, input).await?;
        self.new_projects.push(project.slug.clone());
        Ok(project)
    }

    fn fingerprint_of(&self, source: &SourceProject) -> Vec<u8> {
        sha256(json!(["project", self.request.source, source.slug]).to_string())
    }
}

fn would_be_open(source: &SourceProject) -> Error {
    Error::invalid_state(format!(
        "The project `{}` is restricted in the source, and would be open here. Restrict the project here first.",
        source.slug
    ))
}
