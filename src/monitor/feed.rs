//! `events.sock`: tool calls as they happen, for other programs.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::AsyncWriteExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::broadcast;

use super::lenient_json;
use crate::store::{self, ObservedEvent};

/// How many lines a subscriber may fall behind, and how long one line may take it, before it is dropped.
const MAX_BEHIND: usize = 1024;
const MAX_STALL: Duration = Duration::from_secs(5);
const MAX_SUBSCRIBERS: usize = 64;

#[derive(Clone)]
pub(super) struct Feed(broadcast::Sender<Bytes>);

impl Feed {
    pub(super) fn new() -> Self {
        Self(broadcast::Sender::new(MAX_BEHIND))
    }

    /// Never waits.
    pub(super) fn publish(&self, sighting: &ObservedEvent) {
        if self.0.receiver_count() == 0 {
            return;
        }
        let mut event = sighting.event.clone();
        store::scrub(&mut event);
        let mut line = serde_json::to_value(event).unwrap_or_default();
        lenient_json::set(&mut line, "source", sighting.observer.name());
        let _ = self.0.send(format!("{line}\n").into());
    }

    /// Serves subscribers from now on.
    pub(super) fn listen(&self, path: &Path) -> io::Result<()> {
        let listener = bind(path)?;
        let lines = self.0.clone();
        tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) if lines.receiver_count() < MAX_SUBSCRIBERS => {
                        tokio::spawn(serve(stream, lines.subscribe()));
                    }
                    Ok(_) => {}
                    // Out of file descriptors, most likely.
                    Err(_) => tokio::time::sleep(MAX_STALL).await,
                }
            }
        });
        Ok(())
    }
}

/// A socket for this user alone. One that a dead daemon left behind is replaced.
pub(super) fn bind(path: &Path) -> io::Result<UnixListener> {
    if std::os::unix::net::UnixStream::connect(path).is_ok() {
        return Err(io::Error::other("another daemon serves it"));
    }
    let _ = fs::remove_file(path);
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    Ok(listener)
}

async fn serve(mut stream: UnixStream, mut lines: broadcast::Receiver<Bytes>) {
    while let Ok(line) = lines.recv().await
        && let Ok(Ok(())) = tokio::time::timeout(MAX_STALL, stream.write_all(&line)).await
    {}
}
