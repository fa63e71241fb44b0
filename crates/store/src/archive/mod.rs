//! Reading, writing and erasing all the rows of one org.

pub(crate) mod erase;
mod export;
mod import;
mod private;

pub use self::{
    export::LEFT_OUT_OF_EXPORTS,
    import::{OrgImport, TextToIndex},
};
