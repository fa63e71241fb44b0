//! Times every operation in the list, and the console's pages, as a realistic org grows tenfold twice.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use teamlore_bench::scenarios::{self, Variables};

use crate::{
    copies,
    corpus::Corpus,
    server::{Org, Server},
    times::Times,
};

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
    variables: Variables,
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
            let session = format!("session-{}", number / 10);
            let input = self.new_memory(number, &session);
            // A few lines hold example credentials, and are refused.
            let Ok(mut memory) = org.call("remember", input).await else { continue };
            if number % 7 == 0 {
                let edit = json!({ "id": memory["id"], "version": 1, "tags": ["revised"] });
                memory = org.call("revise", edit).await?;
            }
            let id = &memory["id"];
            if number % 10 < 8 {
                let vote = json!({ "id": id, "version": memory["version"], "status": "confirmed" });
                org.call("review", vote).await?;
            }
            if number % 20 == 0 {
                org.call("feedback", json!({ "id": id, "vote": "useful" })).await?;
                let query = self.corpus.query();
                org.call("recall", json!({ "query": query, "in_session": session })).await?;
            }
        }
        self.server.settle().await
    }

    /// Returns the input of `remember` for the memory of this number.
    fn new_memory(&self, number: usize, session: &str) -> Value {
        let content = if number % 10 == 3 {
            self.corpus.long_memory(number)
        } else {
            self.corpus.memory(number)
        };
        let kind = ["fact", "gotcha", "convention", "decision", "playbook"][number % 5];
        let project = ["api", "web", "*"][number % 3];
        let mut anchors = Vec::new();
        if number.is_multiple_of(8) && project != "*" {
            anchors.push(json!({ "path": format!("src/{number}.rs") }));
        }
        json!({
            "content": content,
            "kind": kind,
            "project": project,
            "anchors": anchors,
            "session": session,
        })
    }

    /// Calls every operation and opens every page once, and adds each time to `times`.
    async fn round(&mut self, cookie: &str, times: &mut BTreeMap<String, Times>) -> Result<()> {
        for scenario in scenarios::all() {
            let name = scenario.entry.spec.name;
            let input = self.variables.input(&scenario, || self.corpus.query())?;
            match times.entry(name.into()).or_default().time(self.org.call(name, input)).await {
                Ok(reply) => self.variables.keep(&scenario, reply),
                Err(error) => {
                    eprintln!("{name} needs a line in scenarios.txt that works: {error:#}")
                }
            }
        }
        for page in PAGES {
            let path =
                self.variables.expand(&format!("orgs/{}/{page}", self.org.slug), String::new);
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
            variables: Variables::default(),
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
            for (name, times) in times {
                medians.entry(name).or_default().push(times.percentile(50));
            }
        }
        print_medians(medians);
        println!("server memory, MB: {:.0}", run.server.megabytes()?);
        Ok(())
    }
}

/// Returns the largest ratio between the median at one size and that at the size before.
fn largest_step(medians: &[f64]) -> f64 {
    medians.windows(2).map(|pair| pair[1] / pair[0]).fold(0.0, f64::max)
}

/// Prints each operation's median at each size, with the one that grows fastest first.
fn print_medians(medians: BTreeMap<String, Vec<f64>>) {
    let mut rows = Vec::from_iter(medians);
    rows.sort_by(|(_, a), (_, b)| largest_step(b).total_cmp(&largest_step(a)));
    println!("p50 in ms at each size from {MEMORIES} memories, and the largest step");
    for (name, medians) in &rows {
        let cells: String = medians.iter().map(|ms| format!("{ms:>9.1}")).collect();
        println!("{name:<28}{cells}{:>8.2} x", largest_step(medians));
    }
    let steady = rows.iter().filter(|(_, medians)| largest_step(medians) <= 1.5).count();
    println!("{steady} of {} grow by at most 1.5 x a step", rows.len());
}
