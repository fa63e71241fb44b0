//! Members: the people and services of an org.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Error, Result,
    access::{Holder, MemberKind, Role, Scope},
    id::{KeyId, MemberId, ProjectId},
    identity::keys::Key,
    limits,
    operation::{Effect, Method, Operation, Spec},
    page::Page,
    text::tidy,
};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Member {
    pub id: MemberId,
    pub name: String,
    pub role: Role,
    pub kind: MemberKind,
    pub email: Option<String>,
    /// They have an account to sign in with.
    pub signs_in: bool,
    pub created_at: DateTime<Utc>,
    pub removed_at: Option<DateTime<Utc>>,
}

pub fn check_email(email: &mut Option<String>) -> Result<()> {
    *email = tidy(email.take()).map(|email| email.to_lowercase());
    limits::chars("email", email.as_deref(), limits::NAME_CHARS)?;
    match email {
        Some(email) if !email.trim_matches('@').contains('@') => {
            Err(Error::invalid("`email` must look like name@example.com."))
        }
        _ => Ok(()),
    }
}

/// Add a person or a service to the org.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CreateMember {
    pub name: String,
    pub role: Role,
    /// Default `person`.
    pub kind: Option<MemberKind>,
    pub email: Option<String>,
}

impl Operation for CreateMember {
    type Output = Member;
    const SPEC: Spec = Spec {
        name: "create_member",
        scope: Scope::Admin,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/members",
    };
    const STATUSES: &'static [u16] = &[201];

    fn check(&mut self) -> Result<()> {
        self.name = self.name.trim().to_owned();
        limits::filled("name", &self.name, limits::NAME_CHARS)?;
        check_email(&mut self.email)
    }
}

/// List the org's members.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ListMembers {
    /// List those who were removed instead. Needs the `admin` scope.
    #[serde(default)]
    pub removed: bool,
    pub cursor: Option<String>,
    pub limit: Option<u32>,
}

impl Operation for ListMembers {
    type Output = Page<Member>;
    const SPEC: Spec = Spec {
        name: "list_members",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/members",
    };

    fn scope_for_input(&self) -> Option<Scope> {
        self.removed.then_some(Scope::Admin)
    }
}

/// Change a member's name, role or email. A new role applies to their next request.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct UpdateMember {
    pub id: MemberId,
    pub name: Option<String>,
    pub role: Option<Role>,
    pub email: Option<String>,
}

impl Operation for UpdateMember {
    type Output = Member;
    const SPEC: Spec = Spec {
        name: "update_member",
        scope: Scope::Admin,
        effect: Effect::Writes,
        method: Method::Patch,
        path: "/v1/members/{id}",
    };

    fn check(&mut self) -> Result<()> {
        self.name = tidy(self.name.take());
        limits::chars("name", self.name.as_deref(), limits::NAME_CHARS)?;
        check_email(&mut self.email)
    }
}

/// Remove a member. Their keys stop working; what they wrote for the team stays.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RemoveMember {
    pub id: MemberId,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Removed {
    #[serde(flatten)]
    pub member: Member,
    /// The keys that they made for others. These still work, and they may have a copy.
    pub issued_keys: Vec<Key>,
}

impl Operation for RemoveMember {
    type Output = Removed;
    const SPEC: Spec = Spec {
        name: "remove_member",
        scope: Scope::Admin,
        effect: Effect::Destroys,
        method: Method::Delete,
        path: "/v1/members/{id}",
    };
}

/// Erase a removed member's private memories, questions and account for good, without showing them.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct EraseMember {
    pub id: MemberId,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ErasedMember {
    /// Their name and address stay, for history and so that an allowed domain does not let them back in.
    pub member: Member,
    pub private_memories: usize,
    /// False if they had no account, or still use it in another org.
    pub account_deleted: bool,
}

impl Operation for EraseMember {
    type Output = ErasedMember;
    const SPEC: Spec = Spec {
        name: "erase_member",
        scope: Scope::Admin,
        effect: Effect::Destroys,
        method: Method::Post,
        path: "/v1/members/{id}/erase",
    };
}

/// Make a one-time link with which a member who cannot sign in yet sets that up. It voids their earlier one.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct InviteMember {
    /// Another member's needs the `admin` scope.
    pub id: MemberId,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Invitation {
    pub member: MemberId,
    /// Shown once.
    pub url: String,
    pub expires_at: DateTime<Utc>,
}

impl Operation for InviteMember {
    type Output = Invitation;
    const SPEC: Spec = Spec {
        name: "invite_member",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/members/{id}/invitation",
    };
    const STATUSES: &'static [u16] = &[201];

    fn hide_credential(reply: &mut serde_json::Value) {
        reply["url"] = "".into();
    }
}

/// Show whose credential this is and what it may do.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct WhoAmI {}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Identity {
    pub org: String,
    pub member: MemberId,
    pub name: String,
    pub role: Role,
    pub credential: KeyId,
    pub holder: Holder,
    /// The credential's scopes, cut down to the member's role.
    pub scopes: Vec<Scope>,
    pub projects: Option<Vec<ProjectId>>,
    pub expires_at: Option<DateTime<Utc>>,
}

impl Operation for WhoAmI {
    type Output = Identity;
    const SPEC: Spec = Spec {
        name: "whoami",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/whoami",
    };
}
