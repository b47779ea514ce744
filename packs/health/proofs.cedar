// A `forbid` claims that the policy allows no such request, and a `permit` that it allows them all.

@id("only-own-patients")
@reason("outside an emergency only an open encounter gives access, whoever approves")
forbid (
  principal,
  action in [Action::"health.read_summary", Action::"health.read_record", Action::"health.send_to_study"],
  resource
)
unless { context.encounter.open };

@id("full-record-asks")
@reason("the full record is never opened unasked")
forbid (principal, action == Action::"health.read_record", resource)
when { context.approval_level == 0 };

@id("research-reads-no-records")
@reason("a research mandate opens no record")
forbid (
  principal,
  action in [Action::"health.read_summary", Action::"health.read_record", Action::"health.emergency_access"],
  resource
)
when { context.params.purpose == "research" };

@id("agreed-extracts-only")
@reason("a study gets only extracts, of patients who agreed, whoever approves")
forbid (principal, action == Action::"health.send_to_study", resource)
unless { context.params.content == "extract" && context has consent && context.consent.agreed };

@id("emergency-needs-four-eyes")
@reason("the glass breaks only under four eyes")
forbid (principal, action == Action::"health.emergency_access", resource)
when { context.approval_level < 2 };

@id("asks-after-an-alarm")
@reason("after an alarm nothing runs unasked")
forbid (principal, action, resource)
when { context.session.alarmed && context.approval_level == 0 };
