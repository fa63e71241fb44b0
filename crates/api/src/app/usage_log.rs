//! What of a recall or a briefing goes into the usage log. It is written off the request's path.

use teamlore_core::{
    activity::hooks::SentAt,
    id::MemoryId,
    memories::ProjectScope,
    text::{invisible::visible, private::without_private, secrets, shorten},
};
use teamlore_store::UsageEntry;

use super::context::Context;

const LOGGED_QUERY_CHARS: usize = 500;

/// A recall or a briefing, for the usage log.
pub(crate) struct Use<'a> {
    pub query: &'a str,
    pub session: &'a Option<String>,
    pub memory_ids: Vec<MemoryId>,
    /// What matched well, whether or not it is in the reply. If one is private, the query is not kept.
    pub matched_ids: Vec<MemoryId>,
    pub is_unanswered: bool,
    /// Whether it adds to the memories' recall counts.
    pub counts_as_use: bool,
    pub sent: Option<SentByHook>,
}

/// When a hook sent it unasked, and in how many tokens.
#[derive(Clone, Copy)]
pub(crate) struct SentByHook {
    pub moment: SentAt,
    pub tokens: u16,
}

impl Context {
    pub fn log_use(&self, project_scope: &ProjectScope, used: Use) {
        if self.is_looking_only {
            return;
        }
        let project_id = match project_scope {
            ProjectScope::Project(id) | ProjectScope::ProjectAndOrgWide(id) => Some(id.clone()),
            _ => None,
        };
        let query = secrets::mask(without_private(&visible(used.query)).trim());
        let recall = UsageEntry {
            member_id: self.actor.member.clone(),
            credential_id: self.actor.credential.clone(),
            client: self.client.clone(),
            project_id,
            session: used.session.clone(),
            query: shorten(&query, LOGGED_QUERY_CHARS),
            matched_ids: used.matched_ids,
            memory_ids: used.memory_ids,
            found: !used.is_unanswered,
            counts_as_use: used.counts_as_use,
            moment: used.sent.map(|sent| sent.moment),
            tokens: used.sent.map(|sent| sent.tokens),
            created_at: self.now(),
        };
        self.app.usage.push(self.actor.org, recall);
    }
}
