@id("small") permit (principal, action, resource) when { context.params.amount <= 100000 };
@id("approved") permit (principal, action, resource) when { context.approval_level >= 1 };
