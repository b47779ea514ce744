// `intentplane pack check --schema` shows all that `context` holds.

@id("active-contact")
@reason("the contact is active")
permit (principal, action == Action::"PACK_NAME.send", resource)
when { context.contact.active };

@id("cap")
@reason("the amount is above the most that an agent may send")
forbid (principal, action == Action::"PACK_NAME.send", resource)
when { context.params.amount > context.limits.cap };

@id("large-amount")
@reason("the amount is above what an agent may send unasked")
forbid (principal, action == Action::"PACK_NAME.send", resource)
when { context.params.amount > context.limits.step_up }
unless { context.approval_level >= 1 };
