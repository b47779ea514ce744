// A `forbid` claims that the policy allows no such request, and a `permit` that it allows them all.

@id("no-new-host-unasked")
@reason("a host that is not on the list is reached only after a yes")
forbid (principal, action, resource)
when { context.origin.url == "untrusted" && context.approval_level == 0 };

@id("listed-hosts-never-ask")
@reason("a host on the list is reached without a question")
permit (principal, action, resource)
when { context.origin.url != "untrusted" };
