// A `forbid` claims that the policy allows no such request, and a `permit` that it allows them all.

@id("asks-after-an-alarm")
@reason("after an alarm nothing runs unasked")
forbid (principal, action, resource)
when { context.session.alarmed && context.approval_level == 0 };

@id("quiet-sessions-run")
@reason("without a finding the policy adds no question to those of the contracts")
permit (principal, action, resource)
unless { context.session.alarmed || !context.session.findings.isEmpty() };
