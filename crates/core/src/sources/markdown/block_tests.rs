//! How files are cut.

use proptest::prelude::*;

use super::blocks::{Block, Options, Role, blocks};

fn cut(text: &str) -> Vec<Block> {
    blocks(text, Options::default()).unwrap()
}

/// Each block that holds knowledge, after its headings in brackets.
fn shown(text: &str) -> Vec<String> {
    let show = |block: Block| match &block.trail[..] {
        [] => block.text,
        trail => format!("[{}] {}", trail.join("/"), block.text),
    };
    cut(text).into_iter().filter(|block| block.role == Role::Content).map(show).collect()
}

fn assert_cuts(cases: &[(&str, &[&str])]) {
    let wrong = cases.iter().filter(|(file, expected)| shown(file) != *expected);
    let wrong = Vec::from_iter(wrong.map(|(file, _)| (file, shown(file))));
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn blocks_keep_what_they_need_to_make_sense() {
    assert_cuts(&[
        ("- Use one\n    * nested\n- Use two", &["Use one\n- nested", "Use two"]),
        (
            "1. Run:\n   ```\n   make\n   ```\n2. Then:\n```\nls\n```",
            &["1. Run:\n   ```\n   make\n   ```\n2. Then:\n\n   ```\n   ls\n   ```"],
        ),
        ("## Rollback\n1. Stop.\n1. Restore.", &["[Rollback] 1. Stop.\n2. Restore."]),
        ("To release:\n1) Tag.\n2) Push.", &["To release:\n1. Tag.\n2. Push."]),
        ("## Rules\n1. No Fridays.\n2. Sign tags.", &["[Rules] No Fridays.", "[Rules] Sign tags."]),
        ("Build it.\n\n```\nmake\n```\n\nDone.", &["Build it.\n\n```\nmake\n```", "Done."]),
        (
            "Never:\n- deploy on a Friday afternoon, or before a holiday\n- skip CI",
            &["Never:\n- deploy on a Friday afternoon, or before a holiday", "Never:\n- skip CI"],
        ),
        ("We support:\n\n* Linux\n* macOS", &["We support:\n- Linux\n- macOS"]),
        (
            "See [docs].\n\n[docs]: https://example.com",
            &["See [docs].\n\n[docs]: https://example.com"],
        ),
        (
            "## Never commit to main\n## Notes\n![logo](a.png)\n\n---\n<!-- note -->\nTODO",
            &["Never commit to main"],
        ),
        ("#\u{a0}Rules\n-\u{a0}Use one\n• Use two", &["[Rules] Use one", "[Rules] Use two"]),
        ("@style.md\n\n- Use pnpm.", &["Use pnpm."]),
    ]);
}

#[test]
fn a_ban_reaches_all_that_is_under_it() {
    assert_cuts(&[
        ("# Never\n## A\n### B\n#### C\n- Push.", &["[Never/A/B/C] Push."]),
        ("Bitte nichts davon tun\n- Push.", &["Bitte nichts davon tun\n- Push."]),
        ("> Not allowed.\n\n<!-- lint -->\n- Push.", &["> Not allowed.\n- Push."]),
        (
            "## Old\nDo none of the following.\n### Git\n- Push.\n### Data\n- Drop.\n## New\n- Test.",
            &[
                "[Old/Git] Do none of the following.\n\nPush.",
                "[Old/Data] Do none of the following.\n\nDrop.",
                "[New] Test.",
            ],
        ),
        (
            "## Old\nWe gave that up in March.\n### Git\n- Push.",
            &["[Old] We gave that up in March.", "[Old/Git] We gave that up in March.\n\nPush."],
        ),
        (
            "**Never**\n\n**Git**\n- Push.\n\n**Data**\n- Drop.\n\n**Always**\n- Test.",
            &["[Never/Git] Push.", "[Never/Data] Drop.", "[Always] Test."],
        ),
        ("**Never do these**\n\n### Git\n- Push.", &["[Never do these/Git] Push."]),
        (
            "Forbidden\n\nGit\n- Push.\n\nData\n- Drop.",
            &["Forbidden\n\nGit\n- Push.", "Forbidden\n\nData\n- Drop."],
        ),
        (
            "These are banned.\n\nAsk Ops why.\n\n- Push.",
            &["These are banned.\n\nAsk Ops why.\n- Push."],
        ),
        (
            "Never do the following:\n\nPush.\n\nDrop.",
            &["Never do the following:\n\nPush.\n\nDrop."],
        ),
        (
            "Never:\n- Push.\n\nIn the database:\n- Drop.",
            &["Never:\n- Push.\n\nIn the database:\n- Drop."],
        ),
        ("Always:\n- Test.\nNever:\n- Push.", &["Always:\n- Test.", "Never:\n- Push."]),
        ("**Do**\n- Test.\n**Don't**\n- Push.", &["[Do] Test.", "[Don't] Push."]),
        (
            "- Test.\n- Never do these:\n- Push.\n- Drop.",
            &["Test.", "- Never do these:\n- Push.\n- Drop."],
        ),
        (
            "- Push.\n- Drop.\n\nAll of the above is banned.",
            &["- Push.\n- Drop.\n\nAll of the above is banned."],
        ),
        ("Avoid it.\n\n| What |\n|---|\n| Push |", &["Avoid it.\n\n| What |\n|---|\n| Push |"]),
        (
            "<forbidden>\n## Git\n- Push.\n</forbidden>\n- Test.",
            &["[forbidden/Git] Push.", "Test."],
        ),
        (
            "<details>\n<summary><b>Never</b></summary>\n\n- Push.\n\n</details>\n\nTest.",
            &["[Never] Push.", "Test."],
        ),
        ("- Never run this\n\n```\nrm -r /\n```", &["Never run this\n\n```\nrm -r /\n```"]),
        ("```\nrm -r /\n```\n\nNever on a server.", &["```\nrm -r /\n```\n\nNever on a server."]),
        ("//\u{a0}Never\u{a0}ever\n\nPush.", &["[Never ever] Push."]),
        (
            "Never do the following:\n\nForce pushes\n\nHotfixes\n\nDrop.",
            &["Never do the following:\n\nForce pushes\n\nHotfixes\n\nDrop."],
        ),
        ("<h2>Never</h2>\n\nPush.\n\nDrop.", &["[Never] Push.", "[Never] Drop."]),
    ]);
}

#[test]
fn a_ban_reaches_no_further() {
    assert_cuts(&[
        ("**Never:**\n- Push.\n\nRun the tests.", &["[Never] Push.", "Run the tests."]),
        (
            "Never:\n- Push.\n\nTo release:\n1. Tag.\n2. Sign.",
            &["Never:\n- Push.", "To release:\n1. Tag.\n2. Sign."],
        ),
        (
            "## A\n**Never push to main**\n### B\n- Test.",
            &["[A] Never push to main", "[A/B] Test."],
        ),
        (
            "# Shop\nFollow these rules.\n## Git\n- Test.",
            &["[Shop] Follow these rules.", "[Shop/Git] Test."],
        ),
        (
            "Web\n\nStyle\n- Test.\n\nApi\n\nStyle\n- Lint.",
            &["Web\n\nStyle\n- Test.", "Api\n\nStyle\n- Lint."],
        ),
        ("```xml\n<never>\n</never>\n```\n- Test.", &["```xml\n<never>\n</never>\n```", "Test."]),
    ]);
}

#[test]
fn descriptions_stay_together_and_rules_stay_apart() {
    assert_cuts(&[
        (
            "**Cache (src/cache.rs):**\n- Keeps prices for a minute\n- Vital for speed",
            &["[Cache (src/cache.rs)] - Keeps prices for a minute\n- Vital for speed"],
        ),
        (
            "## Layout\n- `web/`: the shop.\n- `api/`: its server.",
            &["[Layout] - `web/`: the shop.\n- `api/`: its server."],
        ),
        (
            "**Style:**\n- Use tabs\n- Names must be plain",
            &["[Style] Use tabs", "[Style] Names must be plain"],
        ),
        (
            "- Import at the top.\n- Except in tests.\n- The proxy is slow.",
            &["- Import at the top.\n- Except in tests.", "The proxy is slow."],
        ),
        (
            "Do one of these:\n- Rebase the branch on main and push it\n- Merge main",
            &["Do one of these:\n- Rebase the branch on main and push it\n- Merge main"],
        ),
    ]);
}

#[test]
fn a_file_that_would_multiply_its_headings_is_refused() {
    let labels = blocks(&"**A**\n\n".repeat(200), Options::default());
    assert!(labels.unwrap_err().to_string().contains("Line 201 "));
    let file = format!("# {}\n{}", "long ".repeat(20_000), "- Use it.\n".repeat(900));
    assert!(blocks(&file, Options::default()).unwrap_err().to_string().contains("8 MiB"));
}

fn outline() -> impl Strategy<Value = Vec<(u8, String)>> {
    prop::collection::vec((0..5_u8, "[a-z]{3,9}( [a-z]{3,9}){0,5}:?"), 0..12)
}

fn written(outline: &[(u8, String)], bullet: &str, indent: &str, underlined: bool) -> String {
    let piece = |(shape, words): &(u8, String)| match shape {
        0 if underlined => format!("\n{words}\n---\n\n"),
        0 => format!("\n## {words} ##\n\n"),
        1 => format!("\n{words}\n\n"),
        2 => format!("\n```\n* {words}\n```\n\n"),
        3 => format!("{bullet} {words}\n{indent}{bullet} nested\n"),
        _ => format!("{bullet} {words}\n"),
    };
    outline.iter().map(piece).collect()
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn bullets_indentation_and_heading_styles_do_not_matter(outline in outline()) {
        let read = |text: String| Vec::from_iter(cut(&text).into_iter().map(|it| (it.text, it.trail)));
        let clean = read(written(&outline, "-", "  ", false));
        prop_assert_eq!(&read(written(&outline, "*", "    ", true)), &clean);
        prop_assert_eq!(&read(written(&outline, "+", "\t", false)), &clean);
    }

    #[test]
    fn every_item_carries_the_headings_and_the_paragraph_above_its_list(
        headings in prop::collection::vec("h[a-z]{8}( [a-z]{3,9}){0,40}", 0..6),
        lead_in in "L[a-z]{8}( [a-z]{3,9}){0,80}[.:!]?",
        items in prop::collection::vec("(Use )?i[a-z]{8}( [a-z]{3,9}){0,9}\\.?", 1..6),
    ) {
        let above = headings.iter().zip(1..).map(|(heading, level)| format!("{} {heading}\n", "#".repeat(level)));
        let file = format!("{}\n{lead_in}\n\n- {}", String::from_iter(above), items.join("\n- "));
        for block in cut(&file) {
            prop_assert_eq!(&block.trail, &headings);
            prop_assert!(block.text.starts_with(&lead_in));
        }
    }

    #[test]
    fn no_word_is_lost(text in "((- |\\* |1\\. |## |> |  |\t|```|---|\n<!--|-->|\\[a\\]: |\\||:|é|<x>\n|</x>\n|Never |\\*\\*|\n|\n\n)|w[a-z]{5} ){0,40}") {
        let kept = format!("{:?}", cut(&text));
        for word in text.split(|c: char| !c.is_ascii_lowercase()).filter(|word| word.len() == 6) {
            prop_assert!(kept.contains(word), "{} is not in {}", word, kept);
        }
    }
}
