//! Builds the statements that depend on a filter or share a select list. Fixed ones use `sqlx::query!`.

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

use crate::{OrgTx, db::rows::FromColumns};

/// A statement under construction, in which `$1` is the org. Its text comes only from this crate;
/// values are always bound.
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
    pub fn new(org: OrgId, start: impl Into<String>) -> Self {
        let mut arguments = PgArguments::default();
        arguments.add(org).expect("an integer always encodes");
        Self(QueryBuilder::with_arguments(start, arguments))
    }

    pub fn push(&mut self, text: impl std::fmt::Display) -> &mut Self {
        self.0.push(text);
        self
    }

    pub fn push_bind<'a>(
        &mut self,
        value: impl Encode<'a, Postgres> + Type<Postgres>,
    ) -> &mut Self {
        self.0.push_bind(value);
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
    pub fn paged(&mut self, column: &str, descending: bool, page: PageRequest) -> &mut Self {
        let (beyond, order) = if descending { ("<", "DESC") } else { (">", "ASC") };
        self.and(&format!("{column} {beyond} "), page.after);
        self.push(format_args!(" ORDER BY {column} {order} LIMIT ")).push_bind(page.rows_to_fetch())
    }

    pub async fn execute(&mut self, tx: &mut OrgTx) -> Result<()> {
        self.build().execute(tx.db()).await?;
        Ok(())
    }

    pub async fn fetch_all<T: FromColumns>(&mut self, tx: &mut OrgTx) -> Result<Vec<T>> {
        let rows = self.build().fetch_all(tx.db()).await?;
        Ok(rows.iter().map(T::from_columns).collect::<sqlx::Result<_>>()?)
    }

    pub async fn fetch_optional<T: FromColumns>(&mut self, tx: &mut OrgTx) -> Result<Option<T>> {
        let row = self.build().fetch_optional(tx.db()).await?;
        Ok(row.as_ref().map(T::from_columns).transpose()?)
    }

    pub async fn fetch_one<T: FromColumns>(&mut self, tx: &mut OrgTx) -> Result<T> {
        Ok(T::from_columns(&self.build().fetch_one(tx.db()).await?)?)
    }

    /// Returns the first column of every row.
    pub async fn fetch_column<T>(&mut self, tx: &mut OrgTx) -> Result<Vec<T>>
    where
        T: for<'r> Decode<'r, Postgres> + Type<Postgres> + Send + Unpin,
    {
        Ok(self.build_query_scalar().fetch_all(tx.db()).await?)
    }

    /// Returns the one value of a statement such as `SELECT count(*)`.
    pub async fn fetch_value<T>(&mut self, tx: &mut OrgTx) -> Result<T>
    where
        T: for<'r> Decode<'r, Postgres> + Type<Postgres> + Send + Unpin,
    {
        Ok(self.build_query_scalar().fetch_one(tx.db()).await?)
    }

    /// The statement must be [`Sql::paged`], and select its cursor as `position`.
    pub async fn fetch_page<T: FromColumns>(
        &mut self,
        tx: &mut OrgTx,
        page: PageRequest,
    ) -> Result<Page<T>> {
        let read = |row: &PgRow| Ok((row.try_get("position")?, T::from_columns(row)?));
        let rows = self.build().fetch_all(tx.db()).await?;
        let rows: Vec<(i64, T)> = rows.iter().map(read).collect::<sqlx::Result<_>>()?;
        Ok(page.page(rows, |(position, _)| *position).map(|(_, item)| item))
    }
}
