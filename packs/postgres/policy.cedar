// The policy sees each text of SQL as `read`, `write` or `unknown`.

@id("postgres")
@reason("the call fits its contract")
permit (principal, action, resource);

@id("write")
@reason("this SQL changes or locks something")
forbid (principal, action, resource)
when { context.params has sql && context.params.sql == "write" }
unless { context.approval_level >= 1 };

@id("unknown")
@reason("this SQL could not be parsed, or calls a function that is not known to only read")
forbid (principal, action, resource)
when { context.params has sql && context.params.sql == "unknown" }
unless { context.approval_level >= 1 };

@id("not-all-reads")
@reason("not all of these queries are known to only read")
forbid (principal, action == Action::"postgres.advise", resource)
unless { ["read"].containsAll(context.params.queries) || context.approval_level >= 1 };
