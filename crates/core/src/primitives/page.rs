//! Cursor paging, shared by every list.

use serde::{Deserialize, Serialize};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{ArrayBuilder, ObjectBuilder, Ref, RefOr, Schema, Type, schema::SchemaType},
};

use crate::{Error, Result, limits};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next_cursor: Option<String>,
}

impl<T> Page<T> {
    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Page<U> {
        Page { items: self.items.into_iter().map(convert).collect(), next_cursor: self.next_cursor }
    }
}

impl<T: ToSchema> PartialSchema for Page<T> {
    fn schema() -> RefOr<Schema> {
        let cursor = ObjectBuilder::new()
            .schema_type(SchemaType::from_iter([Type::String, Type::Null]))
            .description(Some("Pass it as `cursor` for the next page; null on the last."));
        ObjectBuilder::new()
            .property("items", ArrayBuilder::new().items(Ref::from_schema_name(T::name())))
            .required("items")
            .property("next_cursor", cursor)
            .into()
    }
}

/// This is written by hand, because the derive would give every kind of page the same name.
impl<T: ToSchema> ToSchema for Page<T> {
    fn name() -> std::borrow::Cow<'static, str> {
        format!("{}Page", T::name()).into()
    }

    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        schemas.push((T::name().into(), T::schema()));
        T::schemas(schemas);
    }
}

/// Where a page starts and how long it is. A cursor is the position of the last row already seen.
#[derive(Clone, Copy, Debug)]
pub struct PageRequest {
    pub after: Option<i64>,
    limit: usize,
}

impl PageRequest {
    pub fn new(cursor: Option<&str>, limit: Option<u32>) -> Result<Self> {
        limits::within("limit", limit, 1..=limits::PAGE_ITEMS)?;
        let invalid_cursor = |_| Error::invalid("`cursor` is not one that this list gave.");
        let after = match cursor {
            None | Some("") => None,
            Some(cursor) => Some(cursor.parse().map_err(invalid_cursor)?),
        };
        Ok(Self { after, limit: limit.unwrap_or(limits::DEFAULT_PAGE_ITEMS) as usize })
    }

    /// One more than a page, which shows whether another follows.
    pub fn rows_to_fetch(&self) -> i64 {
        self.limit as i64 + 1
    }

    /// Makes a page of the rows that were fetched. `position` gives the cursor of a row.
    pub fn page<T>(&self, mut items: Vec<T>, position: impl Fn(&T) -> i64) -> Page<T> {
        let has_more = items.len() > self.limit;
        items.truncate(self.limit);
        let next_cursor = match items.last() {
            Some(last) if has_more => Some(position(last).to_string()),
            _ => None,
        };
        Page { items, next_cursor }
    }
}
