//! What the server's operator does, with no credential.

pub mod archive;
pub mod demo;
pub mod orgs;
