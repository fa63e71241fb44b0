//! Takes in what has been merged to the default branch: notes, and changes to imported files.

mod entries;
mod imported;

use teamlore_core::{
    Error, Result,
    access::{MemberKind, Role},
    code::notes::{self, BranchFile, FilesReported, MergeOutcome, Merged, ReportFiles},
    identity::keys::CredentialKind,
    memories::GitHead,
    projects::Project,
};

use super::{anchors::name_a_project, notes::A_REVIEWER};
use crate::{app::context::Context, memories::changes::Changes, projects};

/// One report's work.
struct Intake<'a> {
    changes: Changes<'a>,
    project: Project,
    commit: String,
    /// What everything waits for, if this merge is no approval.
    not_approving: Option<&'static str>,
}

pub(crate) async fn report_files(cx: Context, input: ReportFiles) -> Result<FilesReported> {
    let mut changes = Changes::begin(&cx).await?;
    let project =
        projects::project_for_write(&cx, &mut changes.tx, cx.project_or_default(&input.project))
            .await?;
    let project = project.ok_or_else(name_a_project)?;
    let last = changes.tx.checked_commit(&project.id).await?;
    if last.is_some_and(|(commit, at)| input.reported_commit().is_older_than(&commit, at)) {
        return Ok(FilesReported { outdated: true, results: Vec::new() });
    }
    let not_approving = if !project.confirm_on_merge {
        Some(A_REVIEWER)
    } else if !may_vouch_for_merges(&mut changes).await? {
        Some("a reviewer, since a key that a member made for themselves cannot confirm")
    } else {
        None
    };
    changes.tx.head = GitHead { branch: None, commit: Some(input.commit.clone()) };
    let mut intake = Intake { changes, project, commit: input.commit, not_approving };

    let (notes, others): (Vec<BranchFile>, _) =
        input.files.into_iter().partition(|file| notes::is_notes_file(&file.path));
    let mut results = intake.take_notes(&notes).await?;
    results.extend(intake.follow_imports(others).await?);
    intake.changes.commit().await?;
    Ok(FilesReported { outdated: false, results })
}

/// The server takes a report on trust, and any member can make a `report` key. So a report approves
/// only if it comes from someone who may review, or with a credential that an admin issued.
async fn may_vouch_for_merges(changes: &mut Changes<'_>) -> Result<bool> {
    let actor = &changes.cx.actor;
    if actor.role >= Role::Reviewer || actor.kind == MemberKind::Service {
        return Ok(true);
    }
    match changes.tx.key(&actor.credential).await {
        Ok(key) => {
            Ok(key.kind == CredentialKind::Key && key.issued_by.as_ref() != Some(&actor.member))
        }
        Err(error) if error.is_refusal() => Ok(false),
        Err(fault) => Err(fault),
    }
}

impl Intake<'_> {
    /// Has the next votes and versions name this file and the commit.
    fn begin_file(&mut self, path: &str) {
        self.changes.merge = Some(format!("Merged in commit {} ({path}).", self.commit));
    }
}

fn refused(path: &str, line: Option<usize>, why: &Error) -> Merged {
    let outcome = MergeOutcome::Refused;
    Merged {
        path: path.into(),
        line,
        outcome,
        id: None,
        proposal: None,
        detail: Some(why.to_string()),
    }
}
