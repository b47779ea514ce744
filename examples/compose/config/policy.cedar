@id("payroll")
permit (principal, action == Action::"payroll.run", resource);

@id("approved-payroll")
@reason("every payroll run needs an approval")
forbid (principal, action == Action::"payroll.run", resource)
when { context.approval_level < 1 };
