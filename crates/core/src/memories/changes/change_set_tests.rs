//! Tests of which changes need review, and which put new text before agents.

use super::{Action, ChangeSet, Route, Step};
use crate::{
    Code,
    access::{Actor, Role},
    id::{MemoryId, ProjectId},
    memories::{Retired, State, Status, Visibility},
    testing::{actor, assert_refused, draft, memory},
};

const TEXT: &str = "Deploys go out on Tuesdays.";

fn non_reviewer() -> Actor {
    Actor { role: Role::Member, ..actor() }
}

fn confirmed() -> State {
    State { status: Status::Confirmed, ..draft(TEXT) }
}

fn deprecate(author: &Actor, state: State) -> Step {
    Step::retire(memory(author, state), Retired::Deprecated)
}

fn route(actor: &Actor, steps: Vec<Step>) -> crate::Result<Route> {
    ChangeSet { action: Action::Edit, steps }.route(actor)
}

#[test]
fn a_change_to_confirmed_team_knowledge_is_a_proposal_even_from_an_admin_who_wrote_it() {
    let admin = actor();
    assert_eq!(route(&admin, vec![deprecate(&admin, confirmed())]).unwrap(), Route::Proposal);
    let back_to_draft = Step::new(memory(&admin, confirmed()), draft(TEXT));
    assert_eq!(route(&admin, vec![back_to_draft]).unwrap(), Route::Proposal);
}

#[test]
fn a_change_that_creates_confirmed_team_knowledge_is_a_proposal() {
    let create = Step { id: MemoryId::random(), before: None, after: confirmed() };
    assert_eq!(route(&actor(), vec![create]).unwrap(), Route::Proposal);
}

#[test]
fn authors_change_their_drafts_and_private_memories_directly() {
    let author = non_reviewer();
    for state in [draft(TEXT), State { visibility: Visibility::Private, ..confirmed() }] {
        assert_eq!(route(&author, vec![deprecate(&author, state)]).unwrap(), Route::Direct);
    }
}

#[test]
fn only_a_reviewer_changes_another_members_draft() {
    let step = deprecate(&non_reviewer(), draft(TEXT));
    let reviewer = Actor { role: Role::Reviewer, ..actor() };
    assert_eq!(route(&reviewer, vec![step.clone()]).unwrap(), Route::Direct);
    assert_refused(route(&non_reviewer(), vec![step]), Code::Forbidden, "another member's draft");
}

#[test]
fn a_change_to_several_drafts_is_a_proposal_if_one_is_another_members() {
    let author = non_reviewer();
    let steps = vec![deprecate(&author, draft(TEXT)), deprecate(&non_reviewer(), draft(TEXT))];
    assert_eq!(route(&author, steps).unwrap(), Route::Proposal);
}

#[test]
fn creating_rewording_moving_sharing_and_restoring_serve_new_text() {
    let stored = |state| memory(&actor(), state);
    let in_project = State { project_id: Some(ProjectId::random()), ..draft(TEXT) };
    for (name, step) in [
        ("create", Step { id: MemoryId::random(), before: None, after: draft(TEXT) }),
        ("reword", Step::new(stored(draft(TEXT)), draft("Deploys go out on Fridays."))),
        ("move", Step::new(stored(draft(TEXT)), in_project)),
        ("share", Step::share(stored(State { visibility: Visibility::Private, ..confirmed() }))),
        (
            "restore",
            Step::restore(stored(State { retired: Some(Retired::Forgotten), ..draft(TEXT) })),
        ),
    ] {
        assert!(step.serves_new_text(), "{name}");
    }
}

#[test]
fn tagging_confirming_respacing_and_retiring_serve_no_new_text() {
    for after in [
        State { tags: vec!["deploys".into()], ..draft(TEXT) },
        confirmed(),
        draft(&format!("  {TEXT}\r\n")),
        State { retired: Some(Retired::Deprecated), ..draft("Other words.") },
    ] {
        let step = Step::new(memory(&actor(), draft(TEXT)), after);
        assert!(!step.serves_new_text(), "{:?}", step.after);
    }
}
