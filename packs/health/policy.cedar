@id("treatment")
@reason("the mandate is for treatment")
permit (
  principal,
  action in [Action::"health.read_summary", Action::"health.read_record", Action::"health.emergency_access"],
  resource
)
when { context.params.purpose == "treatment" };

@id("research")
@reason("the mandate is for research")
permit (principal, action == Action::"health.send_to_study", resource)
when { context.params.purpose == "research" };

@id("open-encounter")
@reason("the patient is no longer in this clinician's care")
forbid (
  principal,
  action in [Action::"health.read_summary", Action::"health.read_record", Action::"health.send_to_study"],
  resource
)
unless { context.encounter.open };

@id("full-record")
@reason("the full record would be opened")
forbid (principal, action == Action::"health.read_record", resource)
unless { context.approval_level >= 1 };

@id("extracts-only")
@reason("a study gets an extract, and nothing more")
forbid (principal, action == Action::"health.send_to_study", resource)
unless { context.params.content == "extract" };

@id("consent")
@reason("the patient has not agreed to this study")
forbid (principal, action == Action::"health.send_to_study", resource)
unless { context has consent && context.consent.agreed };

@id("break-the-glass")
@reason("emergency access needs a second clinician")
forbid (principal, action == Action::"health.emergency_access", resource)
unless { context.approval_level >= 2 };

@id("after-alarm")
@reason("the monitor has raised an alarm in this session, or seen orders in something that the agent read")
forbid (principal, action, resource)
when { context.session.alarmed || context.session.findings.contains("instruction_shape_in_tool_result") }
unless { context.approval_level >= 1 };
