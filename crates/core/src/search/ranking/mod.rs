//! Everything that decides the order of hits, in the order that it runs.
//!
//! 1. [`rank`] scores passages by meaning and by keywords.
//! 2. [`Order::page`] adds each memory's standing and its time, and cuts the list to a page.
//! 3. [`blend`] adds the reranker's opinion, in a thorough search.
//!
//! Commits and pull requests are scored in the same way, and [`worth_offering`] then chooses among them.

mod evidence;
mod order;
mod scoring;

pub use self::{
    evidence::{may_be_offered, worth_offering},
    order::{IN_PERIOD, Order, RERANKED, blend},
    scoring::{B, Candidate, Corpus, K1, Keywords, Postings, QueryTerm, Ranked, STRONG, rank},
};
