//! Who is acting, and what their credential lets them do.

use chrono::{DateTime, Utc};

use crate::{
    Code, Error, Result,
    id::{KeyId, MemberId, OrgId, ProjectId},
    policy::Policy,
};
use crate::{apply, word_enum};

#[apply(word_enum)]
#[derive(PartialOrd, Ord, strum::VariantArray)]
pub enum Scope {
    Read,
    Write,
    Review,
    Report,
    Admin,
}

impl Scope {
    pub const FOR_AGENTS: &[Self] = &[Self::Read, Self::Write];
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    pub fn least_role(self) -> Role {
        match self {
            Self::Read => Role::Viewer,
            Self::Write | Self::Report => Role::Member,
            Self::Review => Role::Reviewer,
            Self::Admin => Role::Admin,
        }
    }

    /// Returns why no credential of such a member can use this scope, or `None` if one can.
    pub fn why_unusable(
        self,
        role: Role,
        kind: MemberKind,
        is_limited_to_projects: bool,
    ) -> Option<String> {
        if role < self.least_role() {
            Some(format!("the role `{role}` does not allow it"))
        } else if self == Self::Report && kind == MemberKind::Person && role < Role::Reviewer {
            Some("a plain member cannot hold it; an admin gives it to a service".into())
        } else if self == Self::Review && kind == MemberKind::Service {
            Some("only people review, and this credential belongs to a service".into())
        } else if self == Self::Admin && is_limited_to_projects {
            Some("a credential limited to projects cannot use it".into())
        } else {
            None
        }
    }
}

#[apply(word_enum)]
#[derive(PartialOrd, Ord)]
pub enum Role {
    Viewer,
    Member,
    Reviewer,
    Admin,
}

#[apply(word_enum)]
#[derive(Default)]
pub enum MemberKind {
    #[default]
    Person,
    Service,
}

/// Who holds a credential: the member in person, or a program acting for them.
#[apply(word_enum)]
pub enum Holder {
    Agent,
    Person,
}

/// A credential joined with its member as they are now.
#[derive(Clone, Debug)]
pub struct Actor {
    pub org: OrgId,
    pub org_slug: String,
    pub member: MemberId,
    pub name: String,
    pub role: Role,
    pub kind: MemberKind,
    pub credential: KeyId,
    pub holder: Holder,
    pub granted: Vec<Scope>,
    /// `None` is every project the member can see.
    pub projects: Option<Vec<ProjectId>>,
    pub expires_at: Option<DateTime<Utc>>,
    /// It acts through a token that was cut down for an agent, not with the credential itself.
    pub is_narrowed: bool,
    /// They have signed in to the console, and can do so again when `expires_at` comes.
    pub is_in_console: bool,
    pub memory_quota: Option<i64>,
    pub org_rate_limit: Option<i64>,
    /// Their org's.
    pub policy: Policy,
}

impl Actor {
    /// Leaves only what an agent may do, whoever is signed in.
    pub fn narrow(&mut self) {
        self.granted.retain(|scope| Scope::FOR_AGENTS.contains(scope));
        self.holder = Holder::Agent;
        self.is_narrowed = true;
    }

    /// Returns why they cannot use `scope`, or `None` if they can.
    fn why_not(&self, scope: Scope) -> Option<String> {
        let is_limited_to_projects = self.projects.is_some();
        // What no credential of theirs could do is said first, so that nobody asks for another in vain.
        if let Some(reason) = scope.why_unusable(self.role, self.kind, is_limited_to_projects) {
            return Some(reason);
        }
        if !self.granted.contains(&scope) {
            return Some("this credential does not have it".into());
        }
        None
    }

    pub fn can(&self, scope: Scope) -> bool {
        self.why_not(scope).is_none()
    }

    pub fn scopes(&self) -> Vec<Scope> {
        Scope::ALL.iter().copied().filter(|&scope| self.can(scope)).collect()
    }

    pub fn require(&self, scope: Scope) -> Result<()> {
        match self.why_not(scope) {
            None => Ok(()),
            Some(reason) => Err(Error::new(
                Code::InsufficientScope,
                format!("This needs the `{scope}` scope, but {reason}."),
            )),
        }
    }

    /// Guards a way in that would give someone `role` in full: no credential makes a stronger one.
    pub fn require_powers_of(&self, role: Role) -> Result<()> {
        self.require_person("let someone in")?;
        self.require_whole_org()?;
        if self.expires_at.is_some() && !self.is_in_console {
            return Err(Error::forbidden(
                "A credential that expires cannot let someone in. Use the console.",
            ));
        }
        for &scope in Scope::ALL {
            if scope.least_role() <= role && scope != Scope::Report {
                self.require(scope)?;
            }
        }
        Ok(())
    }

    pub fn require_person(&self, action: &str) -> Result<()> {
        if self.holder == Holder::Person {
            return Ok(());
        }
        Err(Error::forbidden(format!("An agent's credential cannot {action}. Use your own key.")))
    }

    /// Guards whatever belongs to no single project.
    pub fn require_whole_org(&self) -> Result<()> {
        if self.projects.is_none() {
            return Ok(());
        }
        Err(Error::forbidden(
            "This credential is limited to some projects, so it creates no project and changes \
             nothing org-wide. Name one of its projects.",
        ))
    }
}
