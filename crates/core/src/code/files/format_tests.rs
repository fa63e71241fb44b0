use proptest::prelude::*;

use super::{Fields, is_memory_file};
use crate::{
    memories::{Anchor, Kind, Remember, State},
    testing::{draft, seeded},
};

const BREAKER: &str = "\
---
kind: gotcha
anchors:
  - src/bank/
  - path: src/breaker.py
    quote: OPENS_AFTER = 5
---

The bank blocks us after six failed calls.
";

fn anchor(path: &str) -> Anchor {
    Anchor { path: path.into(), quote: None }
}

#[test]
fn a_file_is_written_as_it_was_read_and_named_from_its_first_words() {
    let fields = Fields::parse(BREAKER).unwrap();
    assert_eq!((fields.kind, fields.anchors.len()), (Kind::Gotcha, 2));
    assert_eq!(fields.text(), BREAKER);
    assert!(fields.path().starts_with(".teamlore/memory/the-bank-blocks-us-after-six-"));
    assert!(is_memory_file(&fields.path()));
    assert!(!is_memory_file(".teamlore/memory/README.md") && !is_memory_file(".teamlore/a.md"));
}

#[test]
fn a_rewritten_file_keeps_its_comments_and_takes_no_quoted_code_for_one() {
    let old = "---\n# Agreed with the bank.\nanchors:\n  - path: a.rs#run # the caller\n  - path: b.py\n    quote: |-\n      # five\n      N = 5\npinned: true # for now\n# Ask first.\n---\nA.\n";
    let new = Fields { anchors: vec![anchor("c.py")], ..Fields::parse(old).unwrap() };
    let expected = "---\nkind: fact\n# for now\npinned: true\n# Agreed with the bank.\n# the caller\nanchors:\n  - c.py\n# Ask first.\n---\n\nA.\n";
    assert_eq!(new.text_in_place_of(old), expected);
    assert_eq!(new.text_in_place_of(&old.replace('\n', "\r\n")), expected);
    assert_eq!(new.text_in_place_of(expected), expected);
    assert_eq!(Fields::parse(expected).unwrap(), new);
}

#[test]
fn a_file_as_people_save_it_is_the_same_memory() {
    let clean = Fields::parse(BREAKER).unwrap();
    for saved in [
        BREAKER.replace('\n', "\r\n"),
        BREAKER.replace('\n', "  \n"),
        format!("\u{feff}{BREAKER}"),
        format!("\n{BREAKER}\n\n"),
        BREAKER.replace("---\n\n", "---\n").replace("gotcha", "\"Gotcha\""),
    ] {
        assert_eq!(Fields::parse(&saved).unwrap(), clean, "{saved:?}");
    }
    let plain = Fields::parse("Deploys stop on Fridays.").unwrap();
    assert_eq!(Fields::parse("---\n---\nDeploys stop on Fridays.\n").unwrap(), plain);
    assert_eq!((plain.kind, plain.content.as_str()), (Kind::Fact, "Deploys stop on Fridays."));
}

#[test]
fn a_file_that_holds_a_command_or_is_unclear_is_refused_with_the_cause() {
    for (text, cause) in [
        ("---\nsupersedes: mem_0123456789ab\n---\nA.", "no field `supersedes`"),
        ("---\nvisibility: private\n---\nA.", "no field `visibility`"),
        ("---\nkind: fact\ntitle: Rule: this\n---\nA.", "Line 3 is not valid YAML"),
        ("---\npinned: false\npinned: true\n---\nA.", "not valid YAML"),
        ("---\nkind: fact\nA.", "between two lines"),
        ("---\nkind: persona\n---\nA.", "`kind` is one of"),
        ("---\nkind: fact\n---\n", "`content` is empty"),
        ("<<<<<<< ours\nA.\n=======\nB.\n>>>>>>> theirs", "conflict markers"),
        ("A\0.", "NUL"),
    ] {
        let error = Fields::parse(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{text:?}: {error}");
    }
}

#[test]
fn a_change_merges_field_by_field_and_moved_anchors_are_no_change() {
    let written = State { anchors: vec![anchor("old.rs")], ..draft("Retry three times.") };
    let base = Fields::of(&written);
    let stored = State { pinned: true, anchors: vec![anchor("moved.rs")], ..written.clone() };

    let reworded = Fields { content: "Retry five times.".into(), ..base.clone() };
    let merged = reworded.merged_into(&base, &stored, &written.anchors);
    assert_eq!(merged.state, State { content: reworded.content.clone(), ..stored.clone() });
    assert!(!merged.has_overlap);

    let reanchored = Fields { anchors: vec![anchor("new.rs")], ..base.clone() };
    assert!(!reanchored.merged_into(&base, &stored, &written.anchors).has_overlap);
    assert!(reanchored.merged_into(&base, &stored, &stored.anchors).has_overlap);

    let edited = State { content: "Retry three times, slowly.".into(), ..stored };
    assert!(reworded.merged_into(&base, &edited, &written.anchors).has_overlap);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_memory_reads_back_from_its_file(
        texts in prop::collection::vec(
            "(a|no|1.0|null|é| |  |\t|\n|\n---\n|\r\n|: |#| #|- |\\*|&|\\||>|\"|'|\\\\|\\{|\\[|,|%|@|`|\u{1b}|\u{2028}|pinned: true){1,8}", 5
        )
    ) {
        let text = |at: usize| format!("{}x{}", texts[at], texts[(at + 1) % 5]);
        let memory = Remember {
            content: text(0),
            title: Some(text(1)),
            context: Some(texts[2].clone()),
            tags: crate::memories::tidy_tags(&[texts[3].chars().take(40).collect()]).unwrap(),
            anchors: vec![Anchor { path: format!("a{}b", texts[4]), quote: Some(text(2)) }, anchor("{{a}}/*.rs")],
            ..Remember::default()
        };
        let parser = crate::operation::Parser::<Remember>::default();
        if let Ok(memory) = parser.parse(serde_json::json!(memory)) {
            let fields = Fields::of(&memory.draft());
            prop_assert_eq!(Fields::parse(&fields.text()).map_err(|error| error.to_string()), Ok(fields));
        }
    }
}
