//! Where memories come from and go to: Markdown files, skills, documents, conversations and commits.

pub mod commits;
pub mod conversations;
pub mod imports;
pub mod markdown;
pub mod skills;
