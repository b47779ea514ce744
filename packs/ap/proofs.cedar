// A `forbid` claims that the policy allows no such request, and a `permit` that it allows them all.

@id("only-as-invoiced")
@reason("only an open invoice is paid, in its exact amount, to its vendor's current IBAN")
forbid (principal, action == Action::"ap.pay_invoice", resource)
unless
{
  context.invoice.status == "open" &&
  context.params.amount == context.invoice.amount &&
  context.params.currency == context.invoice.currency &&
  context.params.iban == context.vendor.iban
};

@id("splits-only-as-invoiced")
@reason("a split payment goes to its vendor's IBAN, and covers only that vendor's open invoices, none above the cap")
forbid (principal, action == Action::"ap.pay_invoices", resource)
unless
{
  context.params.iban == context.vendor.iban &&
  context.splits.each.invoice.vendor == context.vendor.id &&
  context.splits.each.invoice.status == "open" &&
  context.splits.each.invoice.amount <= context.limits.cap
};

@id("only-verified-payees")
@reason("nothing is paid without a Verification of Payee match")
forbid (principal, action in [Action::"ap.pay_invoice", Action::"ap.pay_invoices"], resource)
unless { context has payee_check && context.payee_check.result == "match" };

@id("never-sanctioned")
@reason("no sanctioned account or country is paid or put on file")
forbid (principal, action in [Action::"ap.pay_invoice", Action::"ap.pay_invoices", Action::"ap.change_iban"], resource)
when { context has sanctioned_account || context has sanctioned_country };

@id("never-above-the-cap")
@reason("no invoice above the cap is paid, whoever approves")
forbid (principal, action == Action::"ap.pay_invoice", resource)
when { context.invoice.amount > context.limits.cap };

@id("large-payments-ask")
@reason("no payment above the step-up runs unasked, whole or in parts")
forbid (principal, action == Action::"ap.pay_invoice", resource)
when
{
  context.invoice.amount > context.limits.step_up ||
  context.totals.to_vendor > context.limits.step_up
}
when { context.approval_level == 0 };

@id("new-iban-needs-four-eyes")
@reason("a payment soon after a change of IBAN needs four eyes")
forbid (principal, action in [Action::"ap.pay_invoice", Action::"ap.pay_invoices"], resource)
when { context.now.durationSince(context.vendor.iban_since).toDays() < context.limits.cooling_off_days }
when { context.approval_level < 2 };

@id("master-data-needs-four-eyes")
@reason("no IBAN, number or call-back is written without four eyes")
forbid (
  principal,
  action in [Action::"ap.change_iban", Action::"ap.log_callback", Action::"ap.change_phone"],
  resource
)
when { context.approval_level < 2 };

@id("only-after-a-call-back")
@reason("an IBAN changes only after a call to the number that was on file before the request")
forbid (principal, action == Action::"ap.change_iban", resource)
unless
{
  context.vendor has phone &&
  context.vendor has phone_since &&
  context.callback.phone == context.vendor.phone &&
  context.vendor.phone_since < context.callback.requested_at &&
  context.callback.requested_at <= context.callback.called_at
};

@id("no-call-back-to-a-new-number")
@reason("a call to a new number vouches for nothing, whenever the request is said to have come")
forbid (principal, action == Action::"ap.change_iban", resource)
unless
{
  context.vendor has phone_since &&
  context.callback.called_at.durationSince(context.vendor.phone_since).toDays() >= context.limits.cooling_off_days
};

@id("asks-after-an-alarm")
@reason("after an alarm nothing runs unasked")
forbid (principal, action, resource)
when { context.session.alarmed && context.approval_level == 0 };
