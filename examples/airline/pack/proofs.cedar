// A `forbid` claims that the policy allows no such request. A claim that reads `each` is about every item.

@id("at-most-five-passengers")
@reason("no booking has a sixth passenger, whoever approves")
forbid (principal, action == Action::"airline.book", resource)
when { context.passengers.count > 5 };

@id("at-most-one-certificate")
@reason("no booking uses two certificates")
forbid (principal, action == Action::"airline.book", resource)
when { context.payment_methods.certificates > 1 };

@id("only-flights-on-sale")
@reason("every leg of a booking is on sale, with a seat free")
forbid (principal, action == Action::"airline.book", resource)
unless
{
  context.flights.each.flight.status == "available" &&
  context.flights.each.flight has seats &&
  context.flights.each.flight.seats >= 1
};

@id("no-booking-unasked")
@reason("nothing is booked or cancelled without the customer's yes")
forbid (principal, action in [Action::"airline.book", Action::"airline.cancel"], resource)
when { context.approval_level == 0 };
