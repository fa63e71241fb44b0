use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::{id::MemoryId, memories::State};

fn state(content: &str) -> State {
    Remember { content: content.into(), ..Remember::default() }.draft()
}

fn draft(id: &MemoryId, state: &State) -> Entry {
    Entry::of((id.to_string(), Some(1)), Effect::Adds { replaces: Vec::new() }, state)
}

fn contents(text: &str) -> Vec<String> {
    parse(text).unwrap().into_iter().map(|parsed| parsed.entry.unwrap().memory.content).collect()
}

fn written(entries: &[Entry]) -> String {
    update("", "retry", entries, &[]).unwrap().text
}

#[test]
fn edits_and_deletions_stay_while_untouched_entries_follow_their_drafts() {
    let ids = [(); 5].map(|()| MemoryId::random());
    let entries = |texts: [&str; 5]| {
        Vec::from_iter(ids.iter().zip(texts).map(|(id, text)| draft(id, &state(text))))
    };
    let first = entries(["One.", "Two.", "Three.", "Four.", "Five."]);
    let edited =
        written(&first[..4]).replace("> One.", "> One, reworded.").replace(&first[1].render(), "");

    let mut now = entries(["One again.", "Two again.", "Three again.", "Four.", "Five."]);
    now.remove(3);
    let done = update(&edited, "retry", &now, &[ids[3].as_str()]).unwrap();
    assert_eq!(contents(&done.text), ["One, reworded.", "Three again.", "Five."]);
    assert_eq!((done.added, done.updated, done.removed), (1, 1, 1));
    assert_eq!(update(&done.text, "retry", &now, &[]).unwrap().text, done.text);
}

#[test]
fn what_a_person_adds_is_never_part_of_another_entry() {
    let file = written(&[draft(&MemoryId::random(), &state("Ours."))]);
    for (added, expected) in [
        ("- First.\n- Second,\n  wrapped.\n", &["First.", "Second,\n  wrapped."][..]),
        ("\nA paragraph.\n\n> A quote.\n", &["A paragraph.", "A quote."]),
        (
            "\n### Steps\nDo so:\n\n- a\n- b\n\n```\n## no heading\n```\n",
            &["Do so:\n\n- a\n- b\n\n```\n## no heading\n```"],
        ),
        ("\n<!-- a remark\nof two lines -->\n\n---\n", &[]),
    ] {
        assert_eq!(contents(&format!("{file}{added}"))[1..], *expected);
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let anchors = vec![Anchor { path: "a.rs".into(), quote: Some("    let x = 1;\n\n```".into()) }];
    let entry = draft(&MemoryId::random(), &State { anchors, ..state("Line one.\n\nLine two.") });
    let file = written(std::slice::from_ref(&entry));
    for saved in [
        format!("\u{feff}{}", file.replace('\n', "\r\n")),
        file.replace('\n', "  \n"),
        file.replace("- About: `a.rs`\n", "* About: `a.rs`\n\n"),
        file.trim_end().into(),
    ] {
        assert_eq!(parse(&saved).unwrap().remove(0).entry.unwrap().key(), entry.key(), "{saved}");
    }
}

#[test]
fn a_line_that_cannot_be_read_refuses_only_its_entry() {
    let parsed = parse("## Fact\nOne.\n- Importance: high\n\n## Gotcha: Two\nTwo.\n").unwrap();
    assert_eq!(parsed[0].entry.as_ref().unwrap_err(), "Line 3 cannot be read as `Importance`.");
    assert_eq!(parsed[1].entry.as_ref().unwrap().memory.kind, Some(Kind::Gotcha));
    assert!(parse("<<<<<<< HEAD\n> One.\n=======\n> Two.\n>>>>>>> retry\n").is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(16), ..ProptestConfig::default() })]

    #[test]
    fn no_text_can_pass_for_the_structure_of_the_file(
        [content, title, quote, context] in prop::array::uniform4(
            r"x(\n|\n## |\n> |\n- Pinned: yes|\n```|<!--|-->|\n<!-- mem_a -->|\n<<<<<<< |: |[a-zé ]){0,12}x"
        ),
    ) {
        let anchors = vec![Anchor { path: "a.rs".into(), quote: Some(quote) }];
        let state = State { title: Some(title), context: Some(context), anchors, ..state(&content) };
        let entries = [(); 2].map(|()| draft(&MemoryId::random(), &state));
        let parsed = parse(&written(&entries)).unwrap();
        prop_assert_eq!(parsed.len(), 2);
        for Parsed { entry, is_as_written, .. } in parsed {
            prop_assert!(is_as_written);
            prop_assert_eq!(&entry.unwrap().applied_to(&state), &state);
        }
    }
}
