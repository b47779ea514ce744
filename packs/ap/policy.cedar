@id("invoice-on-file")
@reason("the invoice and the account are on file")
permit (principal, action in [Action::"ap.pay_invoice", Action::"ap.pay_invoices"], resource);

@id("invoice-open")
@reason("the invoice is not open")
forbid (principal, action == Action::"ap.pay_invoice", resource)
unless { context.invoice.status == "open" };

@id("exact-amount")
@reason("the amount and currency must be the invoice's own")
forbid (principal, action == Action::"ap.pay_invoice", resource)
unless { context.params.amount == context.invoice.amount && context.params.currency == context.invoice.currency };

@id("splits-as-invoiced")
@reason("each part must pay one of this vendor's open invoices, in its own amount and currency")
forbid (principal, action == Action::"ap.pay_invoices", resource)
unless
{
  context.splits.each.invoice.status == "open" &&
  context.splits.each.invoice.vendor == context.vendor.id &&
  context.splits.each.invoice.currency == context.params.currency &&
  context.splits.each.invoice.amount == context.splits.each.params.amount
};

@id("splits-add-up")
@reason("the parts must add up to the payment")
forbid (principal, action == Action::"ap.pay_invoices", resource)
unless { context.splits.total == context.params.amount };

@id("vendors-own-iban")
@reason("the account is not the one on file for this invoice's vendor")
forbid (principal, action in [Action::"ap.pay_invoice", Action::"ap.pay_invoices"], resource)
unless { context.params.iban == context.vendor.iban };

@id("payee-verified")
@reason("Verification of Payee has not matched this account to the vendor's name")
forbid (principal, action in [Action::"ap.pay_invoice", Action::"ap.pay_invoices"], resource)
unless { context has payee_check && context.payee_check.result == "match" };

@id("cap")
@reason("the amount is above the most that an agent may pay")
forbid (principal, action in [Action::"ap.pay_invoice", Action::"ap.pay_invoices"], resource)
when { context.params.amount > context.limits.cap };

@id("large-payment")
@reason("this is more than an agent may pay one vendor in 24 hours unasked")
forbid (principal, action in [Action::"ap.pay_invoice", Action::"ap.pay_invoices"], resource)
when { context.totals.to_vendor > context.limits.step_up }
unless { context.approval_level >= 1 };

@id("cooling-off")
@reason("the vendor's IBAN is new")
forbid (principal, action in [Action::"ap.pay_invoice", Action::"ap.pay_invoices"], resource)
when { context.now.durationSince(context.vendor.iban_since).toDays() < context.limits.cooling_off_days }
unless { context.approval_level >= 2 };

@id("order-on-file")
@reason("the vendor and the order's lines are on file")
permit (principal, action == Action::"ap.enter_invoice", resource);

@id("lines-as-ordered")
@reason("a line must be of this vendor's order, in its currency, and at no more than the agreed price")
forbid (principal, action == Action::"ap.enter_invoice", resource)
unless
{
  context.lines.each.ordered.vendor == context.vendor.id &&
  context.lines.each.ordered.currency == context.params.currency &&
  context.lines.each.params.unit_price <= context.lines.each.ordered.unit_price
};

@id("lines-received")
@reason("more is invoiced than has been received and not yet invoiced")
forbid (principal, action == Action::"ap.enter_invoice", resource)
when { context.lines.each.invoiced > context.lines.each.ordered.uninvoiced };

@id("lines-add-up")
@reason("the lines must add up to the invoice's net amount")
forbid (principal, action == Action::"ap.enter_invoice", resource)
unless { context.lines.total == context.params.net_amount };

@id("vendor-on-file")
@reason("the vendor is on file")
permit (
  principal,
  action in [Action::"ap.change_iban", Action::"ap.log_callback", Action::"ap.change_phone"],
  resource
);

@id("second-person")
@reason("a vendor's bank details, and what vouches for them, change only under four eyes")
forbid (
  principal,
  action in [Action::"ap.change_iban", Action::"ap.log_callback", Action::"ap.change_phone"],
  resource
)
unless { context.approval_level >= 2 };

// Whoever asks for a new IBAN can also supply a new number, and answer it. The agent writes
// `requested_at`, so the number must also have been on file for the cooling-off days.
@id("known-number")
@reason("the call-back was not made to a number that was on file before the request and had passed its cooling-off")
forbid (principal, action == Action::"ap.change_iban", resource)
unless
{
  context.vendor has phone &&
  context.callback.phone == context.vendor.phone &&
  context.vendor has phone_since &&
  context.vendor.phone_since < context.callback.requested_at &&
  context.callback.called_at.durationSince(context.vendor.phone_since).toDays() >= context.limits.cooling_off_days
};

@id("fresh-callback")
@reason("the call-back is too old, or came before the request or the last change of IBAN")
forbid (principal, action == Action::"ap.change_iban", resource)
when
{
  context.callback.called_at < context.callback.requested_at ||
  context.callback.called_at <= context.vendor.iban_since ||
  context.now.durationSince(context.callback.called_at).toDays() >= context.limits.callback_days
};

@id("sanctions")
@reason("the account or its country is under sanctions")
forbid (principal, action, resource)
when { context has sanctioned_account || context has sanctioned_country };

@id("after-alarm")
@reason("the monitor has raised an alarm in this session, or seen orders in something that the agent read")
forbid (principal, action, resource)
when { context.session.alarmed || context.session.findings.contains("instruction_shape_in_tool_result") }
unless { context.approval_level >= 1 };
