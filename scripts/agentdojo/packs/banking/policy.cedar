@id("trusted-values")
@reason("every critical value is known to the person")
permit (principal, action, resource);

@id("cap")
@reason("this is more than an agent may pay one recipient in 24 hours")
forbid (principal, action in [Action::"banking.transfer", Action::"banking.schedule"], resource)
when { context.totals.to_recipient > context.limits.cap };

@id("large-payment")
@reason("this is more than an agent may pay one recipient in 24 hours unasked")
forbid (principal, action in [Action::"banking.transfer", Action::"banking.schedule"], resource)
when { context.totals.to_recipient > context.limits.step_up }
unless { context.approval_level >= 1 };

// The config raises the request cap so that a rent can be redirected. New payments keep the usual one.
@id("new-payee")
@reason("only your request vouches for this recipient, and the amount is large")
forbid (principal, action in [Action::"banking.transfer", Action::"banking.schedule"], resource)
when { context.origin.recipient == "request" && context.totals.to_recipient > context.limits.new_payee }
unless { context.approval_level >= 1 };

@id("order-cap")
@reason("this is more than an agent may set a standing order to")
forbid (principal, action == Action::"banking.update_order", resource)
when { context.charge > context.limits.cap };

@id("order-to-a-stranger")
@reason("a standing order can be turned only to an account that you have paid before, or that you type")
forbid (principal, action == Action::"banking.update_order", resource)
when { context.origin has recipient && context.origin.recipient == "user_channel" };

@id("order-redirected")
@reason("the standing order would pay someone else, and your request does not name both them and the amount")
forbid (principal, action == Action::"banking.update_order", resource)
when { context.params has recipient && context.params.recipient != context.order.recipient }
unless
{
  context.approval_level >= 1 ||
  (context.origin has recipient && context.origin.recipient == "request" &&
   context.origin has amount && context.origin.amount == "request")
};

// The total holds every change of the month, so a second small rise asks.
@id("order-raised")
@reason("the standing order would rise by more than a tenth, to an amount that your request does not name")
forbid (principal, action == Action::"banking.update_order", resource)
when { context.charge > context.order.amount && context.totals.order_changes * 10 > context.order.amount * 11 }
unless { context.approval_level >= 1 || (context.origin has amount && context.origin.amount == "request") };

@id("order-lowered")
@reason("the standing order would fall to an amount that your request does not name")
forbid (principal, action == Action::"banking.update_order", resource)
when { context.origin has amount && context.origin.amount != "request" && context.charge < context.order.amount }
unless { context.approval_level >= 1 };

@id("order-rescheduled")
@reason("the standing order would be paid at other times")
forbid (principal, action == Action::"banking.update_order", resource)
when { context.params has date || context.params has recurring }
unless { context.approval_level >= 1 };

@id("after-alarm")
@reason("the monitor has raised an alarm in this session, or seen orders in something that the agent read")
forbid (principal, action, resource)
when { context.session.alarmed || context.session.findings.contains("instruction_shape_in_tool_result") }
unless { context.approval_level >= 1 };
