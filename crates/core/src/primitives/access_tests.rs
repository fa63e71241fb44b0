//! Tests of what an actor may do.

use crate::{
    Code,
    access::{Actor, Holder, MemberKind, Role, Scope},
    id::ProjectId,
    testing::{actor, assert_refused, now},
};

#[test]
fn a_role_caps_the_scopes_of_its_credentials() {
    use Scope::{Admin, Read, Report, Review, Write};
    for (role, scopes) in [
        (Role::Viewer, vec![Read]),
        (Role::Member, vec![Read, Write]),
        (Role::Reviewer, vec![Read, Write, Review, Report]),
        (Role::Admin, vec![Read, Write, Review, Report, Admin]),
    ] {
        assert_eq!(Actor { role, ..actor() }.scopes(), scopes, "{role}");
    }
}

#[test]
fn a_refused_scope_comes_with_its_reason() {
    for (actor, scope, reason) in [
        (Actor { granted: vec![Scope::Admin], ..actor() }, Scope::Read, "does not have it"),
        (Actor { role: Role::Member, ..actor() }, Scope::Review, "the role `member`"),
        (Actor { kind: MemberKind::Service, ..actor() }, Scope::Review, "only people review"),
        (
            Actor { projects: Some(vec![ProjectId::random()]), ..actor() },
            Scope::Admin,
            "limited to projects",
        ),
    ] {
        assert!(!actor.can(scope));
        assert_refused(actor.require(scope), Code::InsufficientScope, reason);
    }
}

#[test]
fn a_service_may_administer_and_a_credential_limited_to_projects_may_review() {
    assert!(Actor { kind: MemberKind::Service, ..actor() }.can(Scope::Admin));
    assert!(Actor { projects: Some(vec![ProjectId::random()]), ..actor() }.can(Scope::Review));
}

#[test]
fn letting_someone_in_needs_every_scope_of_their_role_except_report() {
    let issuer = Actor { granted: vec![Scope::Read, Scope::Write, Scope::Admin], ..actor() };
    assert!(issuer.require_powers_of(Role::Member).is_ok());
    assert_refused(issuer.require_powers_of(Role::Reviewer), Code::InsufficientScope, "`review`");
    assert!(actor().require_powers_of(Role::Admin).is_ok());
}

#[test]
fn an_agent_or_a_limited_or_expiring_credential_lets_nobody_in() {
    for (issuer, reason) in [
        (Actor { holder: Holder::Agent, ..actor() }, "An agent's credential"),
        (
            Actor { projects: Some(vec![ProjectId::random()]), ..actor() },
            "limited to some projects",
        ),
        (Actor { expires_at: Some(now()), ..actor() }, "expires"),
    ] {
        assert_refused(issuer.require_powers_of(Role::Viewer), Code::Forbidden, reason);
    }
}
