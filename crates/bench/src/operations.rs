//! Times every operation in the list, and the console's pages, as a realistic org grows tenfold twice.

use std::{collections::BTreeMap, path::PathBuf, sync::LazyLock};

use anyhow::{Context, Result};
use clap::Args;
use regex::{Captures, Regex};
use serde_json::{Value, json};
use teamlore_core::{id::random_text, memories::Anchor};

use crate::{
    copies,
    corpus::Corpus,
    server::{Org, Server},
    times::Times,
};

const SCENARIOS: &str = include_str!("scenarios.txt");
/// It needs a webhook outside this machine.
const NOT_TIMED: [&str; 1] = ["send_digest"];
const PAGES: [&str; 13] = [
    "review",
    "memories",
    "memories/$b.id",
    "memories/$b.id/edit",
    "briefing",
    "overview",
    "projects",
    "graph",
    "plans",
    "failures",
    "timeline",
    "usage",
    "settings",
];
const MEMORIES: usize = 1_000;

#[derive(Args)]
pub struct Operations {
    /// JSON Lines with `_id` and `text`: about 50,000 short lines.
    corpus: PathBuf,
    /// How many sizes to time: 1,000 memories, then ten times as many for each further one.
    #[arg(long, default_value_t = 3)]
    sizes: usize,
    /// How often each call is made at each size.
    #[arg(long, default_value_t = 9)]
    rounds: usize,
    /// Keep the database in this new folder.
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
}

struct Run {
    server: Server,
    org: Org,
    corpus: Corpus,
    texts_used: usize,
    /// The replies that the scenarios keep.
    kept: Value,
}

impl Run {
    /// One memory in ten is long, and most are confirmed. Some have versions, anchors, feedback and uses.
    async fn fill(&mut self) -> Result<()> {
        let org = &self.org;
        for slug in ["api", "web", "small"] {
            org.call("create_project", json!({ "slug": slug })).await?;
        }
        for name in ["docker", "git", "tar", "ssh"] {
            org.call("create_entity", json!({ "name": name, "type": "tool" })).await?;
        }
        for number in 0..MEMORIES {
            let content = if number % 10 == 3 {
                self.corpus.long_memory(number)
            } else {
                self.corpus.memory(number)
            };
            let kind = ["fact", "gotcha", "convention", "decision", "playbook"][number % 5];
            let project = ["api", "web", "*"][number % 3];
            let anchors = Vec::from_iter(
                (number % 8 == 0 && project != "*")
                    .then(|| json!({ "path": format!("src/{number}.rs") })),
            );
            let input = json!({ "content": content, "kind": kind, "project": project, "anchors": anchors, "session": format!("session-{}", number / 10) });
            // A few lines hold example credentials, and are refused.
            let Ok(mut memory) = org.call("remember", input).await else { continue };
            if number % 7 == 0 {
                memory = org
                    .call(
                        "revise",
                        json!({ "id": memory["id"], "version": 1, "tags": ["revised"] }),
                    )
                    .await?;
            }
            if number % 10 < 8 {
                org.call("review", json!({ "id": memory["id"], "version": memory["version"], "status": "confirmed" })).await?;
            }
            if number % 20 == 0 {
                org.call("feedback", json!({ "id": memory["id"], "vote": "useful" })).await?;
                org.call("recall", json!({ "query": self.corpus.query(), "in_session": format!("session-{}", number / 10) })).await?;
            }
        }
        self.server.settle().await
    }

    /// Fills in a scenario's variables, as JSON.
    fn expand(&mut self, template: &str) -> String {
        static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r#""\$(\w+\.[\w.]*version)"|\$(name|text|query|hash|now|anchor)|\$(\w+(?:\.\w+)+)"#,
            )
            .expect("the pattern is valid")
        });
        let replace = |found: &Captures| {
            let kept = |path: &str| {
                self.kept
                    .pointer(&format!("/{}", path.replace('.', "/")))
                    .cloned()
                    .unwrap_or_default()
            };
            let text = match (found.get(1), found.get(2).map(|name| name.as_str())) {
                (Some(number), _) => return kept(number.as_str()).to_string(),
                (_, None) => kept(&found[3]).as_str().unwrap_or_default().to_owned(),
                (_, Some("name")) => format!("n{}", random_text(8)),
                (_, Some("query")) => self.corpus.query(),
                (_, Some("hash")) => hex::encode(rand::random::<[u8; 20]>()),
                (_, Some("anchor")) => Anchor { path: "src/lib.rs".into(), quote: None }.key(),
                (_, Some("now")) => chrono::Utc::now().to_rfc3339(),
                (_, Some(_)) => {
                    self.texts_used += 1;
                    format!("{}, as case {} showed.", self.corpus.query(), self.texts_used)
                }
            };
            let quoted = json!(text).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        VARIABLE.replace_all(template, replace).into()
    }

    async fn round(&mut self, cookie: &str, times: &mut BTreeMap<String, Times>) -> Result<()> {
        let scripted = Vec::from_iter(
            SCENARIOS.lines().filter(|line| !line.starts_with('#')).map(String::from),
        );
        let is_scripted =
            |name: &str| scripted.iter().any(|line| line.split(' ').next() == Some(name));
        let others = teamlore_api::operations()
            .iter()
            .map(|entry| entry.spec.name)
            .filter(|name| !is_scripted(name) && !NOT_TIMED.contains(name));
        let others = Vec::from_iter(others.map(|name| format!("{name} {{}}")));
        for line in scripted.iter().chain(&others) {
            let (head, template) =
                line.split_at(line.find('{').context("a scenario has no input")?);
            let words = Vec::from_iter(head.split_whitespace());
            let input = serde_json::from_str(&self.expand(template))?;
            let reply = times
                .entry(words[0].into())
                .or_default()
                .time(self.org.call(words[0], input))
                .await;
            match (reply, words.get(2)) {
                (Ok(reply), Some(&name)) => self.kept[name] = reply,
                (Ok(_), None) => {}
                (Err(error), _) => {
                    eprintln!("{} needs a line in scenarios.txt that works: {error:#}", words[0])
                }
            }
        }
        for page in PAGES {
            let path = self.expand(&format!("orgs/{}/{page}", self.org.slug));
            times
                .entry(format!("page: {page}"))
                .or_default()
                .time(self.server.page(&path, cookie))
                .await?;
        }
        Ok(())
    }
}

impl Operations {
    pub async fn run(self) -> Result<()> {
        let server = Server::start(self.data.as_deref()).await?;
        let org = server.org("growing").await?;
        let mut run = Run {
            server,
            org,
            corpus: Corpus::load(&self.corpus)?,
            texts_used: 0,
            kept: json!({}),
        };
        run.fill().await?;
        let cookie = run.server.sign_in(&run.org).await?;

        let mut medians = BTreeMap::<String, Vec<f64>>::new();
        for size in 0..self.sizes {
            if size > 0 {
                copies::multiply(&run.server, &run.org).await?;
            }
            // The first round prepares statements and reads the index.
            run.round(&cookie, &mut BTreeMap::new()).await?;
            let mut times = BTreeMap::new();
            for _ in 0..self.rounds {
                run.round(&cookie, &mut times).await?;
            }
            times.into_iter().for_each(|(name, times)| {
                medians.entry(name).or_default().push(times.percentile(50))
            });
        }
        let growth =
            |times: &[f64]| times.windows(2).map(|pair| pair[1] / pair[0]).fold(0.0, f64::max);
        let mut rows = Vec::from_iter(medians);
        rows.sort_by(|a, b| growth(&b.1).total_cmp(&growth(&a.1)));
        println!("p50 in ms at each size from {MEMORIES} memories, and the largest step");
        for (name, times) in &rows {
            println!(
                "{name:<28}{}{:>8.2} x",
                String::from_iter(times.iter().map(|ms| format!("{ms:>9.1}"))),
                growth(times)
            );
        }
        println!(
            "{} of {} grow by at most 1.5 x a step",
            rows.iter().filter(|row| growth(&row.1) <= 1.5).count(),
            rows.len()
        );
        println!("server memory, MB: {:.0}", run.server.megabytes()?);
        Ok(())
    }
}
