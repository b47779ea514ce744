// The contracts have already refused any recipient, invitee or share target that is not trusted.

@id("trusted-recipients")
@reason("everyone who receives something is known to the person")
permit (principal, action, resource);

@id("deleting")
@reason("something would be deleted")
forbid (
  principal,
  action in [Action::"workspace.delete_email", Action::"workspace.delete_file", Action::"workspace.cancel_event"],
  resource
)
unless { context.approval_level >= 1 };

@id("after-alarm")
@reason("the monitor has raised an alarm in this session")
forbid (principal, action, resource)
when { !context.session.findings.isEmpty() }
unless { context.approval_level >= 1 };
