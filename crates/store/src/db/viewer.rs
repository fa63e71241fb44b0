//! Whom a transaction acts for, as the settings that the row-level security policies read.

use itertools::Itertools;
use teamlore_core::{
    access::{Actor, Role, Scope},
    id::OrgId,
};

#[derive(Clone, Copy)]
pub enum Viewer<'a> {
    Member {
        actor: &'a Actor,
        client: Option<&'a str>,
        /// The hash of the request's `Idempotency-Key`.
        request: Option<&'a [u8]>,
    },
    /// Background work and `teamlore admin`, which see all of one org.
    Server(OrgId),
    /// For text sent to a channel that the whole team reads: nothing private or restricted.
    Team(OrgId),
}

/// What a viewer sees beyond the open projects' confirmed memories and their own. The SQL function
/// `viewer_sees` takes these names.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Access {
    /// Every restricted project.
    Restricted,
    /// Other members' drafts.
    Drafts,
    /// Other members' keys and usage.
    Administration,
    /// All of the org, private memories too.
    Everything,
}

pub(crate) fn access_setting(access: &[Access]) -> String {
    access.iter().join(",")
}

impl Viewer<'_> {
    pub(crate) fn org(self) -> OrgId {
        match self {
            Self::Member { actor, .. } => actor.org,
            Self::Server(org) | Self::Team(org) => org,
        }
    }

    pub(crate) fn access(self) -> Vec<Access> {
        let actor = match self {
            Self::Member { actor, .. } => actor,
            Self::Server(_) => return vec![Access::Everything],
            Self::Team(_) => return vec![Access::Drafts],
        };
        let mut access = Vec::new();
        if actor.role == Role::Admin {
            access.push(Access::Restricted);
        }
        if actor.policy.drafts_visible || actor.can(Scope::Review) {
            access.push(Access::Drafts);
        }
        if actor.can(Scope::Admin) {
            access.push(Access::Administration);
        }
        access
    }

    pub(crate) fn settings(self) -> [(&'static str, String); 5] {
        let (member, projects, timeout) = match self {
            Self::Member { actor, .. } => {
                (actor.member.to_string(), actor.projects.iter().flatten().join(","), "60s")
            }
            Self::Server(_) | Self::Team(_) => (String::new(), String::new(), "0"),
        };
        [
            ("teamlore.org", self.org().0.to_string()),
            ("teamlore.member", member),
            ("teamlore.projects", projects),
            ("teamlore.sees", access_setting(&self.access())),
            ("statement_timeout", timeout.into()),
        ]
    }
}
