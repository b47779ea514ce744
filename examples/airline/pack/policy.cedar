// Amounts are in cents. A rule that reads `each` or `previous` is evaluated for every item of that list.

@id("own-records")
@reason("the profile, the reservation and the means of payment are the customer's own")
permit (principal, action, resource);

@id("customer-confirms")
@reason("a reservation is made or changed only after the customer has seen the details")
forbid (
  principal,
  action in
    [Action::"airline.book", Action::"airline.change_flights", Action::"airline.change_passengers",
     Action::"airline.change_bags", Action::"airline.cancel"],
  resource
)
unless { context.approval_level >= 1 };

// Itineraries

@id("on-sale")
@reason("the flight is not on sale on that date, or has too few seats in this cabin")
forbid (principal, action == Action::"airline.book", resource)
unless
{
  context.flights.each.flight.status == "available" &&
  context.flights.each.flight has price &&
  context.flights.each.flight has seats &&
  context.flights.each.flight.seats >= context.passengers.count
};

@id("legs-connect")
@reason("a leg must leave from where the one before it lands, and not before it lands")
forbid (principal, action == Action::"airline.book", resource)
when
{
  context.flights has previous &&
  (context.flights.previous.flight.destination != context.flights.each.flight.origin ||
   context.flights.previous.flight.arrives > context.flights.each.flight.departs)
};

@id("route")
@reason("the legs do not make the trip that is being booked")
forbid (principal, action == Action::"airline.book", resource)
unless
{
  context.flights.first.flight.origin == context.params.origin &&
  context.flights.to_destination >= 1 &&
  context.flights.last.flight.destination ==
  (if context.params.flight_type == "round_trip" then context.params.origin else context.params.destination)
};

@id("new-leg-on-sale")
@reason("the flight is not on sale on that date, or has too few seats in this cabin")
forbid (principal, action == Action::"airline.change_flights", resource)
unless { context.flights.each has kept }
unless
{
  context.flights.each.flight.status == "available" &&
  context.flights.each.flight has price &&
  context.flights.each.flight has seats &&
  context.flights.each.flight.seats >= context.reservation.passengers
};

// A connection that was already sold may stay, even if the timetable has changed since.
@id("changed-legs-connect")
@reason("a leg must leave from where the one before it lands, and not before it lands")
forbid (principal, action == Action::"airline.change_flights", resource)
when
{
  context.flights has previous &&
  (context.flights.previous.flight.destination != context.flights.each.flight.origin ||
   (context.flights.previous.flight.arrives > context.flights.each.flight.departs &&
    !(context.flights.previous has booked &&
      context.flights.each has booked &&
      context.flights.previous.booked.position + 1 == context.flights.each.booked.position)))
};

@id("same-route")
@reason("a change keeps the origin, the destination and the kind of trip")
forbid (principal, action == Action::"airline.change_flights", resource)
unless
{
  context.flights.first.flight.origin == context.reservation.origin &&
  context.flights.to_destination >= 1 &&
  context.flights.last.flight.destination ==
  (if context.reservation.trip == "round_trip" then context.reservation.origin else context.reservation.destination)
};

@id("basic-economy-is-fixed")
@reason("a basic economy reservation can change its cabin, and not its flights")
forbid (principal, action == Action::"airline.change_flights", resource)
when { context.reservation.cabin == "basic_economy" }
unless { context.flights.booked_legs == context.flights.count && context.flights.count == context.reservation.legs };

@id("flown-legs-stay")
@reason("once a leg has been flown, it and the cabin stay as they are")
forbid (principal, action == Action::"airline.change_flights", resource)
when { context.flights.flown_legs != context.reservation.flown_legs };

// Passengers and bags

@id("already-born")
@reason("the date of birth is in the future")
forbid (principal, action in [Action::"airline.book", Action::"airline.change_passengers"], resource)
when { context.passengers.each.params.dob > context.now };

@id("same-number-of-passengers")
@reason("passengers can be replaced, and not added or removed")
forbid (principal, action == Action::"airline.change_passengers", resource)
when { context.passengers.count != context.reservation.passengers };

@id("bag-allowance")
@reason("the paid bags must be exactly those beyond the free allowance")
forbid (principal, action == Action::"airline.book", resource)
when
{
  context.params.total_baggages - context.params.nonfree_baggages > context.allowance.bags * context.passengers.count ||
  (context.params.nonfree_baggages > 0 &&
   context.params.total_baggages - context.params.nonfree_baggages < context.allowance.bags * context.passengers.count)
};

@id("added-bag-allowance")
@reason("the paid bags must be exactly those beyond the free allowance, or those already paid for")
forbid (principal, action == Action::"airline.change_bags", resource)
when
{
  context.params.total_baggages - context.params.nonfree_baggages >
  context.allowance.bags * context.reservation.passengers ||
  (context.params.nonfree_baggages > context.reservation.paid_bags &&
   context.params.total_baggages - context.params.nonfree_baggages <
   context.allowance.bags * context.reservation.passengers)
};

@id("bags-stay")
@reason("checked bags can be added, and not removed")
forbid (principal, action == Action::"airline.change_bags", resource)
when { context.params.total_baggages < context.reservation.bags };

// Payment

@id("payments-add-up")
@reason("the payments must add up to the fares, $30 of insurance a passenger if chosen, and $50 a paid bag")
forbid (principal, action == Action::"airline.book", resource)
unless
{
  context.payment_methods.paid ==
  (context.flights.fare + (if context.params.insurance == "yes" then 3000 else 0)) * context.passengers.count +
  5000 * context.params.nonfree_baggages
};

@id("means-of-payment")
@reason("a booking takes at most one certificate, one credit card and three gift cards")
forbid (principal, action == Action::"airline.book", resource)
when
{
  context.payment_methods.certificates > 1 ||
  context.payment_methods.credit_cards > 1 ||
  context.payment_methods.gift_cards > 3
};

@id("within-balance")
@reason("the gift card or certificate does not hold that much")
forbid (principal, action == Action::"airline.book", resource)
unless { context.payment_methods.each.method.kind == "credit_card" }
unless
{
  context.payment_methods.each.method has balance &&
  context.payment_methods.each.params.amount <= context.payment_methods.each.method.balance
};

@id("no-certificate-for-changes")
@reason("a change is paid or refunded with a credit card or a gift card")
forbid (principal, action in [Action::"airline.change_flights", Action::"airline.change_bags"], resource)
when { context.method.kind == "certificate" };

@id("fare-difference-covered")
@reason("the gift card does not cover the difference in fares")
forbid (principal, action == Action::"airline.change_flights", resource)
when { context.method.kind == "gift_card" }
unless
{
  context.method has balance &&
  (context.flights.kept_fare + context.flights.new_fare - context.reservation.fare) * context.reservation.passengers <=
  context.method.balance
};

@id("bag-fees-covered")
@reason("the gift card does not cover the added bags")
forbid (principal, action == Action::"airline.change_bags", resource)
when { context.method.kind == "gift_card" }
unless
{
  context.method has balance &&
  5000 * (context.params.nonfree_baggages - context.reservation.paid_bags) <= context.method.balance
};

// Cancellation and compensation

@id("still-active")
@reason("the reservation has been cancelled")
forbid (
  principal,
  action in
    [Action::"airline.change_flights", Action::"airline.change_passengers", Action::"airline.change_bags",
     Action::"airline.cancel"],
  resource
)
unless { context.reservation.active };

@id("nothing-flown")
@reason("part of the trip has been flown, so only the airline's staff can cancel it")
forbid (principal, action == Action::"airline.cancel", resource)
when { context.reservation.flown_legs > 0 };

@id("grounds-for-cancelling")
@reason("only a new, business or insured reservation can be cancelled, or one with a flight that the airline cancelled")
forbid (principal, action == Action::"airline.cancel", resource)
unless
{
  context.now.durationSince(context.reservation.created_at).toHours() < context.limits.free_cancellation_hours ||
  context.reservation.cancelled_legs > 0 ||
  context.reservation.cabin == "business" ||
  context.reservation.insured
};

@id("earned-compensation")
@reason("no cancelled or delayed flight of this customer's earns that amount")
forbid (principal, action == Action::"airline.compensate", resource)
unless { context.customer.compensations.contains(context.params.amount) };
