//! Reads the rows of a built statement into `teamlore_core`'s types, which know nothing of columns.

use serde::de::DeserializeOwned;
use sqlx::{Decode, FromRow, Postgres, Row, Type, postgres::PgRow, types::Json};

pub(crate) trait FromColumns: Sized {
    fn from_columns(row: &PgRow) -> sqlx::Result<Self>;
}

/// Implements [`FromColumns`]. Each field is read from the column of its name, by [`column`] or by
/// the function of this module that follows its colon.
macro_rules! from_columns {
    ($type:ty { $($field:ident $(: $read:ident)?),* $(,)? }) => {
        impl $crate::db::rows::FromColumns for $type {
            fn from_columns(row: &sqlx::postgres::PgRow) -> sqlx::Result<Self> {
                Ok(Self { $($field: from_columns!(@reader $($read)?)(row, stringify!($field))?),* })
            }
        }
    };
    (@reader) => { $crate::db::rows::column };
    (@reader $read:ident) => { $crate::db::rows::$read };
}
pub(crate) use from_columns;

pub(crate) fn column<'r, T: Decode<'r, Postgres> + Type<Postgres>>(
    row: &'r PgRow,
    name: &str,
) -> sqlx::Result<T> {
    row.try_get(name)
}

pub(crate) fn json<T: DeserializeOwned>(row: &PgRow, name: &str) -> sqlx::Result<T> {
    row.try_get(name).map(|Json(value)| value)
}

pub(crate) fn nullable_json<T: DeserializeOwned>(
    row: &PgRow,
    name: &str,
) -> sqlx::Result<Option<T>> {
    Ok(row.try_get::<Option<Json<T>>, _>(name)?.map(|Json(value)| value))
}

/// For a field whose own fields are columns of the same row.
pub(crate) fn nested<T: FromColumns>(row: &PgRow, _name: &str) -> sqlx::Result<T> {
    T::from_columns(row)
}

/// For a field that the caller fills in.
pub(crate) fn unset<T: Default>(_row: &PgRow, _name: &str) -> sqlx::Result<T> {
    Ok(T::default())
}

/// Tuples are read by position.
macro_rules! tuple_from_columns {
    ($($part:ident),*) => {
        impl<$($part),*> FromColumns for ($($part),*)
        where
            Self: for<'r> FromRow<'r, PgRow>,
        {
            fn from_columns(row: &PgRow) -> sqlx::Result<Self> {
                Self::from_row(row)
            }
        }
    };
}
tuple_from_columns!(A, B);
tuple_from_columns!(A, B, C);
tuple_from_columns!(A, B, C, D, E);
