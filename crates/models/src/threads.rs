//! The threads that run the models, so that inference never blocks a request's thread.

use std::sync::LazyLock;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use rayon::{ThreadPool, ThreadPoolBuilder};
use thread_priority::ThreadPriority;
use tokio::sync::oneshot;

use crate::Priority;

pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn pool(name: &'static str, on_start: fn(usize)) -> ThreadPool {
    let builder = ThreadPoolBuilder::new().num_threads(cores()).thread_name(move |_| name.into());
    // Without a handler a panic would abort the process. With one, its caller gets an error.
    builder.start_handler(on_start).panic_handler(drop).build().expect("threads can be started")
}

static QUERIES: LazyLock<ThreadPool> = LazyLock::new(|| pool("model", |_thread| {}));
/// These yield to every other thread, so an import takes only the processor time that requests leave.
static BULK: LazyLock<ThreadPool> = LazyLock::new(|| pool("model-bulk", lower_priority));

fn lower_priority(_thread: usize) {
    // On a scale of 0 to 99. On Linux it is a niceness of 9, which still gets a tenth of a busy core.
    let low = ThreadPriority::Crossplatform(25.try_into().expect("it is on the scale"));
    low.set_for_current().ok();
}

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
            // The caller may have stopped waiting while the job was queued.
            if !sender.is_closed() {
                sender.send(work(&text)).ok();
            }
        });
        async { receiver.await? }
    };
    stream::iter(texts).map(run).buffered(2 * pool.current_num_threads()).try_collect().await
}
