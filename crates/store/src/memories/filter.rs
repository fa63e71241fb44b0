//! Builds the conditions that lists and searches share.

use teamlore_core::{
    code::files,
    memories::{Filter, Liveness, ProjectScope, Retired},
    policy::Policy,
};

use crate::db::{query::Sql, transaction::TableNames};

/// True if the memory `m` holds only on its branch. Once its anchors are removed, it holds on every
/// branch.
pub(crate) const IS_BRANCH_ONLY: &str = "m.branch_only AND m.anchors <> '[]'";

const LAST_SEEN: &str =
    "(SELECT last_seen_at FROM memory_usage WHERE org_id = $1 AND memory_id = m.id)";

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
        "(SELECT clock() - coalesce((policy->>'{name}')::integer, {default}) * interval '24 hours'
            FROM policies WHERE org_id = $1)"
    )
}

/// Returns a SQL condition: the memory `m` is a draft attempt, over a week old, that was never recalled.
fn is_noise(last_seen: &str) -> String {
    format!(
        "m.kind = 'attempt' AND m.status = 'draft' AND m.created_at < (SELECT clock() - interval '7 days')
            AND {last_seen} IS NULL"
    )
}

/// Joins the memory `m` to its usage, as `u`.
pub(crate) const WITH_USAGE: &str =
    "LEFT JOIN memory_usage u ON u.org_id = $1 AND u.memory_id = m.id";

/// The tier of the memory `m`, which must be joined [`WITH_USAGE`].
pub(crate) fn tier() -> String {
    tier_by("u.last_seen_at")
}

fn tier_by(last_seen: &str) -> String {
    let [hot, warm] = [PolicyDays::Hot, PolicyDays::Warm].map(policy_days_ago);
    let last_use = format!("greatest(m.created_at, {last_seen})");
    format!(
        "CASE WHEN {} THEN 'noise'
            WHEN {last_use} > {hot} THEN 'hot'
            WHEN {last_use} > {warm} THEN 'warm'
            ELSE 'cold' END",
        is_noise(last_seen)
    )
}

/// An `Author` as JSON, from three columns; null if the first is.
pub(crate) fn author([member, credential, client]: [&str; 3]) -> String {
    format!(
        "(SELECT
            jsonb_build_object('member', id, 'name', name, 'credential', {credential}, 'client', {client})
            FROM members WHERE org_id = $1 AND id = {member})"
    )
}

/// Whether a search must read `memories`. For most, what a passage copies from its memory is enough.
pub(crate) fn needs_memories(filter: &Filter) -> bool {
    // The conditions are built, and never run, only to see whether there are any.
    let mut trial = Sql::new(teamlore_core::id::OrgId(0), "");
    !trial.matching_own_columns(filter).sql().as_str().is_empty()
}

impl Sql {
    pub fn in_scope(&mut self, table: &str, project_scope: &ProjectScope) -> &mut Self {
        self.needs_fresh_plan = true;
        let column = format!("{table}.project_id");
        match project_scope {
            ProjectScope::Everywhere => return self,
            ProjectScope::Active => self.push(format_args!(
                " AND ({column} IS NULL
                    OR {column} IN (SELECT id FROM projects WHERE org_id = $1 AND status = 'active'))"
            )),
            ProjectScope::OrgWide => self.push(format_args!(" AND {column} IS NULL")),
            ProjectScope::Project(id) => self.push(format_args!(" AND {column} = ")).push_bind(id),
            ProjectScope::ProjectAndOrgWide(id) => {
                self.push(format_args!(" AND ({column} IS NULL OR {column} = ")).push_bind(id).push(")")
            }
        };
        self
    }

    /// Adds the conditions on the columns that passages copy from their memory.
    fn matching_copied_columns(&mut self, table: &str, filter: &Filter) -> &mut Self {
        self.in_scope(table, &filter.project_scope);
        self.and(&format!("{table}.status = "), filter.status);
        self.and(&format!("{table}.kind = ANY "), filter.kinds.as_ref());
        self.and(&format!("{table}.visibility = "), filter.visibility);
        self.and(&format!("{table}.author_id = "), filter.author.as_ref());
        if let Some(member) = &filter.seen_by {
            self.push(format_args!(" AND ({table}.visibility = 'team' OR {table}.author_id = "));
            self.push_bind(member).push(")");
        }
        // As a subquery, the time is read once instead of once a row.
        let retirement = format!("{table}.retired, {table}.expires_at, (SELECT clock())");
        match filter.liveness {
            Liveness::Any => self,
            // Asking for rejected memories by status finds them.
            Liveness::Live if filter.status.is_some() => self.push(format_args!(
                " AND {table}.retired IS NULL AND NOT is_retired({retirement})"
            )),
            Liveness::Live => self.push(format_args!(" AND is_live({table}.status, {retirement})")),
            Liveness::Retired(Retired::Expired) => {
                self.push(format_args!(" AND {table}.retired IS NULL AND is_retired({retirement})"))
            }
            Liveness::Retired(why) => self.and(&format!("{table}.retired = "), Some(why)),
        }
    }

    /// Adds the conditions that only a memory's own row, as `m`, can answer.
    fn matching_own_columns(&mut self, filter: &Filter) -> &mut Self {
        // Every field is named, so a new one does not compile until it has its condition.
        let Filter {
            tags,
            session,
            source_ref,
            min_importance,
            attributes,
            pinned,
            only,
            tier: wanted_tier,
            since,
            until,
            without_stale,
            without_other_branches,
            branch,
            entity,
            files,
            // In `matching_copied_columns`.
            project_scope: _,
            status: _,
            kinds: _,
            visibility: _,
            author: _,
            seen_by: _,
            liveness: _,
            // In `leaving_out`.
            without_noise: _,
            without_ids: _,
            except: _,
        } = filter;
        self.and("m.tags @> ", Some(tags).filter(|tags| !tags.is_empty()))
            .and("m.session = ", session.as_ref())
            .and("m.source_ref = ", source_ref.as_ref())
            .and("m.importance >= ", *min_importance)
            .and("m.pinned = ", *pinned)
            .and("m.id = ANY ", only.as_ref())
            .and(&format!("{} = ", tier_by(LAST_SEEN)), *wanted_tier)
            .and("m.created_at >= ", *since)
            .and("m.created_at <= ", *until);
        for (name, value) in attributes {
            self.push(" AND (m.attributes -> ")
                .push_bind(name)
                .push(")::jsonb = ")
                .push_bind(sqlx::types::Json(value));
        }
        if *without_stale {
            self.push(" AND m.id NOT IN (SELECT memory_id FROM broken_anchors WHERE org_id = $1)");
            self.push(
                " AND m.id NOT IN (SELECT memory_id FROM outdated_imports WHERE org_id = $1)",
            );
        }
        if *without_other_branches {
            self.push(format_args!(" AND (NOT ({IS_BRANCH_ONLY}) OR m.branch = "))
                .push_bind(branch)
                .push(")");
        }
        if let Some(entity) = entity {
            self.push(" AND m.id IN (SELECT memory_id FROM entity_links l").in_org("l");
            self.and("entity_id = ", Some(entity)).push(")");
        }
        if !files.is_empty() {
            self.push(" AND m.id IN (SELECT memory_id FROM origins o").in_org("o");
            self.and("ARRAY[file, path] && ", Some(files));
            let has_merged_group = files
                .iter()
                .any(|group| [files::MERGED_GROUP, files::FOLDER].contains(&group.as_str()));
            if has_merged_group {
                self.push(" UNION SELECT memory_id FROM merged_items n").in_org("n");
            }
            self.push(")");
        }
        self
    }

    /// Adds the conditions that leave single memories out. `id` is the column that holds a memory's id.
    fn leaving_out(&mut self, id: &str, filter: &Filter) -> &mut Self {
        if filter.without_noise {
            self.push(format_args!(" AND {id} NOT IN (SELECT m.id FROM memories m"));
            self.in_org("m").push(format_args!(" AND {})", is_noise(LAST_SEEN)));
        }
        self.and(&format!("{id} <> ALL "), Some(&filter.without_ids).filter(|ids| !ids.is_empty()));
        self.and(&format!("{id} <> "), filter.except.as_ref())
    }

    /// Adds `WHERE …` for the memories, as `m`, that pass the filter.
    pub fn where_memories(&mut self, filter: &Filter) -> &mut Self {
        self.in_org("m").matching_copied_columns("m", filter);
        self.matching_own_columns(filter).leaving_out("m.id", filter)
    }

    /// Adds `FROM passages p WHERE …` for the passages of memories that pass the filter.
    pub fn passages_in_scope(&mut self, tables: TableNames, filter: &Filter) -> &mut Self {
        self.push(format_args!(" FROM {} p", tables.passages));
        self.in_org("p").matching_copied_columns("p", filter).push(" AND p.current");
        if needs_memories(filter) {
            self.push(format_args!(" AND p.memory_id IN (SELECT m.id FROM {} m", tables.memories));
            self.in_org("m").matching_own_columns(filter).push(")");
        }
        self.leaving_out("p.memory_id", filter)
    }

    /// The same for the few passages whose `column` is among `keys`. Each is checked by itself.
    pub fn passages_by_key<'a>(
        &mut self,
        tables: TableNames,
        filter: &Filter,
        column: &str,
        keys: impl sqlx::Encode<'a, sqlx::Postgres> + sqlx::Type<sqlx::Postgres>,
    ) -> &mut Self {
        // OFFSET 0 keeps the planner from finding them by any other condition.
        self.push(format_args!(" FROM (SELECT * FROM {} p", tables.passages));
        self.in_org("p")
            .and(&format!("{column} = ANY "), Some(keys))
            .push(" OFFSET 0) p WHERE p.current");
        self.matching_copied_columns("p", filter);
        if needs_memories(filter) {
            self.push(format_args!(" AND EXISTS (SELECT FROM {} m", tables.memories));
            self.in_org("m").matching_own_columns(filter).push(" AND m.id = p.memory_id OFFSET 0)");
        }
        // `in_scope` has asked for a fresh plan, but these rows are found by key.
        self.needs_fresh_plan = false;
        self.leaving_out("p.memory_id", filter)
    }
}
