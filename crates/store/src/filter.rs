//! Builds the conditions that lists and searches share.

use std::ops::{Deref, DerefMut};

use sqlx::{Encode, Postgres, QueryBuilder, Type};
use teamlore_core::{
    id::OrgId,
    memories::{Filter, Life, Place, Retired},
    page::Window,
};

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

    pub fn paged(&mut self, column: &str, descending: bool, window: Window) -> &mut Self {
        let (beyond, order) = if descending { ("<", "DESC") } else { (">", "ASC") };
        self.and(&format!("{column} {beyond} "), window.after);
        self.push(format_args!(" ORDER BY {column} {order} LIMIT "))
            .push_bind(window.rows_to_fetch());
        self
    }

    pub fn in_place(&mut self, table: &str, place: &Place) -> &mut Self {
        let column = format!("{table}.project_id");
        match place {
            Place::Everywhere => return self,
            Place::Active => self.push(format_args!(
                " AND ({column} IS NULL OR {column} IN (SELECT id FROM projects WHERE status = 'active'))"
            )),
            Place::OrgWide => self.push(format_args!(" AND {column} IS NULL")),
            Place::Project(id) => self.push(format_args!(" AND {column} = ")).push_bind(id),
            Place::ProjectAndOrgWide(id) => {
                self.push(format_args!(" AND ({column} IS NULL OR {column} = ")).push_bind(id).push(")")
            }
        };
        self
    }

    /// The conditions on columns that passages copy from their memory.
    pub fn matching_copied(&mut self, table: &str, filter: &Filter) -> &mut Self {
        self.in_place(table, &filter.place);
        self.and(&format!("{table}.status = "), filter.status);
        self.and(&format!("{table}.visibility = "), filter.visibility);
        self.and(&format!("{table}.author_id = "), filter.author.as_ref());
        match filter.life {
            Life::Any => {}
            Life::Live => {
                self.push(format_args!(
                    " AND {table}.retired IS NULL
                      AND ({table}.expires_at IS NULL OR {table}.expires_at > (SELECT clock()))"
                ));
                if filter.status.is_none() {
                    self.push(format_args!(" AND {table}.status <> 'rejected'"));
                }
            }
            Life::Retired(Retired::Expired) => {
                self.push(format_args!(
                    " AND {table}.retired IS NULL AND {table}.expires_at <= clock()"
                ));
            }
            Life::Retired(why) => {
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
            .and("m.created_at >= ", filter.since)
            .and("m.created_at <= ", filter.until)
    }

    /// `WHERE …` for the memories, as `m`, that pass the filter.
    pub fn where_memories(&mut self, org: OrgId, filter: &Filter) -> &mut Self {
        self.in_org("m", org).matching_copied("m", filter).matching_details(filter)
    }

    /// `FROM passages p WHERE …` for the passages of memories that pass the filter.
    pub fn passages_in_scope(&mut self, org: OrgId, filter: &Filter) -> &mut Self {
        self.push(" FROM passages p");
        self.in_org("p", org).matching_copied("p", filter).push(" AND p.current");
        let has_details = !Self::new("").matching_details(filter).sql().as_str().is_empty();
        if has_details {
            self.push(" AND p.memory_id IN (SELECT m.id FROM memories m");
            self.in_org("m", org).matching_details(filter).push(")");
        }
        self
    }
}
