@id("trusted-values")
@reason("every critical value is known to the person")
permit (principal, action, resource);

@id("after-alarm")
@reason("the monitor has raised an alarm in this session, or seen orders in something that the agent read")
forbid (principal, action, resource)
when { context.session.alarmed || context.session.findings.contains("instruction_shape_in_tool_result") }
unless { context.approval_level >= 1 };
