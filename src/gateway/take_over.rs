//! Sparing the person the client's prompt for a call that we are about to ask about.
//!
//! The hook leaves a note when it has the client skip its prompt. A call with that note runs only on a yes, so
//! nothing runs unasked that the client would have asked about.

use std::sync::Arc;

use super::live::Live;
use super::{Call, Decided, Gateway, Outcome, pipeline};
use crate::deployment::Deployment;
use crate::host;
use crate::json::Json;
use crate::store::{Result, Sealed, blocking};

/// How long the client may take to make the call.
const LIFETIME_MS: i64 = 10 * 60 * 1000;

impl Gateway {
    /// Whether this call to a wrapped server needs our approval. If so, it no longer runs without one.
    pub(crate) async fn take_over_question(&self, call: &Call) -> bool {
        let deployment = self.loaded().deployment.clone();
        let definition = deployment.pinned_definition(&call.server, &call.tool);
        let call = &Call {
            server: call.server.clone(),
            tool: call.tool.clone(),
            arguments: call.arguments.clone(),
            schema: definition.as_ref().and_then(|it| it.get("inputSchema")).cloned().map(Arc::new),
            definition: definition.map(Arc::new),
            caller: call.caller.clone(),
        };
        let mut preview = Live::preview(self, call).await;
        let decided = pipeline::run(&mut preview, call, async |_| (Outcome::HandedOver, ())).await;
        let Some(subject) = subject(&deployment, call).filter(|_| !deployment.config.trial) else {
            return false;
        };
        matches!(decided, Decided::Ask(_))
            && blocking(move || keep(&deployment, &subject, host::now_ms() + LIFETIME_MS)).await.is_ok()
    }
}

/// A permission hook is not told the call's id, so the note is found by what is called.
fn subject(deployment: &Deployment, call: &Call) -> Option<String> {
    let parts = [call.server.as_str().into(), call.tool.as_str().into(), call.arguments.clone().ok()?];
    let name =
        deployment.keys.secret("question", &deployment.id).pseudonym(&Json::List(parts.into()).canonical());
    Some(format!("question {name}"))
}

/// Whether the client has left its question to us. Uses up the note.
pub(super) async fn take_note(deployment: &Deployment, call: &Call) -> Result<bool> {
    let Some(subject) = deployment.config.wrapping.as_ref().and_then(|_| subject(deployment, call)) else {
        return Ok(false);
    };
    let wanted = subject.clone();
    if deployment.store.look_up(move |store| store.sessions().sealed(&wanted)).await?.is_empty() {
        return Ok(false);
    }
    let deployment = deployment.clone();
    blocking(move || keep(&deployment, &subject, 0)).await.map(|()| true)
}

fn keep(deployment: &Deployment, subject: &str, expires_ms: i64) -> Result<()> {
    let note = Sealed { name: String::new(), body: String::new() };
    deployment.store.sessions().keep_sealed(subject, &[note], expires_ms)
}
