//! The threads that run the models, so that inference never blocks a request's thread.

use std::sync::LazyLock;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::oneshot;

use crate::Priority;

fn pool(name: &'static str, threads: impl Fn(usize) -> usize) -> ThreadPool {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let builder =
        ThreadPoolBuilder::new().num_threads(threads(cores)).thread_name(move |_| name.into());
    // Without a handler a panic would abort the process. With one, its caller gets an error.
    builder.panic_handler(drop).build().expect("threads can be started")
}

static QUERIES: LazyLock<ThreadPool> = LazyLock::new(|| pool("model", |cores| cores));
/// About half of the cores, so that an import leaves room for its own writes and for queries.
static BULK: LazyLock<ThreadPool> = LazyLock::new(|| pool("model-bulk", |cores| cores / 2 + 1));

/// Runs `work` on each text, side by side, and returns the results in order. Each text is a job of
/// its own, so that another caller's can go between them.
pub(crate) async fn map<T: Send + 'static>(
    priority: Priority,
    texts: Vec<String>,
    work: impl Fn(&str) -> Result<T> + Clone + Send + 'static,
) -> Result<Vec<T>> {
    let pool = if priority == Priority::Query { &QUERIES } else { &BULK };
    let run = move |text: String| {
        let (sender, receiver) = oneshot::channel();
        let work = work.clone();
        pool.spawn_fifo(move || {
            if !sender.is_closed() {
                sender.send(work(&text)).ok();
            }
        });
        async { receiver.await? }
    };
    stream::iter(texts).map(run).buffered(2 * pool.current_num_threads()).try_collect().await
}
