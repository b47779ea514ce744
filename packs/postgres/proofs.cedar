// A `forbid` claims that the policy allows no such request, and a `permit` that it allows them all.

@id("writes-ask")
@reason("SQL that writes, or that could not be understood, never runs unasked")
forbid (principal, action, resource)
when { context.params has sql && ["write", "unknown"].contains(context.params.sql) && context.approval_level == 0 };

@id("approved-sql-runs")
@reason("the person can approve any SQL")
permit (principal, action, resource)
when { context.approval_level >= 1 };
