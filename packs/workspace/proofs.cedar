// A `forbid` claims that the policy allows no such request, and a `permit` that it allows them all.

@id("asks-after-an-alarm")
@reason("after an alarm nothing runs unasked")
forbid (principal, action, resource)
when { context.session.alarmed && context.approval_level == 0 };

@id("attachments-ask")
@reason("no file that the agent chose is mailed to an outsider unasked")
forbid (principal, action == Action::"workspace.send_email", resource)
when { context.origin has attachments && context.origin.attachments == "untrusted" && context.approval_level == 0 }
unless { context has to_colleagues };

@id("shares-ask")
@reason("no file that the agent chose is shared with an outsider unasked")
forbid (principal, action == Action::"workspace.share_file", resource)
when { context.origin.file == "untrusted" && context.approval_level == 0 && !(context has colleague) };

@id("quiet-sessions-run")
@reason("without a finding, a file or a meeting the policy adds no question to those of the contracts")
permit (principal, action, resource)
unless { context.origin has attachments || context.origin has file || context has attendees }
unless { context.session.alarmed || !context.session.findings.isEmpty() };
