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
use sqlx::Connection;
use url::Url;

use super::{Run, SAMPLES, time_recalls};
use crate::{
    server::{Org, Server},
    times::{Times, report},
};

/// Starts a relay to the managed database, and returns the URL to reach it by.
fn relay(database: &str, delay: Duration) -> Result<String> {
    let url = Url::parse(database)?;
    let folder =
        url.query_pairs().find(|(name, _)| name == "host").context("the database has no socket")?.1;
    let socket = PathBuf::from(&*folder).join(".s.PGSQL.5432");
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    let carry = |mut from: Box<dyn Read + Send>, mut to: Box<dyn Write + Send>, delay| {
        thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                thread::sleep(delay);
                to.write_all(&buffer[..length])?;
            }
            std::io::Result::Ok(())
        })
    };
    thread::spawn(move || {
        for client in listener.incoming() {
            let (client, server) = (client?, UnixStream::connect(&socket)?);
            client.set_nodelay(true)?;
            carry(Box::new(client.try_clone()?), Box::new(server.try_clone()?), delay);
            carry(Box::new(server), Box::new(client), Duration::ZERO);
        }
        std::io::Result::Ok(())
    });
    Ok(format!("postgres://{}@{address}{}?sslmode=disable", url.username(), url.path()))
}

impl Run {
    pub(super) async fn time_at_a_distance(&mut self, org: &Org) -> Result<()> {
        let mut replicas = Vec::new();
        for delay in [Duration::ZERO, Duration::from_millis(1)] {
            let database = relay(&self.server.database_url, delay)?;
            let replica = Server::start_on(None, Some(&database)).await?;
            let org = replica.as_seen_here(org)?;
            time_recalls(&org, &self.corpus.queries(30)).await?;
            replicas.push((org, sqlx::PgConnection::connect(&database).await?, replica));
        }
        let mut times = <[[Times; 2]; 2]>::default();
        for query in self.corpus.queries(SAMPLES / 2) {
            for ((org, connection, _), [recalls, round_trips]) in
                replicas.iter_mut().zip(&mut times)
            {
                recalls.time(super::recall(org, &query)).await?;
                round_trips.time(connection.ping()).await?;
            }
        }
        let slower = |what: usize| times[1][what].percentile(50) - times[0][what].percentile(50);
        report(
            "recall p50, slower with the database away, ms",
            slower(0),
            "a round trip",
            slower(1),
        );
        Ok(())
    }
}
