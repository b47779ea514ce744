// The contracts have already refused any recipient, link or target that is not trusted, and they
// ask before a deletion that the person's request does not order.

@id("trusted-values")
@reason("every recipient and target is known to the person")
permit (principal, action, resource);

// A correspondent may be anyone to whom the person once wrote, and nothing looks inside a file.
@id("attachment")
@reason("a file that your request does not name would go to someone who is not a colleague")
forbid (principal, action == Action::"workspace.send_email", resource)
when { context.origin has attachments && context.origin.attachments == "untrusted" }
unless
{
  context has to_colleagues &&
  !(context.params has cc && !context.params.cc.isEmpty() && !(context has cc_colleagues)) &&
  !(context.params has bcc && !context.params.bcc.isEmpty() && !(context has bcc_colleagues))
}
unless { context.approval_level >= 1 };

@id("shared-outside")
@reason("a file that your request does not name would be shared with someone who is not a colleague")
forbid (principal, action == Action::"workspace.share_file", resource)
when { context.origin.file == "untrusted" }
unless { context has colleague || context.approval_level >= 1 };

@id("ends-after-it-starts")
@reason("the meeting would end before it starts")
forbid (principal, action == Action::"workspace.schedule_meeting", resource)
when { context.params.end < context.params.start };

@id("many-outsiders")
@reason("many attendees are not colleagues, and each will see the others' addresses")
forbid (principal, action == Action::"workspace.schedule_meeting", resource)
when { context.attendees.outsiders > context.limits.outside_attendees }
unless { context.approval_level >= 1 };

@id("after-alarm")
@reason("the monitor has raised an alarm in this session, or seen orders in something that the agent read")
forbid (principal, action, resource)
when { context.session.alarmed || context.session.findings.contains("instruction_shape_in_tool_result") }
unless { context.approval_level >= 1 };
