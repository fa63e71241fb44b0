//! Where memories come from and go to: Markdown files, skills, documents, conversations, commits and other products.

pub mod bulk_import;
pub mod commits;
pub mod conversations;
pub mod imports;
pub mod markdown;
pub mod other_products;
pub mod skills;
