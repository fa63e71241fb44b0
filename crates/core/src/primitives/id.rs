//! Short random identifiers with a type prefix, such as `mem_7k2m9q4xw1ab`.

use std::{borrow::Cow, fmt, hash::Hash, marker::PhantomData, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};

use crate::Error;

/// Crockford's base 32: no `i`, `l`, `o` or `u` to misread.
const ALPHABET: &[u8] = b"0123456789abcdefghjkmnpqrstvwxyz";
const RANDOM_LENGTH: usize = 12;

pub trait IdKind: Clone + Eq + Ord + Hash + Send + Sync + 'static {
    const PREFIX: &'static str;
    const NOUN: &'static str;
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id<K>(String, PhantomData<K>);

pub type MemoryId = Id<kind::Memory>;
pub type ProjectId = Id<kind::Project>;
pub type MemberId = Id<kind::Member>;
pub type ProposalId = Id<kind::Proposal>;
pub type EntityId = Id<kind::Entity>;
pub type AccountId = Id<kind::Account>;
pub type TaskId = Id<kind::Task>;
pub type PlanId = Id<kind::Plan>;
pub type FailureId = Id<kind::Failure>;
pub type KeyId = Id<kind::Key>;

pub mod kind {
    use super::IdKind;

    #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
    pub enum Failure {}
    impl IdKind for Failure {
        const PREFIX: &'static str = "flr_";
        const NOUN: &'static str = "failure";
    }

    #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
    pub enum Plan {}
    impl IdKind for Plan {
        const PREFIX: &'static str = "pln_";
        const NOUN: &'static str = "plan";
    }

    #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
    pub enum Task {}
    impl IdKind for Task {
        const PREFIX: &'static str = "tsk_";
        const NOUN: &'static str = "task";
    }

    #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
    pub enum Account {}
    impl IdKind for Account {
        const PREFIX: &'static str = "acc_";
        const NOUN: &'static str = "account";
    }

    #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
    pub enum Memory {}
    impl IdKind for Memory {
        const PREFIX: &'static str = "mem_";
        const NOUN: &'static str = "memory";
    }

    #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
    pub enum Project {}
    impl IdKind for Project {
        const PREFIX: &'static str = "prj_";
        const NOUN: &'static str = "project";
    }

    #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
    pub enum Member {}
    impl IdKind for Member {
        const PREFIX: &'static str = "mbr_";
        const NOUN: &'static str = "member";
    }

    #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
    pub enum Proposal {}
    impl IdKind for Proposal {
        const PREFIX: &'static str = "prp_";
        const NOUN: &'static str = "proposal";
    }

    #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
    pub enum Entity {}
    impl IdKind for Entity {
        const PREFIX: &'static str = "ent_";
        const NOUN: &'static str = "entity";
    }

    #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
    pub enum Key {}
    impl IdKind for Key {
        const PREFIX: &'static str = "key_";
        const NOUN: &'static str = "key";
    }
}

/// The tenant. It comes from a credential, so no request can name one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(transparent))]
pub struct OrgId(pub i64);

pub fn random_text(length: usize) -> String {
    (0..length).map(|_| char::from(ALPHABET[rand::random_range(0..ALPHABET.len())])).collect()
}

impl<K: IdKind> Id<K> {
    pub fn random() -> Self {
        Self(format!("{}{}", K::PREFIX, random_text(RANDOM_LENGTH)), PhantomData)
    }

    /// Returns the same id for the same text. It is for things that no server has given an id.
    pub fn derived_from(text: &str) -> Self {
        let letter = |byte: &u8| char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()]);
        let letters: String = Sha256::digest(text)[..RANDOM_LENGTH].iter().map(letter).collect();
        Self(format!("{}{letters}", K::PREFIX), PhantomData)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The one answer for what is absent and for what the caller may not see.
    pub fn not_found(&self) -> Error {
        Error::not_found(format!("No {} has the id {self}.", K::NOUN))
    }
}

impl<K: IdKind> FromStr for Id<K> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim().to_ascii_lowercase();
        match text.strip_prefix(K::PREFIX) {
            Some(rest)
                if rest.len() == RANDOM_LENGTH
                    && rest.bytes().all(|byte| byte.is_ascii_alphanumeric()) =>
            {
                Ok(Self(text, PhantomData))
            }
            _ => Err(Error::invalid(format!(
                "not a {} id, which looks like {}7k2m9q4xw1ab",
                K::NOUN,
                K::PREFIX
            ))),
        }
    }
}

impl<K> fmt::Display for Id<K> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

impl<K> fmt::Debug for Id<K> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl<K> Serialize for Id<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

impl<'de, K: IdKind> Deserialize<'de> for Id<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl<K: IdKind> utoipa::PartialSchema for Id<K> {
    fn schema() -> RefOr<Schema> {
        let example = format!("{}7k2m9q4xw1ab", K::PREFIX);
        ObjectBuilder::new().schema_type(Type::String).examples([example]).into()
    }
}

impl<K: IdKind> utoipa::ToSchema for Id<K> {
    fn name() -> Cow<'static, str> {
        let (initial, rest) = K::NOUN.split_at(1);
        format!("{}{rest}Id", initial.to_ascii_uppercase()).into()
    }
}

#[cfg(feature = "sqlx")]
mod sql {
    use sqlx::{
        Decode, Encode, Postgres, Type,
        encode::IsNull,
        error::BoxDynError,
        postgres::{PgArgumentBuffer, PgHasArrayType, PgTypeInfo, PgValueRef},
    };

    use super::{Id, PhantomData};

    impl<K> Type<Postgres> for Id<K> {
        fn type_info() -> PgTypeInfo {
            <String as Type<Postgres>>::type_info()
        }
    }

    impl<K> PgHasArrayType for Id<K> {
        fn array_type_info() -> PgTypeInfo {
            String::array_type_info()
        }
    }

    impl<K> Encode<'_, Postgres> for Id<K> {
        fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
            <&str as Encode<Postgres>>::encode(&self.0, buffer)
        }
    }

    impl<K> Decode<'_, Postgres> for Id<K> {
        fn decode(value: PgValueRef<'_>) -> Result<Self, BoxDynError> {
            Ok(Self(<String as Decode<Postgres>>::decode(value)?, PhantomData))
        }
    }
}
