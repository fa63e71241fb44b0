//! Keeps long computations off the async threads, which all requests share.

use serde_json::Value;
use teamlore_core::{Error, Result};
use tokio::{runtime::Handle, sync::oneshot};
use tokio_util::sync::CancellationToken;

/// Checking an input of this many bytes takes about a millisecond.
const LARGE_INPUT_BYTES: usize = 8 * 1024;

/// Runs `work` on a blocking thread. Its token is cancelled when the request ends, and a loop whose
/// length has no small bound must then stop.
pub(crate) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce(&CancellationToken) -> T + Send + 'static,
) -> Result<T> {
    let has_ended = CancellationToken::new();
    let _end_on_drop = has_ended.clone().drop_guard();
    tokio::task::spawn_blocking(move || work(&has_ended)).await.map_err(Error::internal)
}

/// Estimates how many bytes `input` holds.
fn size(input: &Value) -> usize {
    const BYTES_PER_VALUE: usize = 8;
    let contents = match input {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(fields) => fields.iter().map(|(name, value)| name.len() + size(value)).sum(),
        _ => 0,
    };
    BYTES_PER_VALUE + contents
}

pub(crate) fn is_large(input: &Value) -> bool {
    size(input) > LARGE_INPUT_BYTES
}

/// Runs a whole operation on a thread of its own, so that none of its steps holds up another request.
/// It stops at its next `await` once the request has ended.
pub(crate) async fn on_own_thread<T: Send + 'static>(
    operation: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let runtime = Handle::current();
    let (mut sender, receiver) = oneshot::channel();
    let run = async move {
        tokio::select! {
            outcome = operation => drop(sender.send(outcome)),
            () = sender.closed() => {}
        }
    };
    // Not a thread of the blocking pool, since the operation itself waits for those.
    std::thread::Builder::new().spawn(move || runtime.block_on(run)).map_err(Error::internal)?;
    receiver.await.map_err(Error::internal)?
}
