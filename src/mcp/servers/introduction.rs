//! What a wrapped server and its client say of themselves, on its way from one to the other.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;

use crate::mcp::wire::Object;

/// How long a client gets to send `initialize`, once it has heard that the server is not stateless.
const FALLBACK_WAIT: Duration = Duration::from_secs(2);
const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

#[derive(Default)]
pub(crate) struct Introductions {
    /// As the parameters of `initialize`. A stateless client's have no `protocolVersion`.
    client: watch::Sender<Option<Object>>,
    server: watch::Sender<Option<ServerIntroduction>>,
}

#[derive(Clone)]
pub(crate) enum ServerIntroduction {
    /// It has refused `server/discover`, and waits for `initialize`.
    NeedsHandshake,
    /// Its result of `initialize` or `server/discover`.
    Described(Object),
}

impl Introductions {
    /// `initialize` replaces what a `server/discover` said before it.
    pub(crate) fn note_client(&self, introduction: impl FnOnce() -> Object, is_handshake: bool) {
        if is_handshake || self.client.borrow().is_none() {
            let mut introduction = introduction();
            introduction.remove("_meta");
            let capabilities = without_tasks(introduction.get("capabilities").unwrap_or_default());
            self.client.send_replace(Some(introduction.with("capabilities", capabilities)));
        }
    }

    pub(super) fn note_server(&self, introduction: ServerIntroduction) {
        self.server.send_replace(Some(introduction));
    }

    pub(super) async fn client(&self) -> Object {
        self.wait_for_client(|_| true).await
    }

    /// Returns once the client has sent `initialize`.
    pub(super) async fn client_handshake(&self) -> Object {
        self.wait_for_client(|client| client.has("protocolVersion")).await
    }

    /// Has the client fall back to `initialize`, as the server's own refusal would, and gives the parameters.
    pub(super) async fn fall_back(&self) -> Object {
        let first = self.client().await;
        self.server.send_if_modified(|server| {
            server.is_none() && server.replace(ServerIntroduction::NeedsHandshake).is_none()
        });
        timeout(FALLBACK_WAIT, self.client_handshake()).await.unwrap_or(first)
    }

    async fn wait_for_client(&self, fits: impl Fn(&Object) -> bool) -> Object {
        let mut client = self.client.subscribe();
        let found = client.wait_for(|client| client.as_ref().is_some_and(&fits)).await;
        found.ok().and_then(|client| client.clone()).unwrap_or_default()
    }

    pub(crate) async fn server(
        &self,
        fits: impl Fn(&ServerIntroduction) -> bool,
    ) -> Option<ServerIntroduction> {
        let mut server = self.server.subscribe();
        let found = server.wait_for(|server| server.as_ref().is_some_and(&fits)).await;
        found.ok().and_then(|server| server.clone())
    }
}

/// A task's result comes outside its call, where it could not be settled, so neither side hears of tasks.
pub(crate) fn without_tasks(mut capabilities: Object) -> Object {
    capabilities.remove("tasks");
    if let Some(mut extensions) = capabilities.get::<Object>("extensions")
        && extensions.remove(TASKS_EXTENSION).is_some()
    {
        capabilities.set("extensions", extensions);
    }
    capabilities
}
