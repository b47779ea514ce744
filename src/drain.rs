//! How far this process has got in shutting down after a signal. Only a gateway that listens leaves the first stage.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio_util::sync::CancellationToken;

static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
static CLOSING: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);

/// Readiness fails from now on, and no connection is kept alive. Calls are still served.
pub(crate) fn begin() {
    HAS_BEGUN.store(true, Ordering::SeqCst);
}

pub(crate) fn has_begun() -> bool {
    HAS_BEGUN.load(Ordering::SeqCst)
}

/// The port closes. No answer of a client can reach us any more, so streams and questions end. Open calls go on.
pub(crate) fn close() {
    CLOSING.cancel();
}

pub(crate) fn is_closing() -> bool {
    has_begun() && CLOSING.is_cancelled()
}

/// `None` if the port closes first.
pub(crate) async fn until_closing<T>(work: impl Future<Output = T>) -> Option<T> {
    // With a token of its own, no wait contends with the others for one lock.
    CLOSING.child_token().run_until_cancelled_owned(work).await
}
