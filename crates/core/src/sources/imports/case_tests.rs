//! What whole files become.

use super::{ImportFile, block_hashes, is_included_under_a_ban, read};
use crate::{
    memories::{State, Visibility, content_hash},
    operation::Operation,
    search::briefing::BlockHash,
};

fn memories(path: &str, text: &str) -> Vec<State> {
    let mut file = ImportFile { path: path.into(), text: text.into(), ..ImportFile::default() };
    file.check().unwrap();
    let items = read(&file).unwrap().items.into_iter();
    items.filter(|item| item.skip.is_none()).map(|item| item.state).collect()
}

fn sample(name: &str) -> String {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/data/imports");
    std::fs::read_to_string(format!("{folder}/{name}")).unwrap()
}

fn shown(name: &str) -> Vec<String> {
    let show = |state: State| format!("{}: {}", state.title.unwrap(), state.content);
    memories(name, &sample(name)).into_iter().map(show).collect()
}

#[test]
fn a_memory_carries_every_heading_above_it() {
    assert_eq!(
        shown("01a-outer-heading.md"),
        [
            "Shop › Never do these › Database: Run migrations by hand on the production database",
            "Shop › Never do these › Database: Truncate the orders table to reset a test",
            "Shop › Never do these › Git: Force push to the release branch",
        ]
    );
}

#[test]
fn a_memory_carries_its_lead_in_with_or_without_a_colon_and_however_long() {
    assert_eq!(
        shown("01b-lead-in.md"),
        [
            "Releases: Do not do any of the following.\n- Deploy the payment service on a Friday afternoon",
            "Releases: Do not do any of the following.\n- Skip the smoke tests when the change is small",
        ]
    );
    let file = sample("01c-long-lead-in.md");
    let lead_in = file.lines().nth(2).unwrap();
    assert_eq!(
        shown("01c-long-lead-in.md"),
        [
            format!("Old habits: {lead_in}\n- Store session data in the process's memory"),
            format!("Old habits: {lead_in}\n- Call the tax service from inside a transaction"),
        ]
    );
}

#[test]
fn the_same_words_under_another_heading_are_another_memory() {
    assert_eq!(
        shown("01d-same-text.md"),
        [
            "Allowed on staging: Edit rows by hand with psql while you debug a ticket",
            "Forbidden on production: Edit rows by hand with psql while you debug a ticket",
        ]
    );
    let hash = |title| BlockHash::new(&content_hash("Force push."), Some(title));
    let hashes = block_hashes("CLAUDE.md", "## Never\n### Git\n- Force push.");
    assert_eq!(hashes, [hash("Never › Git")]);
    assert_ne!(hashes, [hash("Always › Git")]);
}

#[test]
fn headings_too_long_for_a_title_lead_the_content() {
    let heading = format!("{}are banned", "These old habits ".repeat(15));
    let [memory] = &memories("a.md", &format!("## {heading}\n### Git\n- Force push."))[..] else {
        panic!("expected one memory");
    };
    assert_eq!(memory.content, format!("{heading} › Git\n\nForce push."));
}

#[test]
fn a_memory_that_recall_shows_in_part_has_its_lead_in_in_its_title() {
    let list: String = (0..200).map(|number| format!("- `package-{number}`\n")).collect();
    let memories = memories("a.md", &format!("## Packages\nNever add these.\n{list}"));
    assert_eq!(memories[0].title.as_deref(), Some("Packages › Never add these."));
}

#[test]
fn a_memory_file_is_one_memory_and_its_index_is_none() {
    let file = sample("12-memory-file.md");
    let body = file.rsplit("---\n").next().unwrap().trim();
    assert_eq!(shown("12-memory-file.md"), [format!("No database mocks: {body}")]);
    for (sort, visibility) in [
        ("type: project", Visibility::Team),
        ("type: feedback", Visibility::Private),
        ("type: user", Visibility::Private),
        ("metadata:\n  type: user", Visibility::Private),
    ] {
        assert_eq!(
            memories("a.md", &file.replace("type: feedback", sort))[0].visibility,
            visibility
        );
    }

    let index = "# The shop's memory index\n\n- [No mocks](no_mocks.md) — real Postgres\n- role.md — new to Rust\n";
    assert_eq!(memories("memory/MEMORY.md", index), []);
    let with_a_note = memories("MEMORY.md", &format!("{index}- The proxy is slow.\n"));
    assert_eq!(Vec::from_iter(with_a_note.iter().map(|it| &it.content)), ["The proxy is slow."]);
}

#[test]
fn a_record_that_was_accepted_and_then_superseded_says_so() {
    assert!(shown("adr/0004-use-ftp.md")[0].starts_with("4. Ship bundles over FTP (superseded): "));
}

#[test]
fn an_include_under_a_ban_is_told_from_others() {
    for (file, is_banned) in [
        ("## Never do these\n@a.md", true),
        ("Avoid all of the following:\n- @b.md\n- @a.md", true),
        ("## Never\n@b.md\n## Style\n@a.md", false),
        ("Never push to main.\n\n@a.md", false),
        ("Never push before you have read @a.md first.", false),
    ] {
        assert_eq!(is_included_under_a_ban(file, "a.md"), is_banned, "{file}");
    }
}

#[test]
fn what_cites_a_step_stays_with_the_steps() {
    let steps = "# Jobs\n\nA job has these parts:\n\n1. It must have a name in `jobs/`\n2. It must have a row in the schedule\n\n";
    for later in [
        "Without step 2 it never runs.",
        "Jobs run at night.\n\nPeople often forget the last step.",
    ] {
        let [only] = &memories("AGENTS.md", &format!("{steps}{later}"))[..] else {
            panic!("{later}")
        };
        assert!(only.content.contains("in the schedule") && only.content.ends_with(later));
    }
}
