//! What becomes of an open request when its mandate is revoked.

use std::pin::pin;
use std::sync::Arc;

use tokio::time::Instant;

use super::Proxy;
use crate::decide::Denial;
use crate::gateway::REVOCATION_POLL;
use crate::mcp::clients::ClientRequest;
use crate::mcp::wire::{self, Reply, code};

impl Proxy {
    /// Answers a request, or else tells its client at once that its mandate has been revoked.
    ///
    /// A tool call that has left is not cancelled, since its outcome would then be unknown. Its result is withheld.
    pub(super) async fn answer_unless_revoked(self: &Arc<Self>, request: &mut ClientRequest) -> Reply {
        let Some(mandate) = request.mandate.clone() else { return self.answer(request).await };
        let (id, sink, is_call) = (request.id.clone(), request.sink.clone(), request.method == "tools/call");
        // The end of a stateless client's response cancels its request, so the work gets a token of its own.
        let (work, started) = (request.session.gone.child_token(), Instant::now());
        let by_client = std::mem::replace(&mut request.cancelled, work.clone());
        let mut is_answered = false;
        let reply = {
            let mut answering = pin!(self.answer(request));
            tokio::select! {
                biased;
                () = by_client.cancelled() => {
                    work.cancel();
                    answering.await
                }
                reply = &mut answering => reply,
                denial = self.gateway.revoked(Some(&mandate)) => {
                    let refusal = refusal(&denial, is_call);
                    sink.respond(Some(&id), &refusal).await;
                    if !is_call {
                        work.cancel();
                    }
                    drop(answering.await);
                    is_answered = true;
                    refusal
                }
            }
        };
        if is_answered {
            // No second response is sent for a cancelled request.
            request.cancelled.cancel();
        } else if started.elapsed() >= REVOCATION_POLL
            && let Some(denial) = self.gateway.revocation_of(&mandate).await
        {
            request.pending_reply = None;
            return refusal(&denial, is_call);
        }
        reply
    }
}

fn refusal(denial: &Denial, is_call: bool) -> Reply {
    if !is_call {
        return Err(wire::error(code::INTERNAL_ERROR, denial.to_string()));
    }
    Ok(super::call::refusal(format!(
        "{denial}. If this call had left, it may have run; its result is withheld"
    )))
}
