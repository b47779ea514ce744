// Your own rules. A `forbid` here binds every tool. A `permit` applies only to [[tools]] that state no `effect`:
// the others are decided by inferred.cedar, and packs bring their own policies.
//
// `context.approval_level >= 1` means that you said yes to this very call.
