//! Recall with the database a millisecond away, through a relay that holds back each request.

use std::{
    io::{Read, Write},
    net::TcpListener,
    os::unix::net::UnixStream,
    path::PathBuf,
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use sqlx::{Connection, PgConnection};
use url::Url;

use super::{Run, SAMPLES, time_recalls};
use crate::{
    server::{Org, Server},
    times::{Times, report},
};

/// Copies bytes on a thread of its own, and waits for `delay` before it passes each read on.
fn forward(
    mut from: impl Read + Send + 'static,
    mut to: impl Write + Send + 'static,
    delay: Duration,
) {
    thread::spawn(move || {
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            thread::sleep(delay);
            to.write_all(&buffer[..length])?;
        }
        std::io::Result::Ok(())
    });
}

/// Starts a relay to the managed database, and returns the URL to reach it by.
fn relay(database: &str, delay: Duration) -> Result<String> {
    let url = Url::parse(database)?;
    let host = url.query_pairs().find(|(name, _)| name == "host");
    let (_, folder) = host.context("the database has no socket")?;
    let socket = PathBuf::from(&*folder).join(".s.PGSQL.5432");
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    thread::spawn(move || {
        for client in listener.incoming() {
            let client = client?;
            let server = UnixStream::connect(&socket)?;
            client.set_nodelay(true)?;
            forward(client.try_clone()?, server.try_clone()?, delay);
            forward(server, client, Duration::ZERO);
        }
        std::io::Result::Ok(())
    });
    Ok(format!("postgres://{}@{address}{}?sslmode=disable", url.username(), url.path()))
}

/// A server that reaches the database through a relay, and the times measured on it.
struct Replica {
    org: Org,
    /// Another connection through the same relay, to time a bare round trip.
    connection: PgConnection,
    /// It stops when it is dropped.
    _server: Server,
    recalls: Times,
    round_trips: Times,
}

impl Run {
    /// Starts a replica whose database is `delay` away, and warms it up.
    async fn start_replica(&mut self, org: &Org, delay: Duration) -> Result<Replica> {
        let database = relay(&self.server.database_url, delay)?;
        let server = Server::start_on(None, Some(&database)).await?;
        let org = server.as_seen_here(org)?;
        time_recalls(&org, &self.corpus.queries(30)).await?;
        Ok(Replica {
            org,
            connection: PgConnection::connect(&database).await?,
            _server: server,
            recalls: Times::default(),
            round_trips: Times::default(),
        })
    }

    pub(super) async fn time_at_a_distance(&mut self, org: &Org) -> Result<()> {
        let mut near = self.start_replica(org, Duration::ZERO).await?;
        let mut far = self.start_replica(org, Duration::from_millis(1)).await?;
        for query in self.corpus.queries(SAMPLES / 2) {
            for replica in [&mut near, &mut far] {
                replica.recalls.time(super::recall(&replica.org, &query)).await?;
                replica.round_trips.time(replica.connection.ping()).await?;
            }
        }
        report(
            "recall p50, slower with the database away, ms",
            far.recalls.percentile(50) - near.recalls.percentile(50),
            "a round trip",
            far.round_trips.percentile(50) - near.round_trips.percentile(50),
        );
        Ok(())
    }
}
