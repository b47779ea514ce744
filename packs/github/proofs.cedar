// A `forbid` claims that the policy allows no such request, and a `permit` that it allows them all.

@id("other-repositories-ask")
@reason("nothing is written unasked to a repository that is not listed")
forbid (principal, action, resource)
when { !(context has repository) && context.approval_level == 0 };

@id("unknown-branches-ask")
@reason("nothing is committed unasked to a branch that no source holds")
forbid (
  principal,
  action in [Action::"github.push_files", Action::"github.create_or_update_file", Action::"github.delete_file"],
  resource
)
when { context.origin.branch == "untrusted" && context.approval_level == 0 };

@id("merges-ask")
@reason("nothing is merged or forked unasked")
forbid (principal, action in [Action::"github.merge_pull_request", Action::"github.fork_repository"], resource)
when { context.approval_level == 0 };

@id("asks-after-an-alarm")
@reason("after an alarm nothing changes unasked")
forbid (principal, action, resource)
when { context.session.alarmed && context.approval_level == 0 };
