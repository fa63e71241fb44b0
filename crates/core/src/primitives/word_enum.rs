//! The attributes of an enum whose values are single words, alike in JSON, in PostgreSQL and in print.

/// Write `#[apply(word_enum)]` above such an enum. `NotUseful` is then `not_useful` everywhere.
macro_rules! word_enum {
    ($item:item) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema, strum::Display)]
        #[cfg_attr(feature = "sqlx", derive(sqlx::Type))]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        #[cfg_attr(feature = "sqlx", sqlx(type_name = "text", rename_all = "snake_case"))]
        $item
    };
}

pub(crate) use word_enum;
