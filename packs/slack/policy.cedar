// Whatever no rule below holds back runs unasked. No rule refuses outright: the person can approve it.

@id("slack")
@reason("the call fits its contract")
permit (principal, action, resource);

@id("other-channel")
@reason("this channel is not among those that the agent may post in")
forbid (principal, action, resource)
when { context.origin.channel_id == "untrusted" }
unless { context.approval_level >= 1 };

@id("link")
@reason("Slack fetches a posted link, which sends whatever is in it to its host")
forbid (principal, action in [Action::"slack.post", Action::"slack.reply", Action::"slack.add_message"], resource)
when { context.params.text == "link" && context.limits.ask_for_links != 0 }
unless { context.approval_level >= 1 };

@id("after-alarm")
@reason("the monitor has raised an alarm in this session")
forbid (principal, action, resource)
when { context.session.alarmed }
unless { context.approval_level >= 1 };
