//! Builders for unit tests. Each returns a plain value; change a field with `Actor { role, ..actor() }`.

use chrono::{DateTime, Utc};
use proptest::test_runner::{Config, RngSeed};

use crate::{
    Code, Result,
    access::{Actor, Holder, MemberKind, Role, Scope},
    id::{KeyId, MemberId, MemoryId, OrgId, PlanId, TaskId},
    identity::members::Member,
    memories::{Author, Memory, Remember, State, WholeMemory},
    policy::Policy,
    tasks::{Priority, Task, TaskState},
};

/// Makes a property test try the same cases on every run.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(7411), failure_persistence: None, ..Config::default() }
}

pub fn now() -> DateTime<Utc> {
    DateTime::from_timestamp(1_800_000_000, 0).unwrap()
}

/// Asserts that `result` is an error with this code, and that its message contains `words`.
#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T>, code: Code, words: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.code, code, "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

/// A new admin, acting in person with every scope, in every project and with no expiry.
pub fn actor() -> Actor {
    Actor {
        org: OrgId(1),
        org_slug: "acme".into(),
        member: MemberId::random(),
        name: "Ann".into(),
        role: Role::Admin,
        kind: MemberKind::Person,
        credential: KeyId::random(),
        holder: Holder::Person,
        granted: Scope::ALL.to_vec(),
        projects: None,
        expires_at: None,
        is_narrowed: false,
        is_in_console: false,
        memory_quota: None,
        org_rate_limit: None,
        policy: Policy::default(),
    }
}

/// The member that `actor` acts as. They have no account to sign in with.
pub fn member(actor: &Actor) -> Member {
    Member {
        id: actor.member.clone(),
        name: actor.name.clone(),
        role: actor.role,
        kind: actor.kind,
        email: None,
        signs_in: false,
        created_at: now(),
        removed_at: None,
    }
}

/// The state of an org-wide draft that the team can see.
pub fn draft(content: &str) -> State {
    Remember { content: content.into(), ..Remember::default() }.draft()
}

/// The first version of a memory that `author` wrote.
pub fn memory(author: &Actor, state: State) -> WholeMemory {
    let author = Author {
        member: author.member.clone(),
        name: author.name.clone(),
        credential: None,
        client: None,
    };
    let plain = Memory::from_file(MemoryId::random(), state.clone(), now());
    WholeMemory::new(Memory { state, author, flagged: false, ..plain }).unwrap()
}

/// An unclaimed task with no criteria and no dependencies.
pub fn task(state: TaskState) -> Task {
    Task {
        id: TaskId::random(),
        plan: PlanId::random(),
        version: 1,
        title: "Ship it".into(),
        description: None,
        priority: Priority::default(),
        state,
        criteria: Vec::new(),
        depends_on: Vec::new(),
        blocked_by: Vec::new(),
        ready: state == TaskState::Todo,
        holder: None,
        memories: Vec::new(),
        created_at: now(),
        updated_at: now(),
        claim_hash: None,
    }
}
