//! Putting a server's questions to a stateless client.
//!
//! Such a client is asked by answering its request, and answers by sending the request again. The
//! task that serves it waits here meanwhile, so that the call is decided, sent and charged once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::oneshot;

use super::call::invalid;
use crate::host::{self, lock};

use crate::mcp::clients::ClientRequest;
use crate::mcp::wire::Object;

/// Marks a waiting request's state, so that it cannot be confused with an approval ticket.
const PREFIX: &str = "relayed.";

struct WaitingCall {
    key: RequestKey,
    task: oneshot::Sender<ClientRequest>,
}

/// What must be the same when a request comes again.
#[derive(PartialEq)]
struct RequestKey {
    owner: Arc<str>,
    method: String,
    name: Option<String>,
    uri: Option<String>,
    arguments: Option<[u8; 32]>,
}

impl RequestKey {
    fn of(request: &ClientRequest) -> Self {
        Self {
            owner: request.session.owner.clone(),
            method: request.method.clone(),
            name: request.params.get("name"),
            uri: request.params.get("uri"),
            arguments: request.arguments_hash(),
        }
    }
}

#[derive(Default)]
pub(super) struct PendingInputs(Mutex<HashMap<String, WaitingCall>>);

impl PendingInputs {
    /// Answers `request` with `inputs`, and puts the client's next try in its place. Gives the responses.
    pub(super) async fn ask(
        &self,
        request: &mut ClientRequest,
        inputs: &Object,
        time_limit: Duration,
    ) -> Option<Object> {
        let state = format!("{PREFIX}{}", host::random_id().ok()?);
        let (task, again) = oneshot::channel();
        lock(&self.0).insert(state.clone(), WaitingCall { key: RequestKey::of(request), task });
        request.respond(Ok(input_required(inputs, &state))).await;
        let again = crate::drain::until_closing(tokio::time::timeout(time_limit, again));
        let again = request.session.input_closed.run_until_cancelled(again).await.flatten();
        lock(&self.0).remove(&state);
        *request = again?.ok()?.ok()?;
        Some(request.params.get("inputResponses").unwrap_or_default())
    }

    /// Hands a request to the task that waits for it, or gives it back if it is a new one.
    pub(super) fn resume(&self, request: ClientRequest) -> Result<Option<ClientRequest>, Object> {
        let Some(state) = request.params.get::<String>("requestState").filter(|it| it.starts_with(PREFIX))
        else {
            return Ok(Some(request));
        };
        let stale =
            || invalid("this `requestState` has expired, has been used, or belongs to another request");
        let key = RequestKey::of(&request);
        let mut waiting = lock(&self.0);
        waiting.get(&state).filter(|waiting| waiting.key == key).ok_or_else(stale)?;
        waiting.remove(&state).and_then(|waiting| waiting.task.send(request).ok()).ok_or_else(stale)?;
        Ok(None)
    }
}

pub(super) fn input_required(inputs: &Object, state: &str) -> Object {
    Object::new()
        .with("resultType", "input_required")
        .with("inputRequests", inputs)
        .with("requestState", state)
}
