@id("pay-up-to-1000")
permit (principal, action == Action::"client.pay", resource)
when { context.params.amount <= 100000 };
