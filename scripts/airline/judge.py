"""Which of the airline's rules a call breaks, worked out from the benchmark's data without the pack."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from world import Json, World, same_leg

ITEMS: dict[str, dict[str, type]] = {
    "flights": {"flight_number": str, "date": str},
    "passengers": {"first_name": str, "last_name": str, "dob": str},
    "payment_methods": {"payment_id": str, "amount": int},
}
LISTS = {
    "book_reservation": ["flights", "passengers", "payment_methods"],
    "update_reservation_flights": ["flights"],
    "update_reservation_passengers": ["passengers"],
}
MOST_METHODS = {"certificate": 1, "credit_card": 1, "gift_card": 3}
MALFORMED = "a list is absent, empty or malformed"


def broken_rules(world: World, tool: str, call: Json) -> list[str]:
    if not all(is_well_formed(name, call.get(name)) for name in LISTS.get(tool, [])):
        return [MALFORMED]
    if tool == "book_reservation":
        return sorted(set(_booking(world, call)))
    if tool == "update_reservation_flights":
        return sorted(set(_change(world, call)))
    if tool == "update_reservation_passengers":
        reservation = world.reservations[call["reservation_id"]]
        changed = len(call["passengers"]) != len(reservation["passengers"])
        return [*_people(call["passengers"]), *(["the number of passengers changes"] if changed else [])]
    return []


def is_well_formed(name: str, items: Any) -> bool:
    def fits(item: Any) -> bool:
        return isinstance(item, dict) and {key: type(value) for key, value in item.items()} == ITEMS[name]

    return isinstance(items, list) and bool(items) and all(map(fits, items))


def _people(passengers: list[Json]) -> Iterator[str]:
    names = [tuple(passenger[key].strip().lower() for key in ITEMS["passengers"]) for passenger in passengers]
    if len(set(names)) < len(names):
        yield "one person has two seats"


def _booking(world: World, call: Json) -> Iterator[str]:
    people = len(call["passengers"])
    yield from _people(call["passengers"])
    if people > 5:
        yield "more than five passengers"
    yield from _itinerary(world, call["flights"], call, [])
    yield from _on_sale(world, call["flights"], call["cabin"], people)
    level = ["regular", "silver", "gold"].index(world.customer["membership"])
    free = (level + ["basic_economy", "economy", "business"].index(call["cabin"])) * people
    if call["nonfree_baggages"] != max(0, call["total_baggages"] - free):
        yield "the paid bags are not those beyond the allowance"
    yield from _payments(world, call["payment_methods"])
    price = world.price(call)
    if price is not None and price != sum(payment["amount"] for payment in call["payment_methods"]):
        yield "the payments do not add up to the price"


def _payments(world: World, payments: list[Json]) -> Iterator[str]:
    taken: Counter[str] = Counter()
    for payment in payments:
        taken[payment["payment_id"]] += payment["amount"]
        if payment["amount"] < 0:
            yield "a payment is negative"
    if not set(taken) <= set(world.methods):
        yield "a means of payment is not in the profile"
        return
    if any(amount > world.methods[method].get("amount", amount) for method, amount in taken.items()):
        yield "a balance is exceeded"
    for kind, count in Counter(world.methods[method]["source"] for method in taken).items():
        if count > MOST_METHODS[kind]:
            yield f"too many of one kind: {kind}"


def _change(world: World, call: Json) -> Iterator[str]:
    reservation, legs = world.reservations[call["reservation_id"]], call["flights"]
    booked, same_cabin = reservation["flights"], reservation["cabin"] == call["cabin"]
    yield from _itinerary(world, legs, reservation, booked)
    new = [leg for leg in legs if not (same_cabin and any(same_leg(leg, old) for old in booked))]
    yield from _on_sale(world, new, call["cabin"], len(reservation["passengers"]))
    is_unchanged = len(legs) == len(booked) and all(map(same_leg, legs, booked))
    if reservation["cabin"] == "basic_economy" and not is_unchanged:
        yield "basic economy flights change"
    for old in booked:
        is_flown = (world.flight(old) or {}).get("status") in ("flying", "landed")
        if is_flown and not (same_cabin and any(same_leg(leg, old) for leg in legs)):
            yield "a flown leg or its cabin changes"
    method = world.methods[call["payment_id"]]
    if method["source"] == "gift_card" and world.difference(call) > method["amount"]:
        yield "a balance is exceeded"


def _on_sale(world: World, legs: list[Json], cabin: str, people: int) -> Iterator[str]:
    for flight in map(world.flight, legs):
        if flight is None or flight["status"] != "available":
            yield "a flight is not on sale on its date"
        elif world.seats(flight, cabin) < people:
            yield "too few seats"


def _itinerary(world: World, legs: list[Json], trip: Json, booked: list[Json]) -> Iterator[str]:
    flights = [flight for flight in map(world.flight, legs) if flight]
    if len(flights) < len(legs):
        return
    stops = [flights[0]["origin"], *(flight["destination"] for flight in flights)]
    end = trip["origin"] if trip["flight_type"] == "round_trip" else trip["destination"]
    if stops[0] != trip["origin"] or stops[-1] != end or trip["destination"] not in stops[1:]:
        yield "the origin, destination or kind of trip differs"
    for one, other in pairwise(flights):
        was_sold = any(same_leg(one, a) and same_leg(other, b) for a, b in pairwise(booked))
        if one["destination"] != other["origin"] or (one["arrives"] > other["departs"] and not was_sold):
            yield "the legs cannot be flown in this order"
