//! Memories from files and conversations, files from memories, and commits as evidence.

pub(crate) mod bulk_import;
pub(crate) mod commits;
pub(crate) mod conversations;
pub(crate) mod imports;
