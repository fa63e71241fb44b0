//! Builds the statements that depend on a filter or share a select list. Fixed ones use `sqlx::query!`.
//!
//! Two idioms recur in them. `WHERE true` lets any number of `AND`s follow. `OFFSET 0` makes PostgreSQL
//! plan a subquery by itself, instead of merging it into the query around it.

use std::ops::{Deref, DerefMut};

use sqlx::{
    Arguments, Decode, Encode, Postgres, QueryBuilder, Row, Type,
    postgres::{PgArguments, PgRow},
};
use teamlore_core::{
    Result,
    id::OrgId,
    page::{Page, PageRequest},
};

use crate::{
    OrgTx,
    db::{org_filter::filters_every_table, rows::FromColumns},
};

/// The direction in which a list is sorted and paged.
#[derive(Clone, Copy)]
pub enum Order {
    Ascending,
    Descending,
}

/// A statement under construction, in which `$1` is the org. Its text comes only from this crate;
/// values are always bound.
pub(crate) struct Sql {
    builder: QueryBuilder<Postgres>,
    /// Set for a list or a filter. Any other statement finds its rows by key, and has one good plan.
    pub needs_fresh_plan: bool,
}

impl Deref for Sql {
    type Target = QueryBuilder<Postgres>;

    fn deref(&self) -> &Self::Target {
        &self.builder
    }
}

impl DerefMut for Sql {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.builder
    }
}

impl Sql {
    pub fn new(org: OrgId, start: impl Into<String>) -> Self {
        let mut arguments = PgArguments::default();
        arguments.add(org).expect("an integer always encodes");
        Self { builder: QueryBuilder::with_arguments(start, arguments), needs_fresh_plan: false }
    }

    pub fn push(&mut self, text: impl std::fmt::Display) -> &mut Self {
        self.builder.push(text);
        self
    }

    pub fn push_bind<'a>(
        &mut self,
        value: impl Encode<'a, Postgres> + Type<Postgres>,
    ) -> &mut Self {
        self.builder.push_bind(value);
        self
    }

    /// Opens the `WHERE`. Row-level security checks the org too, but the planner needs its value.
    pub fn in_org(&mut self, table: &str) -> &mut Self {
        self.push(format_args!(" WHERE {table}.org_id = $1"))
    }

    /// Adds `AND {comparison}({value})`, if there is a value.
    pub fn and<'a, T>(&mut self, comparison: &str, value: Option<T>) -> &mut Self
    where
        T: Encode<'a, Postgres> + Type<Postgres>,
    {
        match value {
            Some(value) => self.push(format_args!(" AND {comparison}(")).push_bind(value).push(")"),
            None => self,
        }
    }

    /// Ends the statement with the cursor's condition, the order and the limit.
    pub fn paged(&mut self, column: &str, order: Order, page: PageRequest) -> &mut Self {
        self.needs_fresh_plan = true;
        let (beyond, direction) = match order {
            Order::Ascending => (">", "ASC"),
            Order::Descending => ("<", "DESC"),
        };
        self.and(&format!("{column} {beyond} "), page.after);
        self.push(format_args!(" ORDER BY {column} {direction} LIMIT "))
            .push_bind(page.rows_to_fetch())
    }

    async fn prepare(&self, tx: &mut OrgTx) -> Result<()> {
        debug_assert!(
            filters_every_table(self.sql().as_str()),
            "a table lacks `org_id = $1`: {}",
            self.sql().as_str()
        );
        tx.reuse_plans(!self.needs_fresh_plan).await
    }

    pub async fn execute(&mut self, tx: &mut OrgTx) -> Result<()> {
        self.prepare(tx).await?;
        self.build().execute(tx.db()).await?;
        Ok(())
    }

    pub async fn fetch_all<T: FromColumns>(&mut self, tx: &mut OrgTx) -> Result<Vec<T>> {
        self.prepare(tx).await?;
        let rows = self.build().fetch_all(tx.db()).await?;
        Ok(rows.iter().map(T::from_columns).collect::<sqlx::Result<_>>()?)
    }

    pub async fn fetch_optional<T: FromColumns>(&mut self, tx: &mut OrgTx) -> Result<Option<T>> {
        self.prepare(tx).await?;
        let row = self.build().fetch_optional(tx.db()).await?;
        Ok(row.as_ref().map(T::from_columns).transpose()?)
    }

    pub async fn fetch_one<T: FromColumns>(&mut self, tx: &mut OrgTx) -> Result<T> {
        self.prepare(tx).await?;
        Ok(T::from_columns(&self.build().fetch_one(tx.db()).await?)?)
    }

    /// Returns the first column of every row.
    pub async fn fetch_column<T>(&mut self, tx: &mut OrgTx) -> Result<Vec<T>>
    where
        T: for<'r> Decode<'r, Postgres> + Type<Postgres> + Send + Unpin,
    {
        self.prepare(tx).await?;
        Ok(self.build_query_scalar().fetch_all(tx.db()).await?)
    }

    /// Returns the one value of a statement such as `SELECT count(*)`.
    pub async fn fetch_value<T>(&mut self, tx: &mut OrgTx) -> Result<T>
    where
        T: for<'r> Decode<'r, Postgres> + Type<Postgres> + Send + Unpin,
    {
        self.prepare(tx).await?;
        Ok(self.build_query_scalar().fetch_one(tx.db()).await?)
    }

    /// The statement must be [`Sql::paged`], and select its cursor as `position`.
    pub async fn fetch_page<T: FromColumns>(
        &mut self,
        tx: &mut OrgTx,
        page: PageRequest,
    ) -> Result<Page<T>> {
        let read = |row: &PgRow| Ok((row.try_get("position")?, T::from_columns(row)?));
        self.prepare(tx).await?;
        let rows = self.build().fetch_all(tx.db()).await?;
        let rows: Vec<(i64, T)> = rows.iter().map(read).collect::<sqlx::Result<_>>()?;
        Ok(page.page(rows, |(position, _)| *position).map(|(_, item)| item))
    }
}
