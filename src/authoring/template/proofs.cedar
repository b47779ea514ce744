// A `forbid` claims that the policy allows no such request, and a `permit` that it allows them all.

@id("never-above-the-cap")
@reason("nothing above the cap is sent, whoever approves")
forbid (principal, action == Action::"PACK_NAME.send", resource)
when { context.params.amount > context.limits.cap };
