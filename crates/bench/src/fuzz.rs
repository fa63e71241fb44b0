//! A mutation fuzzer for the parsers that read users' text. It is not guided by coverage.

use std::{
    fs,
    panic::catch_unwind,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use clap::Args;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use teamlore_core::{
    code::failures::Fault,
    memories::Remember,
    review::conflicts,
    sources::commits::pull_requests::{NewPullRequest, NewThread},
    sources::conversations::{Transcript, rules},
    sources::{
        imports::{self, ImportFile},
        markdown::marked,
        other_products::{
            mem0,
            note_files::{self, NoteFile, Product},
        },
        skills,
    },
    text::{secrets, terms::Terms},
};
use walkdir::WalkDir;

const MAX_BYTES: usize = 8_000;
const SLOW: Duration = Duration::from_secs(1);
/// Text that means something to one of the parsers, or is awkward to handle.
const PIECES: [&str; 32] = [
    "\n",
    "\r\n",
    "\t",
    "    ",
    "---\n",
    "```",
    "- ",
    "1. ",
    "# ",
    "> ",
    "|",
    "<!-- ",
    " -->",
    "@",
    "[",
    "](",
    "é",
    "İ",
    "数",
    "\u{feff}",
    "\u{301}",
    "🙂",
    "\u{1b}[",
    "://",
    "=\"",
    "password",
    "ghp_",
    "<!-- unforgit:id=",
    "<!-- teamlore:",
    "name: ",
    "E ",
    "9999999999",
];

fn markdown(text: &str) {
    for path in ["CLAUDE.md", "docs/adr/0001-a.md", ".cursor/rules/a.mdc"] {
        let file = ImportFile { path: path.into(), text: text.into(), ..ImportFile::default() };
        imports::read(&file).ok();
    }
    imports::includes(text).ok();
    marked::read(text).ok();
}

/// A name, and a function that must not panic.
type Fuzzer = (&'static str, fn(&str));

const TARGETS: [Fuzzer; 11] = [
    ("pull requests", |text| {
        let thread = NewThread {
            path: Some(text.into()),
            line: Some(text.into()),
            comments: vec![text.into(); 2],
            ..NewThread::default()
        };
        let pull_request = NewPullRequest {
            number: 1,
            url: String::new(),
            commit: String::new(),
            merged_at: Default::default(),
            title: text.into(),
            description: text.into(),
            messages: vec![text.into()],
            threads: vec![thread],
        };
        assert!(!pull_request.into_parts().is_empty());
    }),
    ("memory files", |text| drop(teamlore_core::code::files::Fields::parse(text))),
    ("mem0", |text| drop(mem0::read(text, Default::default()))),
    ("note files", |text| {
        let files = ["a.md", "MEMORY.md"].map(|path| NoteFile {
            path: path.into(),
            text: text.into(),
            modified_at: None,
        });
        drop(
            [Product::BasicMemory, Product::Claude]
                .map(|product| note_files::read(product, &files)),
        )
    }),
    ("terms", |text| assert!(Terms::of(text).0.keys().all(|term| !term.is_empty()))),
    ("secrets", |text| assert_eq!(secrets::mask(text) == text, secrets::find(text).is_empty())),
    ("logs", |text| drop((Fault::in_log(text), Fault::in_junit(text)))),
    ("markdown", markdown),
    ("skills", |text| drop(skills::read(text, &[]))),
    ("conflicts", |text| {
        let memory =
            |content: &str| Remember { content: content.into(), ..Remember::default() }.draft();
        let half = &text[..text.floor_char_boundary(text.len() / 2)];
        let (a, b) = (memory(half), memory(text));
        drop((conflicts::between(&a, &b), conflicts::are_duplicates(&a, &b)))
    }),
    ("transcripts", |text| {
        drop(Transcript::read(text).map(|read| rules::lessons(&read.messages, &mut Vec::new())))
    }),
];

#[derive(Args)]
pub struct Fuzz {
    /// Their text files are what is mutated.
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// For each parser.
    #[arg(long, default_value_t = 120)]
    seconds: u64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

/// Returns a range of about `max_bytes` at most, which splits no character.
fn random_range(text: &str, max_bytes: usize, random: &mut StdRng) -> std::ops::Range<usize> {
    let start = text.floor_char_boundary(random.random_range(0..=text.len()));
    start..text.floor_char_boundary(start + random.random_range(0..=max_bytes))
}

/// Takes the start or a random part of one file, and replaces a few bytes of it in several places.
fn mutated(files: &[String], random: &mut StdRng) -> String {
    let file = &files[random.random_range(0..files.len())];
    let part = if random.random() {
        0..file.floor_char_boundary(MAX_BYTES)
    } else {
        random_range(file, 600, random)
    };
    let mut text = file[part].to_owned();
    for _ in 0..random.random_range(1..24) {
        let other = &files[random.random_range(0..files.len())];
        let replacement = match random.random_range(0..8) {
            0 => String::new(),
            1 => other[random_range(other, 200, random)].into(),
            2 => random.random::<char>().into(),
            3 => text[random_range(&text, 8, random)].repeat(random.random_range(1..200)),
            _ => PIECES.choose(random).copied().unwrap_or_default().into(),
        };
        text.replace_range(random_range(&text, 6, random), &replacement);
    }
    text
}

impl Fuzz {
    pub fn run(self) -> Result<()> {
        let files = Vec::from_iter(
            self.folders
                .iter()
                .flat_map(WalkDir::new)
                .filter_map(|it| fs::read_to_string(it.ok()?.path()).ok()),
        );
        ensure!(!files.is_empty(), "those folders hold no text file");
        let mut failures = 0;
        for (name, parse) in TARGETS {
            let mut random = StdRng::seed_from_u64(self.seed);
            let started = Instant::now();
            let mut inputs = 0;
            while started.elapsed().as_secs() < self.seconds {
                let text = mutated(&files, &mut random);
                let parse_started = Instant::now();
                inputs += 1;
                if catch_unwind(|| parse(&text)).is_err() || parse_started.elapsed() > SLOW {
                    let path = std::env::temp_dir().join(format!("teamlore-fuzz-{name}.txt"));
                    fs::write(&path, text)?;
                    println!("{name} panicked or was slow on {}", path.display());
                    failures += 1;
                    break;
                }
            }
            println!("{name}: {inputs} inputs");
        }
        ensure!(failures == 0, "{failures} parsers failed");
        Ok(())
    }
}
