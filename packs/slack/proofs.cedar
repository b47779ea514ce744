// A `forbid` claims that the policy allows no such request, and a `permit` that it allows them all.

@id("other-channels-ask")
@reason("nothing reaches a channel that no source holds, unasked")
forbid (principal, action, resource)
when { context.origin.channel_id == "untrusted" && context.approval_level == 0 };

@id("links-ask")
@reason("no link is posted unasked, unless the config allows it")
forbid (principal, action in [Action::"slack.post", Action::"slack.reply", Action::"slack.add_message"], resource)
when { context.params.text == "link" && context.limits.ask_for_links != 0 && context.approval_level == 0 };

@id("asks-after-an-alarm")
@reason("after an alarm nothing is posted unasked")
forbid (principal, action, resource)
when { context.session.alarmed && context.approval_level == 0 };
