//! Exporting an org, and the operator's import of one.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use chrono::Utc;
use futures::{Stream, StreamExt, stream};
use serde::Serialize;
use teamlore_core::{
    Error, Result, access::Holder, activity::events::Audit, identity::keys::Secret, projects::Slug,
};
use teamlore_export::{FORMAT, Footer, Header, Record};
use teamlore_store::{Org, OrgImport, OrgTx, Store, Viewer};
use tokio::sync::mpsc;

use crate::{App, operator::orgs, report};

/// A reader that stalls for longer is holding a database connection for nothing.
const TIMEOUT: Duration = Duration::from_secs(120);

fn line(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(value)? + "\n")
}

/// Streams the export's lines as the reader asks for them. `guard`, such as a concurrency permit, is
/// kept until the transaction ends.
pub(crate) fn lines(
    mut tx: OrgTx,
    org: Slug,
    by_operator: bool,
    guard: impl Send + 'static,
) -> impl Stream<Item = Result<String>> {
    let (sender, mut receiver) = mpsc::channel(16);
    tokio::spawn(async move {
        let _guard = guard;
        let rows = AtomicU64::new(0);
        let send = |line| async {
            sender
                .send_timeout(line, TIMEOUT)
                .await
                .map_err(|_| Error::invalid("The export's reader has gone."))
        };
        let export = async {
            send(line(&Header { format: FORMAT, org, by_operator })).await?;
            tx.export(|record| {
                rows.fetch_add(1, Ordering::Relaxed);
                send(line(&record))
            })
            .await?;
            line(&Footer { rows: rows.load(Ordering::Relaxed) })
        };
        send(export.await).await.ok();
    });
    stream::poll_fn(move |context| receiver.poll_recv(context)).fuse()
}

/// Streams the operator's export, which includes everyone's private memories and the usage log.
pub async fn export(
    store: &Store,
    org: &Org,
) -> Result<impl Stream<Item = Result<String>> + use<>> {
    // A database that takes no writes is just when an export is needed, so that failure is only logged.
    orgs::audit(store, org, Audit::ExportedByOperator).await.map_err(report).ok();
    let tx = store.begin_snapshot(Viewer::Server(org.id), Utc::now()).await?;
    let by_operator = true;
    Ok(lines(tx, org.slug.clone(), by_operator, ()))
}

/// An org that is being imported. Nothing changes until it is finished.
pub struct Importing<'a> {
    app: &'a App,
    import: OrgImport,
}

impl<'a> Importing<'a> {
    pub async fn begin(
        app: &'a App,
        slug: &Slug,
        in_place_of: Option<&Org>,
        header: &Header,
    ) -> Result<Self> {
        let tx = match in_place_of {
            Some(org) => app.begin_write(org.id).await?,
            None => app.store.create_org(slug, app.clock.now()).await?,
        };
        Ok(Self { app, import: OrgImport::begin(tx, header).await? })
    }

    pub async fn add(&mut self, records: &[Record]) -> Result<()> {
        self.import.add(records).await
    }

    /// Builds the keyword index, and leaves embedding to the background. Returns a key for the first admin.
    pub async fn finish(self, progress: impl Fn(usize, usize)) -> Result<Secret> {
        let Self { app, mut import } = self;
        let texts = import.texts_to_index().await?;
        for (done, text) in texts.iter().enumerate() {
            let stored = import.tx.history().version(&text.memory, text.version).await?;
            let passages = app.indexer(None).split(&stored.state).await?;
            import.index(&text.memory, text.indexed_version, &passages).await?;
            progress(done + 1, texts.len());
        }
        let mut tx = import.finish().await?;
        let admins = tx.members().admins().await?;
        let admin = admins.first().ok_or_else(|| Error::invalid("The file holds no admin."))?;
        let key = orgs::issue(&mut tx, &admin.id, Holder::Person).await?;
        tx.commit().await?;
        Ok(key)
    }
}
