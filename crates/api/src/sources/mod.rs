//! Memories from files and conversations, and files from memories.

pub(crate) mod conversations;
pub(crate) mod imports;
