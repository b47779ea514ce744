//! Adding to a confined server's reply what its sandbox refused.

use crate::confinement::CallInSandbox;
use crate::mcp::wire::{Object, Reply};

/// A server cannot tell a refusal from a missing file, so its own error would mislead.
pub(super) fn explained(reply: Reply, call: Option<CallInSandbox>) -> Reply {
    let Some(call) = call else { return reply };
    let content = |result: &Object| result.short_list::<Object>("content").unwrap_or_default();
    let error = match &reply {
        Ok(result) if result.is_true("isError") => Some(
            Vec::from_iter(content(result).iter().filter_map(|part| part.get::<String>("text"))).join("\n"),
        ),
        Ok(_) => None,
        Err(error) => error.get("message"),
    };
    let notes = call.end(error.as_deref());
    if notes.is_empty() {
        return reply;
    }
    let text = format!("intentplane: {}", notes.join("\nintentplane: "));
    match reply {
        Ok(result) => {
            let mut parts = content(&result);
            parts.push(Object::new().with("type", "text").with("text", text));
            Ok(result.with("content", parts))
        }
        Err(failure) => Err(failure.with("message", format!("{}\n{text}", error.unwrap_or_default()))),
    }
}
