//! Teamlore's operations, the one dispatcher in front of them, and the ways in: REST and MCP.
//!
//! Imports run one way: `transport`, `jobs` and `operator`, then `operations`, then the areas, then `app`.

mod activity;
mod app;
mod code;
mod graph;
pub mod identity;
pub mod jobs;
mod memories;
mod operations;
pub mod operator;
mod projects;
mod review;
pub mod search;
mod sources;
mod tasks;
pub mod transport;

pub use teamlore_store::{Options as StoreOptions, Store};

pub use self::{
    app::{
        App, Models,
        clock::Clock,
        dispatch::{Endpoint, report},
        settings::{Protocol, Provider, Settings},
    },
    operations::{all as operations, named as operation},
    transport::http::router,
};
