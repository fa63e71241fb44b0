//! Builds the conditions that lists and searches share.

use std::ops::{Deref, DerefMut};

use sqlx::{Encode, Postgres, QueryBuilder, Type};
use teamlore_core::{
    id::OrgId,
    memories::{Filter, Liveness, ProjectScope, Retired},
    page::PageRequest,
    policy::Policy,
};

/// The org that a read is in, and where its memories are: as they are now, or as they were.
#[derive(Clone, Copy)]
pub(crate) struct TableNames {
    pub org: OrgId,
    pub memories: &'static str,
    pub passages: &'static str,
}

const LAST_SEEN: &str =
    "(SELECT last_seen_at FROM memory_usage WHERE org_id = m.org_id AND memory_id = m.id)";

/// A setting of the org's policy that counts days.
#[derive(Clone, Copy)]
pub(crate) enum PolicyDays {
    Hot,
    Warm,
    Recheck,
    ClearDrafts,
    Usage,
}

/// The moment that many days ago. A policy that was stored before the setting existed has its default.
pub(crate) fn policy_days_ago(setting: PolicyDays) -> String {
    let defaults = Policy::default();
    let (name, default) = match setting {
        PolicyDays::Hot => ("hot_days", defaults.hot_days),
        PolicyDays::Warm => ("warm_days", defaults.warm_days),
        PolicyDays::Recheck => ("recheck_days", defaults.recheck_days),
        PolicyDays::ClearDrafts => ("clear_drafts_days", defaults.clear_drafts_days),
        PolicyDays::Usage => ("usage_days", defaults.usage_days),
    };
    format!(
        "(SELECT clock() - coalesce((policy->>'{name}')::integer, {default}) * interval '24 hours' FROM policies)"
    )
}

fn is_noise() -> String {
    format!(
        "m.kind = 'attempt' AND m.status = 'draft' AND m.created_at < (SELECT clock() - interval '7 days')
        AND {LAST_SEEN} IS NULL"
    )
}

/// The tier of the memory `m`.
pub(crate) fn tier() -> String {
    let [hot, warm] = [PolicyDays::Hot, PolicyDays::Warm].map(policy_days_ago);
    let last_use = format!("greatest(m.created_at, {LAST_SEEN})");
    format!(
        "CASE WHEN {} THEN 'noise' WHEN {last_use} > {hot} THEN 'hot' WHEN {last_use} > {warm} THEN 'warm'
        ELSE 'cold' END",
        is_noise()
    )
}

/// An `Author` as JSON, from three columns; null if the first is.
pub(crate) fn author([member, credential, client]: [&str; 3]) -> String {
    format!(
        "(SELECT jsonb_build_object('member', id, 'name', name, 'credential', {credential}, 'client', {client})
        FROM members WHERE id = {member})"
    )
}

/// SQL under construction. Text comes only from this crate; values are always bound.
pub(crate) struct Sql(QueryBuilder<Postgres>);

impl Deref for Sql {
    type Target = QueryBuilder<Postgres>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Sql {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl Sql {
    pub fn new(start: impl Into<String>) -> Self {
        Self(QueryBuilder::new(start))
    }

    /// Opens the `WHERE`. Row-level security checks the org too, but the planner needs its value.
    pub fn in_org(&mut self, table: &str, org: OrgId) -> &mut Self {
        self.push(format_args!(" WHERE {table}.org_id = ")).push_bind(org);
        self
    }

    /// Adds `AND {comparison}({value})`, if there is a value.
    pub fn and<'a, T>(&mut self, comparison: &str, value: Option<T>) -> &mut Self
    where
        T: Encode<'a, Postgres> + Type<Postgres>,
    {
        if let Some(value) = value {
            self.push(format_args!(" AND {comparison}(")).push_bind(value).push(")");
        }
        self
    }

    pub fn paged(
        &mut self,
        column: &str,
        descending: bool,
        page_request: PageRequest,
    ) -> &mut Self {
        let (beyond, order) = if descending { ("<", "DESC") } else { (">", "ASC") };
        self.and(&format!("{column} {beyond} "), page_request.after);
        self.push(format_args!(" ORDER BY {column} {order} LIMIT "))
            .push_bind(page_request.rows_to_fetch());
        self
    }

    pub fn in_scope(&mut self, table: &str, project_scope: &ProjectScope) -> &mut Self {
        let column = format!("{table}.project_id");
        match project_scope {
            ProjectScope::Everywhere => return self,
            ProjectScope::Active => self.push(format_args!(
                " AND ({column} IS NULL OR {column} IN (SELECT id FROM projects WHERE status = 'active'))"
            )),
            ProjectScope::OrgWide => self.push(format_args!(" AND {column} IS NULL")),
            ProjectScope::Project(id) => self.push(format_args!(" AND {column} = ")).push_bind(id),
            ProjectScope::ProjectAndOrgWide(id) => {
                self.push(format_args!(" AND ({column} IS NULL OR {column} = ")).push_bind(id).push(")")
            }
        };
        self
    }

    /// The conditions on columns that passages copy from their memory.
    pub fn matching_copied(&mut self, table: &str, filter: &Filter) -> &mut Self {
        self.in_scope(table, &filter.project_scope);
        self.and(&format!("{table}.status = "), filter.status);
        self.and(&format!("{table}.visibility = "), filter.visibility);
        self.and(&format!("{table}.author_id = "), filter.author.as_ref());
        if let Some(member) = &filter.seen_by {
            self.push(format_args!(" AND ({table}.visibility = 'team' OR {table}.author_id = "));
            self.push_bind(member).push(")");
        }
        match filter.liveness {
            Liveness::Any => {}
            Liveness::Live => {
                self.push(format_args!(
                    " AND {table}.retired IS NULL
                      AND ({table}.expires_at IS NULL OR {table}.expires_at > (SELECT clock()))"
                ));
                if filter.status.is_none() {
                    self.push(format_args!(" AND {table}.status <> 'rejected'"));
                }
            }
            Liveness::Retired(Retired::Expired) => {
                self.push(format_args!(
                    " AND {table}.retired IS NULL AND {table}.expires_at <= clock()"
                ));
            }
            Liveness::Retired(why) => {
                self.and(&format!("{table}.retired = "), Some(why));
            }
        }
        self
    }

    /// The conditions that only a memory's own row, as `m`, can answer.
    fn matching_details(&mut self, filter: &Filter) -> &mut Self {
        self.and("m.kind = ANY ", filter.kinds.as_ref())
            .and("m.tags @> ", Some(&filter.tags).filter(|tags| !tags.is_empty()))
            .and("m.session = ", filter.session.as_ref())
            .and("m.source_ref = ", filter.source_ref.as_ref())
            .and("m.importance >= ", filter.min_importance)
            .and("m.pinned = ", filter.pinned)
            .and("m.id = ANY ", filter.only.as_ref())
            .and(&format!("{} = ", tier()), filter.tier)
            .and("m.created_at >= ", filter.since)
            .and("m.created_at <= ", filter.until);
        if filter.without_stale {
            self.push(" AND m.id NOT IN (SELECT memory_id FROM broken_anchors)");
        }
        if let Some(entity) = &filter.entity {
            self.push(" AND m.id IN (SELECT memory_id FROM entity_links WHERE entity_id = ");
            self.push_bind(entity).push(")");
        }
        self.and("m.id <> ALL ", Some(&filter.without_ids).filter(|ids| !ids.is_empty()));
        if !filter.files.is_empty() {
            self.push(" AND m.id IN (SELECT memory_id FROM origins WHERE ARRAY[file, path] && ");
            self.push_bind(&filter.files).push(")");
        }
        self
    }

    /// `WHERE …` for the memories, as `m`, that pass the filter.
    pub fn where_memories(&mut self, org: OrgId, filter: &Filter) -> &mut Self {
        self.in_org("m", org)
            .matching_copied("m", filter)
            .matching_details(filter)
            .leaving_out("m.id", org, filter)
    }

    fn leaving_out(&mut self, id: &str, org: OrgId, filter: &Filter) -> &mut Self {
        if filter.without_noise {
            self.push(format_args!(" AND {id} NOT IN (SELECT m.id FROM memories m"));
            self.in_org("m", org).push(format_args!(" AND {})", is_noise()));
        }
        self.and(&format!("{id} <> "), filter.except.as_ref())
    }

    /// `FROM passages p WHERE …` for the passages of memories that pass the filter.
    pub fn passages_in_scope(&mut self, tables: TableNames, filter: &Filter) -> &mut Self {
        self.push(format_args!(" FROM {} p", tables.passages));
        self.in_org("p", tables.org).matching_copied("p", filter).push(" AND p.current");
        let has_details = !Self::new("").matching_details(filter).sql().as_str().is_empty();
        if has_details {
            self.push(format_args!(" AND p.memory_id IN (SELECT m.id FROM {} m", tables.memories));
            self.in_org("m", tables.org).matching_details(filter).push(")");
        }
        self.leaving_out("p.memory_id", tables.org, filter)
    }
}
