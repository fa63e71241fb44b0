//! Where memories come from and go to: Markdown files, skills, documents and conversations.

pub mod conversations;
pub mod imports;
pub mod markdown;
pub mod skills;
