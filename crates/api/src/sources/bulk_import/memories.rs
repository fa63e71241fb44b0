//! An imported memory comes once, as a draft, and then stays as people here leave it.

use serde_json::{Map, json};
use teamlore_core::{
    Result,
    id::MemoryId,
    memories::{
        Change, Remember, State, Visibility, WholeMemory,
        changes::{Action, ChangeSet, Step},
    },
    sources::{
        bulk_import::{AWAITED_PROJECTS, ImportResult},
        imports::Origin,
    },
};
use teamlore_store::{Justification, SourceFile, VersionCause};

use super::ItemImport;
use crate::{
    memories::{self, IfRejected, rejections::require_not_purged},
    projects,
    sources::imports::file_id,
};

impl ItemImport<'_, '_> {
    pub(super) async fn memory(&mut self, input: &Remember) -> Result<ImportResult> {
        let cx = self.changes.cx;
        let mut state = input.draft();
        if !self.request.shares(self.item) {
            state.visibility = Visibility::Private;
        }
        let teams_group = self.group_of("");
        let own_group = self.group_of(cx.actor.member.as_str());
        let identities = self.identities(&state);

        // It stays where it came, and as reviewers have left it: reworded, rejected or forgotten.
        if let Some(id) = self.changes.tx.origins().imported_as(&teams_group, &identities).await? {
            return Ok(ImportResult::of_memory(&*self.changes.tx.memories().get(&id).await?, true));
        }
        let kept_private =
            match self.changes.tx.origins().imported_as(&own_group, &identities).await? {
                Some(id) => Some(self.changes.read(&id, None).await?),
                None => None,
            };
        // What its owner has written into it since is not the product's to share.
        if let Some(kept) = &kept_private
            && (state.is_private() || kept.version > 1)
        {
            return Ok(ImportResult::of_memory(kept, true));
        }

        let home = self.home().await?;
        if home.is_none() && state.is_private() && !self.item.projects.is_empty() {
            state.attributes.insert(AWAITED_PROJECTS.into(), json!(self.item.source_slugs()));
        }
        let home = home.or(input.project.clone());
        let tx = &mut self.changes.tx;
        let project = projects::project_for_write(cx, tx, cx.project_or_default(&home)).await?;
        state.move_to(project.as_ref());
        if let Some(same) = memories::live_duplicate(tx, &state, IfRejected::Fail).await? {
            return Ok(ImportResult::of_memory(&same, true));
        }
        require_not_purged(tx, &state).await?;

        let group = if state.is_private() { own_group } else { teams_group };
        let memory = match kept_private {
            Some(private) => self.share(private, state).await?,
            None => self.create(input, state).await?,
        };
        self.changes.tx.check_quota().await?;
        let result = ImportResult::of_memory(&memory, false);
        let group = SourceFile { project: memory.state.project_id.clone(), ..group };
        self.changes.tx.origins().save(&group, &Origin::whole(memory, &identities[0])).await?;
        Ok(result)
    }

    /// The group of this source's memories that are private to `owner`, or with "" the team's.
    fn group_of(&self, owner: &str) -> SourceFile {
        let source = &self.request.source;
        SourceFile {
            id: file_id(owner, &format!("product\n{source}")),
            project: None,
            path: source.clone(),
        }
    }

    /// A memory is known by its words and its projects in the source, and not by attributes such as
    /// `updated_at`, which a product changes at any time. Format 2 stored the second form.
    fn identities(&self, state: &State) -> [State; 2] {
        let projects = Map::from_iter([("projects".into(), json!(self.item.source_slugs()))]);
        [projects, Map::new()].map(|attributes| State { attributes, ..state.clone() })
    }

    /// Shares what an earlier import kept private.
    async fn share(&mut self, private: WholeMemory, imported: State) -> Result<WholeMemory> {
        let id = private.id.clone();
        let mut step = Step::share(private);
        // The private one may have been another user's, or have come before its project existed.
        step.after.source_ref = imported.source_ref;
        step.after.attributes = imported.attributes;
        if step.after.project_id.is_none() {
            step.after.project = imported.project;
            step.after.project_id = imported.project_id;
        }
        let change_set = ChangeSet::of(Action::Share, step);
        self.changes.submit_or_propose(change_set, Justification::default()).await?;
        self.changes.tx.memories().get(&id).await
    }

    async fn create(&mut self, input: &Remember, state: State) -> Result<WholeMemory> {
        let head = input.learned_at(&self.changes.cx.head);
        let cause = VersionCause {
            first_written_at: self.item.created_at,
            learned_at: Some(&head),
            may_be_branch_only: input.branch.is_some() && !input.on_default_branch,
            ..VersionCause::new(Change::Created, None)
        };
        self.changes.save(&Step { id: MemoryId::random(), before: None, after: state }, cause).await
    }
}
