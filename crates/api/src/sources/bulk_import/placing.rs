//! Which project here an imported item goes to.

use teamlore_core::{
    Error, Result,
    operation::Operation,
    projects::{Project, ProjectRef},
    sources::bulk_import::SourceProject,
};

use super::ItemImport;
use crate::projects;

impl ItemImport<'_, '_> {
    /// Returns the project of a memory or plan, which has only one. `own` is what its own field names.
    pub(super) async fn home(&mut self, own: &Option<ProjectRef>) -> Result<Option<ProjectRef>> {
        if let Some(chosen) = self.chosen_project().await? {
            return Ok(Some(chosen));
        }
        let sources = &self.item.projects;
        for source in sources {
            let here = self.counterpart(source).await?;
            let is_restricted = source.restricted || here.as_ref().is_some_and(|it| it.restricted);
            // What is in several projects is the whole org's, unless one of them is restricted.
            if sources.len() > 1 && !is_restricted {
                continue;
            }
            // Everyone sees an open project's name, so none is created for what is private.
            if here.is_none() && !is_restricted && !self.request.shares(self.item) {
                continue;
            }
            return Ok(Some(ProjectRef::Slug(self.existing_or_new(here, source).await?.slug)));
        }
        Ok(own.clone())
    }

    /// Returns the projects of an entity. `own` is what its own field names.
    pub(super) async fn homes(&mut self, own: &[ProjectRef]) -> Result<Vec<ProjectRef>> {
        if let Some(chosen) = self.chosen_project().await? {
            return Ok(vec![chosen]);
        }
        let mut homes = Vec::new();
        for source in &self.item.projects {
            let here = self.counterpart(source).await?;
            homes.push(ProjectRef::Slug(self.existing_or_new(here, source).await?.slug));
        }
        Ok(if homes.is_empty() { own.to_vec() } else { homes })
    }

    /// Returns the project that the request puts everything in, if it names one.
    async fn chosen_project(&mut self) -> Result<Option<ProjectRef>> {
        let Some(name) = &self.request.project else { return Ok(None) };
        for source in self.item.projects.iter().filter(|source| source.restricted) {
            let chosen =
                projects::project_for_write(self.changes.cx, &mut self.changes.tx, Some(name));
            if !chosen.await?.is_some_and(|project| project.restricted) {
                return Err(open_here(source));
            }
        }
        Ok(Some(name.clone()))
    }

    /// Returns the project here that `source` stands for. Fails if that would show more than the source did.
    pub(super) async fn counterpart(&mut self, source: &SourceProject) -> Result<Option<Project>> {
        let tx = &mut self.changes.tx;
        let mut here = None;
        if !source.remotes.is_empty() {
            here = tx.projects().at_remote(&Vec::from_iter(&source.remotes)).await?;
        }
        if let (None, Some(repository)) = (&here, &source.repository) {
            here = tx.projects().of_repository(repository).await?;
        }
        if here.is_none() {
            here = tx.projects().named(source.slug.as_str()).await?;
        }
        match here {
            Some(open) if source.restricted && !open.restricted => Err(open_here(source)),
            here => Ok(here),
        }
    }

    pub(super) async fn existing_or_new(
        &mut self,
        here: Option<Project>,
        source: &SourceProject,
    ) -> Result<Project> {
        if let Some(project) = here {
            return Ok(project);
        }
        let input = source.to_create();
        if let Some(scope) = input.scope_for_input() {
            self.changes.cx.actor.require(scope)?;
        }
        let project = projects::insert(self.changes.cx, &mut self.changes.tx, input).await?;
        self.new_projects.push(project.slug.clone());
        Ok(project)
    }
}

fn open_here(source: &SourceProject) -> Error {
    Error::invalid_state(format!(
        "The project `{}` is restricted in the source, and would be open here. Restrict the project here first.",
        source.slug
    ))
}
