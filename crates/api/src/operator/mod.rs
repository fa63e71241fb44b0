//! What the server's operator does on its machine, with no credential: run it, back it up, manage its orgs.

pub mod archive;
pub mod backups;
pub mod data_files;
pub mod database;
pub mod demo;
pub mod orgs;
pub mod serve;
