//! The tokens that their format gives away, as the `redact-secret` crate knows them.

use std::sync::LazyLock;

use redact_secret::{BuiltInRegistry, DefaultPolicy, DetectionSelection, WholeInputLimits};

use super::{Finding, values::is_more_than_a_sample};

/// These judge by context, and would refuse a manual's examples. `rules` does their work.
const CONTEXT_DETECTORS: [&str; 4] =
    ["generic-token", "connection-string", "bearer-token", "private-key"];

static DETECTORS: LazyLock<BuiltInRegistry> = LazyLock::new(|| {
    BuiltInRegistry::with_built_in()
        .ok()
        .and_then(|all| all.with_detection(&DetectionSelection::exclude(CONTEXT_DETECTORS)).ok())
        .expect("the detectors exist")
});

pub fn find(text: &str) -> Vec<Finding> {
    const SORT: &str = "a service's token";
    let scanned = WholeInputLimits::new(usize::MAX, usize::MAX)
        .and_then(|unlimited| DETECTORS.scan_with_limits(text, &DefaultPolicy, &unlimited));
    // Text that cannot be screened is not let through.
    let Ok(found) = scanned else { return vec![Finding { sort: SORT, span: 0..text.len() }] };
    let spans = found.iter().map(|finding| finding.range().start()..finding.range().end());
    spans
        .filter(|span| is_more_than_a_sample(&text[span.clone()]))
        .map(|span| Finding { sort: SORT, span })
        .collect()
}
