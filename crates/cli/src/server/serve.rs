//! `teamlore serve`.

use std::{num::NonZeroU32, path::Path};

use anyhow::{Context, Result};
use clap::Args;
use teamlore_api::{
    Settings,
    operator::{
        data_files::AGENT_KEY,
        serve::{Addresses, Server},
    },
    transport::metrics,
};
use teamlore_core::text::tidy;
use teamlore_embedded_pg::Folders;

use super::{LogFormat, Storage, models::Models, sign_on::SignOn, start_logging};
use crate::{
    output,
    settings::{http_url, setting},
};

#[derive(Args)]
pub struct Serve {
    /// The address to listen on.
    #[arg(
        long,
        env = "TEAMLORE_LISTEN",
        default_value = "127.0.0.1:7411",
        value_name = "HOST:PORT"
    )]
    listen: String,
    /// Where clients reach the server [default: from the listen address].
    #[arg(long, env = "TEAMLORE_PUBLIC_URL", value_name = "URL")]
    public_url: Option<String>,
    /// Where to serve /metrics, with no sign-in [default: nowhere].
    #[arg(long, env = "TEAMLORE_METRICS_LISTEN", value_name = "HOST:PORT")]
    metrics_listen: Option<String>,
    /// Requests a minute for one credential; 0 is no limit.
    #[arg(long, env = "TEAMLORE_RATE_LIMIT", default_value_t = 6_000, value_name = "N")]
    rate_limit: u32,
    #[command(flatten)]
    storage: Storage,
    #[command(flatten)]
    models: Models,
    #[command(flatten)]
    sign_on: SignOn,
}

impl Serve {
    pub async fn run(self) -> Result<()> {
        start_logging(LogFormat::JsonUnlessTerminal);
        let database = self.storage.config()?;
        let providers = self.sign_on.providers()?;
        let public_url = tidy(self.public_url).map(|url| http_url(&url));
        let addresses = Addresses {
            listen: self.listen,
            metrics_listen: tidy(self.metrics_listen),
            public_url: public_url.transpose().context("TEAMLORE_PUBLIC_URL")?,
        };
        let models = self.models.load(&database.folders.cache);
        let settings = |public_url| Settings {
            rate_limit: NonZeroU32::new(self.rate_limit),
            providers,
            advertises_iss: self.sign_on.advertise_iss,
            allowed_hosts: self.sign_on.allowed_hosts,
            ..Settings::at(public_url)
        };
        let Some(server) = Server::start(addresses, &database, models, settings).await? else {
            return Ok(());
        };
        output::print(&welcome(&server.url(), &database.folders.data))?;
        server.run(teamlore_console::router, metrics::router).await
    }
}

fn welcome(url: &str, data: &Path) -> String {
    let ready = format!("Teamlore is ready at {url}, with its API reference at {url}/docs\n");
    let agent_key = data.join(AGENT_KEY);
    // A container's paths and commands are of no use to someone who reads its log.
    if !agent_key.exists() || setting("TEAMLORE_IN_CONTAINER").is_some_and(|it| it == "true") {
        return ready;
    }
    let quoted = |path: &Path| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
    let agent_key = quoted(&agent_key);
    let set_up = if Folders::resolve(None, None).is_ok_and(|usual| usual.data == data) {
        String::new()
    } else {
        format!("    export TEAMLORE_DATA_DIR={}\n", quoted(data))
    };
    format!(
        r#"{ready}
Connect an agent to {url}/mcp with the key in {agent_key}.
For Claude Code:

    claude mcp add --transport http teamlore {url}/mcp --header "Authorization: Bearer $(cat {agent_key})"

On this machine the command line needs no key:

{set_up}    teamlore remember "Staging deploys fail until the migrations have run."
    teamlore review
    teamlore recall "why does staging fail?"
    teamlore init              # in a repository: connect its editors
    teamlore members invite    # a link to sign in to the web console; with a name, a teammate's
"#
    )
}
