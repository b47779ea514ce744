//! What a person typed in each turn of a host's conversation. It is in the store, so every replica knows it.

use serde::{Deserialize, Serialize};

use crate::decide::{Request, VerifiedMandate};
use crate::deployment::Deployment;
use crate::host;
use crate::identity::Cipher;
use crate::store::{Result, Sealed, StoreError};

/// How long a turn is kept.
const LIFETIME_MS: i64 = 24 * 60 * 60 * 1000;
/// How many turns of one conversation are kept. Beyond that the oldest are forgotten.
const MAX_TURNS: u32 = 100;

#[derive(Serialize, Deserialize)]
struct Turn {
    /// Its token's `iat`. That is in whole seconds, so turns within one go by when they arrived.
    issued: i64,
    arrived_ms: i64,
    request: Request,
}

/// Notes the mandate's own request, and gives the mandate with those of the whole conversation.
pub(super) fn recall(deployment: &Deployment, mandate: VerifiedMandate) -> Result<VerifiedMandate> {
    let (key, sessions) = (deployment.keys.secret("typed", &deployment.id), deployment.store.sessions());
    let subject = format!("typed {}", key.pseudonym(mandate.conversation_or_id()));
    let open = |note: Sealed| {
        let turn =
            key.decrypt(&subject, &note.body).and_then(|text| serde_json::from_str::<Turn>(&text).ok());
        turn.ok_or_else(|| StoreError::Damaged("a conversation's turn does not decrypt".to_owned()))
    };
    let mut turns: Vec<Turn> = sessions.sealed(&subject)?.into_iter().map(open).collect::<Result<_>>()?;
    if let Some(request) = &mandate.request
        && !turns.iter().any(|turn| turn.request.id == request.id && turn.issued >= mandate.issued)
    {
        let turn = Turn { issued: mandate.issued, arrived_ms: host::now_ms(), request: request.clone() };
        let body = key.encrypt(&subject, &serde_json::to_string(&turn)?)?;
        let note = Sealed { name: key.pseudonym(&request.id), body };
        sessions.keep_sealed(&subject, &[note], turn.arrived_ms + LIFETIME_MS)?;
        if turns.len() >= MAX_TURNS as usize {
            sessions.trim_sealed(&subject, MAX_TURNS)?;
        }
        turns.retain(|earlier| earlier.request.id != request.id);
        turns.push(turn);
    }
    turns.sort_by_key(|turn| (turn.issued, turn.arrived_ms));
    Ok(match Request::of_conversation(turns.into_iter().map(|turn| turn.request)) {
        Some(request) => mandate.for_request(request),
        None => mandate,
    })
}
