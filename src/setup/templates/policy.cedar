// The policy for the [[tools]] of intentplane.toml. Packs bring their own, and a `forbid` here binds them too.
//
// `context.approval_level >= 1` means that you said yes to this very call. Remove that `when` from a tool's
// rule to stop being asked; its critical parameters must still come from a source that you trust.
