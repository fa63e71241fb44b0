//! API keys, and the rule that none is stronger than the credential that made it.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Error, Result,
    access::{Actor, Holder, MemberKind, Role, Scope},
    id::{KeyId, MemberId, ProjectId, random_text},
    identity::members::Member,
    limits,
    operation::{Effect, Method, Operation, Spec},
    page::Page,
    projects::{ProjectRef, Slug},
    text::sha256,
};
use crate::{apply, word_enum};

/// A bearer key. It has 200 random bits, so a fast hash is enough to store it.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Secret(String);

impl Secret {
    pub fn random() -> Self {
        Self(format!("tlk_{}", random_text(40)))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    pub fn hash(&self) -> Vec<u8> {
        sha256(&self.0)
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.trim().to_owned())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Secret(…)")
    }
}

/// An API key, an app connected through OAuth, a person's use of the console, or a trusted CI system.
#[apply(word_enum)]
pub enum CredentialKind {
    Key,
    App,
    Console,
    Trust,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Key {
    pub id: KeyId,
    /// Shown once, when the key is made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Secret>,
    pub kind: CredentialKind,
    pub name: String,
    pub member: MemberId,
    pub holder: Holder,
    pub scopes: Vec<Scope>,
    /// Null is every project that the member can see.
    pub projects: Option<Vec<Slug>>,
    /// Null for an app, and for a key made on the server's command line.
    pub issued_by: Option<MemberId>,
    pub created_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
    pub revoked_at: Option<DateTime<Utc>>,
}

/// What a new key will be allowed to do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    pub name: String,
    pub member: MemberId,
    pub holder: Holder,
    pub scopes: Vec<Scope>,
    pub projects: Option<Vec<ProjectId>>,
    pub expires_at: Option<DateTime<Utc>>,
}

/// Make an API key. It is shown once, and never has more power than the credential that makes it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct CreateKey {
    pub name: String,
    /// Default `read` and `write`.
    pub scopes: Option<Vec<Scope>>,
    /// Whose key it is; another member's needs the `admin` scope.
    pub member: Option<MemberId>,
    /// Default `person` for a person's key with `review` or `admin`, otherwise `agent`.
    pub holder: Option<Holder>,
    /// Limit it to these projects.
    pub projects: Option<Vec<ProjectRef>>,
    pub expires_at: Option<DateTime<Utc>>,
}

impl CreateKey {
    /// Works out what the new key may do. `projects` must have been resolved as the issuer sees
    /// them, so that none is beyond the issuer's own.
    pub fn grant(
        self,
        issuer: &Actor,
        owner: &Member,
        projects: Option<Vec<ProjectId>>,
        now: DateTime<Utc>,
    ) -> Result<Grant> {
        // A service with `admin` provisions others, though no person holds its key.
        let is_admin_service = issuer.kind == MemberKind::Service && issuer.can(Scope::Admin);
        if !is_admin_service {
            issuer.require_person("make keys")?;
        }
        if owner.id != issuer.member {
            issuer.require(Scope::Admin)?;
            if owner.signs_in {
                return Err(Error::forbidden(format!(
                    "{} can sign in, and so makes their own keys.",
                    owner.name
                )));
            }
        }
        let projects = projects.or_else(|| issuer.projects.clone());
        let is_limited_to_projects = projects.is_some();
        let scopes = self.granted_scopes(issuer, owner, is_limited_to_projects)?;
        let holder = self.granted_holder(issuer, owner, &scopes)?;
        let expires_at = self.granted_expiry(issuer, now)?;
        Ok(Grant {
            name: self.name,
            member: owner.id.clone(),
            holder,
            scopes,
            projects,
            expires_at,
        })
    }

    fn granted_scopes(
        &self,
        issuer: &Actor,
        owner: &Member,
        is_limited_to_projects: bool,
    ) -> Result<Vec<Scope>> {
        let why_unusable =
            |scope: Scope, role| scope.why_unusable(role, owner.kind, is_limited_to_projects);
        let mut scopes = match &self.scopes {
            Some(asked) => asked.clone(),
            None => {
                let is_usable = |&scope: &Scope| why_unusable(scope, owner.role).is_none();
                Scope::FOR_AGENTS.iter().copied().filter(is_usable).collect()
            }
        };
        scopes.sort();
        scopes.dedup();
        scopes.iter().try_for_each(|&scope| issuer.require(scope))?;
        if scopes.contains(&Scope::Report) && !issuer.can(Scope::Admin) {
            return Err(Error::forbidden("Only an admin grants the `report` scope."));
        }
        // A member's role can rise, so only what no role would allow is refused.
        for &scope in &scopes {
            if let Some(reason) = why_unusable(scope, Role::Admin) {
                return Err(Error::invalid(format!(
                    "This key could never use the `{scope}` scope: {reason}."
                )));
            }
        }
        Ok(scopes)
    }

    fn granted_holder(&self, issuer: &Actor, owner: &Member, scopes: &[Scope]) -> Result<Holder> {
        let for_deciding = scopes.contains(&Scope::Review) || scopes.contains(&Scope::Admin);
        let holder = match (owner.kind, self.holder) {
            (MemberKind::Service, Some(Holder::Person)) => {
                return Err(Error::invalid("A service's key cannot have `holder: person`."));
            }
            (_, Some(holder)) => holder,
            (MemberKind::Person, None) if for_deciding => Holder::Person,
            (_, None) => Holder::Agent,
        };
        if holder == Holder::Person {
            issuer.require_person("make a key that acts in person")?;
        }
        Ok(holder)
    }

    fn granted_expiry(&self, issuer: &Actor, now: DateTime<Utc>) -> Result<Option<DateTime<Utc>>> {
        let Some(asked) = self.expires_at else { return Ok(issuer.expires_at) };
        if asked <= now {
            return Err(Error::invalid("`expires_at` has already passed."));
        }
        if let Some(latest) = issuer.expires_at
            && asked > latest
        {
            return Err(Error::forbidden(format!(
                "A key cannot outlive the credential that makes it, which expires at {latest}."
            )));
        }
        Ok(Some(asked))
    }
}

impl Operation for CreateKey {
    type Output = Key;
    const SPEC: Spec = Spec {
        name: "create_key",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/keys",
    };
    const STATUSES: &'static [u16] = &[201];

    fn hide_credential(reply: &mut serde_json::Value) {
        reply["key"] = serde_json::Value::Null;
    }

    fn check(&mut self) -> Result<()> {
        limits::filled("name", &self.name, limits::NAME_CHARS)?;
        if self.scopes.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::invalid("`scopes` is empty; leave it out for `read` and `write`."));
        }
        if self.projects.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::invalid("`projects` is empty; leave it out for every project."));
        }
        limits::items("projects", self.projects.as_deref().unwrap_or_default(), limits::LIST_ITEMS)
    }
}

/// List your keys and connected apps, or with the `admin` scope everyone's.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ListKeys {
    pub cursor: Option<String>,
    pub limit: Option<u32>,
}

impl Operation for ListKeys {
    type Output = Page<Key>;
    const SPEC: Spec = Spec {
        name: "list_keys",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/keys",
    };
}

/// Revoke one of your keys or connected apps, or with the `admin` scope anyone's. An agent's key revokes only itself.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RevokeKey {
    pub id: KeyId,
}

impl Operation for RevokeKey {
    type Output = Key;
    const SPEC: Spec = Spec {
        name: "revoke_key",
        scope: Scope::Read,
        effect: Effect::Destroys,
        method: Method::Delete,
        path: "/v1/keys/{id}",
    };
}

/// Get a short-lived token for an agent, with no more than this credential's `read` and `write`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NarrowToken {}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AgentToken {
    pub token: Secret,
    pub expires_in: i64,
}

impl Operation for NarrowToken {
    type Output = AgentToken;
    const SPEC: Spec = Spec {
        name: "agent_token",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Post,
        path: "/v1/agent-token",
    };
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;
    use crate::{
        Code,
        testing::{actor, assert_refused, member, now},
    };

    fn with_scopes(scopes: &[Scope]) -> CreateKey {
        CreateKey { scopes: Some(scopes.to_vec()), ..CreateKey::default() }
    }

    fn own_key(request: CreateKey, issuer: &Actor) -> Result<Grant> {
        request.grant(issuer, &member(issuer), None, now())
    }

    fn service() -> Actor {
        Actor { kind: MemberKind::Service, holder: Holder::Agent, ..actor() }
    }

    #[test]
    fn a_key_is_for_an_agent_unless_it_can_review_or_administer() {
        let plain = own_key(CreateKey::default(), &actor()).unwrap();
        assert_eq!((plain.holder, &plain.scopes[..]), (Holder::Agent, Scope::FOR_AGENTS));
        for scope in [Scope::Review, Scope::Admin] {
            assert_eq!(own_key(with_scopes(&[scope]), &actor()).unwrap().holder, Holder::Person);
        }
    }

    #[test]
    fn a_key_has_no_scope_that_its_issuer_lacks() {
        let issuer = Actor { role: Role::Member, ..actor() };
        assert_refused(
            own_key(with_scopes(&[Scope::Review]), &issuer),
            Code::InsufficientScope,
            "`review`",
        );
    }

    #[test]
    fn a_key_inherits_its_issuers_projects_and_expiry() {
        let projects = Some(vec![ProjectId::random()]);
        let issuer = Actor { projects, expires_at: Some(now() + TimeDelta::days(2)), ..actor() };
        let grant = own_key(CreateKey::default(), &issuer).unwrap();
        assert_eq!((grant.projects, grant.expires_at), (issuer.projects, issuer.expires_at));
    }

    #[test]
    fn a_key_expires_in_the_future_and_no_later_than_its_issuer() {
        let in_days = |days| Some(now() + TimeDelta::days(days));
        let issuer = Actor { expires_at: in_days(2), ..actor() };
        let lasting = |days| {
            own_key(CreateKey { expires_at: in_days(days), ..CreateKey::default() }, &issuer)
        };
        assert_refused(lasting(0), Code::InvalidInput, "already passed");
        assert_eq!(lasting(1).unwrap().expires_at, in_days(1));
        assert_eq!(lasting(2).unwrap().expires_at, in_days(2));
        assert_refused(lasting(3), Code::Forbidden, "cannot outlive");
    }

    #[test]
    fn an_agent_makes_keys_only_for_a_service_with_admin_and_never_for_use_in_person() {
        let agent = Actor { holder: Holder::Agent, ..actor() };
        for issuer in [agent, Actor { role: Role::Member, ..service() }] {
            assert_refused(own_key(CreateKey::default(), &issuer), Code::Forbidden, "make keys");
        }
        let person = member(&actor());
        assert!(CreateKey::default().grant(&service(), &person, None, now()).is_ok());
        let in_person = with_scopes(&[Scope::Admin]).grant(&service(), &person, None, now());
        assert_refused(in_person, Code::Forbidden, "acts in person");
    }

    #[test]
    fn only_an_admin_makes_another_members_key_and_only_if_they_cannot_sign_in() {
        let grant = |issuer, owner| CreateKey::default().grant(&issuer, &owner, None, now());
        let owner = member(&actor());
        assert_eq!(grant(actor(), owner.clone()).unwrap().member, owner.id);
        let reviewer = Actor { role: Role::Reviewer, ..actor() };
        assert_refused(grant(reviewer, owner.clone()), Code::InsufficientScope, "`admin`");
        assert_refused(
            grant(actor(), Member { signs_in: true, ..owner }),
            Code::Forbidden,
            "can sign in",
        );
    }

    #[test]
    fn a_services_key_never_acts_in_person() {
        let grant = |request: CreateKey| request.grant(&actor(), &member(&service()), None, now());
        assert_eq!(grant(with_scopes(&[Scope::Admin])).unwrap().holder, Holder::Agent);
        let in_person = CreateKey { holder: Some(Holder::Person), ..CreateKey::default() };
        assert_refused(grant(in_person), Code::InvalidInput, "A service's key");
    }
}
