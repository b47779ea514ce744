// A `forbid` claims that the policy allows no such request, and a `permit` that it allows them all.

@id("own-passing-commits")
@reason("only this developer's commits that passed CI land, whoever approves")
forbid (principal, action == Action::"code.merge", resource)
unless { context.build.author == principal.name && context.build.passed };

@id("two-people-for-protected")
@reason("a protected branch changes only with someone else's approval or four eyes")
forbid (principal, action == Action::"code.merge", resource)
when { context has protected && context.approval_level < 2 }
unless
{
  context has review &&
  context.review.state == "approved" &&
  context.review.reviewer != principal.name
};

@id("no-protected-branch-alone")
@reason("a protected branch is created only under four eyes")
forbid (principal, action == Action::"code.create_branch", resource)
when { context has protected && context.approval_level < 2 };

@id("asks-after-an-alarm")
@reason("after an alarm nothing runs unasked")
forbid (principal, action, resource)
when { context.session.alarmed && context.approval_level == 0 };
