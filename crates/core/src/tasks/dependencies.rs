//! Keeps a plan's dependencies free of cycles.

use std::{collections::HashMap, fmt::Display, hash::Hash};

use crate::{Error, Result};

/// The error shows a cycle's path. `edges` gives each task's dependencies.
pub fn require_acyclic<T: Eq + Hash + Display>(edges: &[(T, Vec<T>)]) -> Result<()> {
    let needs: HashMap<&T, &[T]> = edges.iter().map(|(task, needs)| (task, &needs[..])).collect();
    // True while a task is on the path that is being walked.
    let mut visited: HashMap<&T, bool> = HashMap::new();
    for (start, _) in edges {
        let mut path = vec![(start, 0)];
        while let Some((task, tried)) = path.last_mut() {
            let next = needs.get(task).and_then(|needs| needs.get(*tried));
            visited.insert(task, next.is_some());
            *tried += 1;
            match next.map(|next| (next, visited.get(next))) {
                None => drop(path.pop()),
                Some((next, None)) => path.push((next, 0)),
                Some((_, Some(false))) => {}
                Some((next, Some(true))) => {
                    let cycle = path
                        .iter()
                        .map(|(task, _)| *task)
                        .skip_while(|&task| task != next)
                        .chain([next]);
                    let cycle: Vec<String> = cycle.map(ToString::to_string).collect();
                    return Err(Error::invalid_state(format!(
                        "That would make a cycle of dependencies: {}.",
                        cycle.join(" → ")
                    )));
                }
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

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
