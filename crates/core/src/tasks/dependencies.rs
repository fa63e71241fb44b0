//! Keeps a plan's dependencies free of cycles.

use std::{collections::HashSet, fmt::Display, hash::Hash};

use itertools::Itertools;
use petgraph::{
    algo::{astar, kosaraju_scc},
    graphmap::DiGraphMap,
};

use crate::{Error, Result};

/// Fails if the tasks depend on each other in a cycle. `edges` gives each task's dependencies, and
/// the error shows the shortest cycle through the first task that is in one.
pub fn require_acyclic<T: Ord + Hash + Display>(edges: &[(T, Vec<T>)]) -> Result<()> {
    let graph: DiGraphMap<&T, ()> =
        edges.iter().flat_map(|(task, needs)| needs.iter().map(move |need| (task, need))).collect();
    // Each group holds tasks that all lead to each other. A task alone is in a cycle if it needs itself.
    // Unlike petgraph's `tarjan_scc`, this does not recurse, so a long chain cannot overflow the stack.
    let in_cycles: HashSet<&T> = kosaraju_scc(&graph)
        .into_iter()
        .filter(|group| group.len() > 1 || graph.contains_edge(group[0], group[0]))
        .flatten()
        .collect();
    let Some(start) = edges.iter().map(|(task, _)| task).find(|task| in_cycles.contains(task))
    else {
        return Ok(());
    };
    // With a cost of 1 for each edge and no estimate, A* finds the path with the fewest tasks.
    let (_, path) = astar(&graph, start, |task| graph.contains_edge(task, start), |_| 1, |_| 0)
        .expect("a task in a cycle has a path back to itself");
    Err(Error::invalid_state(format!(
        "That would make a cycle of dependencies: {} → {start}.",
        path.iter().join(" → ")
    )))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_error_names_only_the_tasks_in_the_cycle() {
        let edges = [("a", vec!["x", "b"]), ("b", vec!["c"]), ("c", vec!["x", "b"])];
        let error = require_acyclic(&edges).unwrap_err().to_string();
        assert!(error.ends_with("dependencies: b → c → b."), "{error}");
    }

    #[test]
    fn a_chain_as_long_as_the_largest_plan_is_accepted() {
        let edges =
            Vec::from_iter((0..crate::limits::PLAN_TASKS).map(|task| (task, vec![task + 1])));
        assert!(require_acyclic(&edges).is_ok());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn it_agrees_with_peeling_off_tasks_that_need_nothing(needs in prop::collection::vec(prop::collection::vec(0..12_usize, 0..3), 0..8)) {
            let edges = Vec::from_iter(needs.into_iter().enumerate());
            let mut left = edges.clone();
            while let Some(free) = left.iter().position(|(_, needs)| left.iter().all(|(task, _)| !needs.contains(task))) {
                left.remove(free);
            }
            prop_assert_eq!(require_acyclic(&edges).is_ok(), left.is_empty());
        }
    }
}
