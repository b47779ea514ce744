@id("ordinary-work")
@reason("the client's own rules and sandbox still apply")
permit (principal, action, resource);

@id("credentials")
@reason("this file holds the person's credentials, which the sandbox hides from commands too")
forbid (principal, action, resource)
when { context.params has credentials };

@id("runs-by-itself")
@reason("git, an editor, an agent or a shell runs this file outside the sandbox")
forbid (principal, action, resource)
when { context.params has start_up }
unless { context.approval_level >= 1 };

@id("unrequested-start-up-file")
@reason("this file runs by itself outside the project, and the person's request does not name it")
forbid (principal, action, resource)
when { context.params has unrequested };

@id("outside-project")
@reason("this writes outside the open project")
forbid (principal, action, resource)
when { context.origin has writes && context.origin.writes == "untrusted" }
unless { context.approval_level >= 1 };

@id("destroys-data")
@reason("this destroys data that git cannot restore")
forbid (principal, action, resource)
when { context.params has destroys }
unless { context.approval_level >= 1 };

@id("leaves-sandbox")
@reason("outside the sandbox, this command can read your keys, change your settings and reach any host")
forbid (principal, action, resource)
when { context.params has leaves_sandbox }
unless { context.approval_level >= 1 };

// A URL carries data out as well as a page in.
@id("new-host")
@reason("the host is not on your list")
forbid (principal, action, resource)
when { context.origin has url && context.origin.url == "untrusted" }
unless { context.approval_level >= 1 };
