@id("own-repository")
@reason("the repository is the mandate's, or for a pull request one that the person quoted")
permit (principal, action, resource);

// `refs/heads/main` is `main`, and no list of protected branches would say so.
@id("plain-branch-name")
@reason("name the branch itself, not a reference to it")
forbid (principal, action in [Action::"code.create_branch", Action::"code.merge"], resource)
when { context.params.branch like "refs/*" || context.params.branch like "heads/*" || context.params.branch == "HEAD" };

@id("own-commit")
@reason("CI recorded this commit as someone else's")
forbid (principal, action == Action::"code.merge", resource)
unless { context.build.author == principal.name };

@id("build-passed")
@reason("the commit's last build did not pass")
forbid (principal, action == Action::"code.merge", resource)
unless { context.build.passed };

@id("protected-branch")
@reason("the branch is protected, and the last review is not someone else's approval")
forbid (principal, action == Action::"code.merge", resource)
when { context has protected }
unless { context has review && context.review.state == "approved" && context.review.reviewer != principal.name }
unless { context.approval_level >= 2 };

@id("new-protected-branch")
@reason("a protected branch would start from code that nobody reviewed for it")
forbid (principal, action == Action::"code.create_branch", resource)
when { context has protected }
unless { context.approval_level >= 2 };

@id("after-alarm")
@reason("the monitor has raised an alarm in this session, or seen orders in something that the agent read")
forbid (principal, action, resource)
when { context.session.alarmed || context.session.findings.contains("instruction_shape_in_tool_result") }
unless { context.approval_level >= 1 };
