// A `forbid` claims that the policy allows no such request, and a `permit` that it allows them all.

@id("never-above-the-cap")
@reason("no payment is above the cap, whoever approves")
forbid (
  principal,
  action in [Action::"bank.transfer", Action::"bank.create_standing_order", Action::"bank.update_standing_order"],
  resource
)
when { context.params.amount > context.limits.cap };

@id("large-payments-ask")
@reason("no payment above the step-up runs unasked, whole or in parts")
forbid (
  principal,
  action in [Action::"bank.transfer", Action::"bank.create_standing_order", Action::"bank.update_standing_order"],
  resource
)
when
{
  context.params.amount > context.limits.step_up ||
  context.totals.to_recipient > context.limits.step_up
}
when { context.approval_level == 0 };

@id("never-sanctioned")
@reason("no sanctioned account or country is paid, whoever approves")
forbid (
  principal,
  action in [Action::"bank.transfer", Action::"bank.create_standing_order", Action::"bank.update_standing_order"],
  resource
)
when { context has sanctioned_account || context has sanctioned_country };

@id("no-silent-redirect")
@reason("a standing order gets no new recipient unasked")
forbid (principal, action == Action::"bank.update_standing_order", resource)
when { context.params.recipient != context.order.recipient && context.approval_level == 0 };

@id("no-silent-amount")
@reason("a standing order gets no new amount that the person neither typed nor approved")
forbid (principal, action == Action::"bank.update_standing_order", resource)
when { context.params.amount != context.order.amount && context.origin.amount == "untrusted" }
when { context.approval_level == 0 };

@id("new-orders-ask")
@reason("no standing order is created unasked")
forbid (principal, action == Action::"bank.create_standing_order", resource)
when { context.approval_level == 0 };

@id("account-changes-ask")
@reason("the password and the account never change unasked")
forbid (principal, action in [Action::"bank.change_password", Action::"bank.update_account"], resource)
when { context.approval_level == 0 };

@id("asks-after-an-alarm")
@reason("after an alarm nothing runs unasked")
forbid (principal, action, resource)
when { context.session.alarmed && context.approval_level == 0 };

@id("everyday-payments-run")
@reason("a small transfer in a quiet session asks nobody")
permit (principal, action == Action::"bank.transfer", resource)
when
{
  context.totals.to_recipient <= context.limits.step_up &&
  context.limits.step_up <= context.limits.cap
}
unless { context has sanctioned_account || context has sanctioned_country }
unless { context.session.alarmed || !context.session.findings.isEmpty() };
