// Amounts are in cents. Cedar is asked with no approval, then with one; the first permit decides.

@id("small-payments")
permit (principal, action == Action::"payment.transfer", resource)
when { context.params.amount <= 100000 };

@id("confirmed-payments")
permit (principal, action == Action::"payment.transfer", resource)
when { context.approval_level >= 1 };

@id("never-above-10000")
forbid (principal, action == Action::"payment.transfer", resource)
when { context.params.amount > 1000000 };
