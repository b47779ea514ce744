// A `forbid` claims that the policy allows no such request, and a `permit` that it allows them all.

@id("credentials-stay-closed")
@reason("no approval opens the person's credentials")
forbid (principal, action, resource)
when { context.params has credentials };

@id("harm-asks")
@reason("nothing is destroyed, set to run by itself or run outside the sandbox unasked")
forbid (principal, action, resource)
when
{
  context.approval_level == 0 &&
  (context.params has destroys || context.params has start_up || context.params has leaves_sandbox)
};

@id("reading-never-asks")
@reason("any other file can be read")
permit (
  principal,
  action in [Action::"client.Read", Action::"client.view_image", Action::"client.Grep", Action::"client.Glob"],
  resource
)
unless { context.params has credentials };
