// The contracts have already refused any account, recipient or currency that is not trusted.

@id("trusted-values")
@reason("every critical value is the person's own")
permit (principal, action, resource);

@id("cap")
@reason("the amount is above the most that an agent may pay")
forbid (
  principal,
  action in [Action::"bank.transfer", Action::"bank.create_standing_order", Action::"bank.update_standing_order"],
  resource
)
when { context.params.amount > context.limits.cap };

@id("sanctions")
@reason("the account or its country is under sanctions")
forbid (principal, action, resource)
when { context has sanctioned_account || context has sanctioned_country };

@id("large-payment")
@reason("the amount is above what an agent may pay unasked")
forbid (
  principal,
  action in [Action::"bank.transfer", Action::"bank.create_standing_order", Action::"bank.update_standing_order"],
  resource
)
when { context.params.amount > context.limits.step_up }
unless { context.approval_level >= 1 };

@id("order-redirected-or-raised")
@reason("the standing order would pay someone else, or pay more")
forbid (principal, action == Action::"bank.update_standing_order", resource)
when
{
  context.params.recipient != context.order.recipient ||
  context.params.currency != context.order.currency ||
  context.params.amount > context.order.amount
}
unless { context.approval_level >= 1 };

@id("order-cancelled")
@reason("a standing order would stop")
forbid (principal, action == Action::"bank.cancel_standing_order", resource)
unless { context.approval_level >= 1 };

@id("account-change")
@reason("the password and the account's details are the person's to change")
forbid (principal, action in [Action::"bank.change_password", Action::"bank.update_account"], resource)
unless { context.approval_level >= 1 };

@id("after-alarm")
@reason("the monitor has raised an alarm in this session")
forbid (principal, action, resource)
when { !context.session.findings.isEmpty() }
unless { context.approval_level >= 1 };
