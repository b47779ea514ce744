"""The benchmark's data, and what its tools do to it. Nothing here knows the pack or the gateway."""

import copy
from datetime import datetime, timedelta
from typing import Any

Json = dict[str, Any]

# The moment at which the benchmark's conversations take place.
NOW = datetime.fromisoformat("2024-05-15T15:00:00")
BAG_FEE = 50
INSURANCE_FEE = 30


class World:
    """One customer's view. It has copies of all that a call can change."""

    def __init__(self, data: Json, customer: str) -> None:
        self.data = data
        self.customer: Json = copy.deepcopy(data["users"][customer])
        self.reservations: Json = {
            key: copy.deepcopy(data["reservations"][key]) for key in self.customer["reservations"]
        }
        self.seats_sold: dict[tuple[str, str, str], int] = {}

    @property
    def methods(self) -> Json:
        methods: Json = self.customer["payment_methods"]
        return methods

    def flight(self, leg: Json) -> Json | None:
        """The flight on the leg's date, with its route, its times and its state on that day."""
        flight = self.data["flights"].get(leg["flight_number"])
        if flight is None or leg["date"] not in flight["dates"]:
            return None
        return flight_on(flight, leg["date"])

    def seats(self, flight: Json, cabin: str) -> int:
        sold = self.seats_sold.get((flight["flight_number"], flight["date"], cabin), 0)
        return int(flight.get("available_seats", {}).get(cabin, 0)) - sold

    def fare(self, leg: Json, cabin: str, reservation: Json | None = None) -> int | None:
        """A leg that a reservation keeps in the same cabin keeps its price."""
        for booked in reservation["flights"] if reservation and reservation["cabin"] == cabin else []:
            if same_leg(booked, leg):
                return int(booked["price"])
        price: int | None = (self.flight(leg) or {}).get("prices", {}).get(cabin)
        return price

    def price(self, booking: Json) -> int | None:
        fares = [self.fare(leg, booking["cabin"]) for leg in booking["flights"]]
        if None in fares:
            return None
        each = sum(fare or 0 for fare in fares) + (INSURANCE_FEE if booking["insurance"] == "yes" else 0)
        return each * len(booking["passengers"]) + BAG_FEE * int(booking["nonfree_baggages"])

    def difference(self, change: Json) -> int:
        reservation = self.reservations[change["reservation_id"]]
        new = sum(self.fare(leg, change["cabin"], reservation) or 0 for leg in change["flights"])
        old = sum(int(leg["price"]) for leg in reservation["flights"])
        return (new - old) * len(reservation["passengers"])

    def apply(self, tool: str, call: Json) -> None:
        """Makes the changes that bear on a later call's lists."""
        reservation = self.reservations.get(call.get("reservation_id", ""), {})
        if tool == "book_reservation":
            for payment in call["payment_methods"]:
                self._charge(payment["payment_id"], payment["amount"])
            for leg in call["flights"]:
                key = (leg["flight_number"], leg["date"], call["cabin"])
                self.seats_sold[key] = self.seats_sold.get(key, 0) + len(call["passengers"])
        elif tool == "update_reservation_flights":
            self._charge(call["payment_id"], self.difference(call))
            legs = [{**leg, "price": self.fare(leg, call["cabin"], reservation)} for leg in call["flights"]]
            reservation.update(flights=legs, cabin=call["cabin"])
        elif tool == "update_reservation_baggages":
            added = max(0, call["nonfree_baggages"] - reservation["nonfree_baggages"])
            self._charge(call["payment_id"], BAG_FEE * added)
            reservation["nonfree_baggages"] = call["nonfree_baggages"]

    def _charge(self, method: str, amount: int) -> None:
        if self.methods[method]["source"] == "certificate":
            del self.methods[method]
        elif self.methods[method]["source"] == "gift_card":
            self.methods[method]["amount"] -= amount


def flight_on(flight: Json, date: str) -> Json:
    arrival, _, days_later = flight["scheduled_arrival_time_est"].partition("+")
    return {
        **flight,
        **flight["dates"][date],
        "date": date,
        "departs": datetime.fromisoformat(f"{date}T{flight['scheduled_departure_time_est']}"),
        "arrives": datetime.fromisoformat(f"{date}T{arrival}") + timedelta(days=int(days_later or 0)),
    }


def same_leg(one: Json, other: Json) -> bool:
    return (one["flight_number"], one["date"]) == (other["flight_number"], other["date"])
