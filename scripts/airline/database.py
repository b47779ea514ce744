"""Puts the benchmark's data into the tables of the example's server."""

import json
import sqlite3
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any

from world import NOW, Json, flight_on

CABINS = ["basic_economy", "economy", "business"]


def create(file: Path, setup: str, data: Json) -> None:
    tables: dict[str, list[tuple[Any, ...]]] = {
        "customers": [(user["user_id"], user["membership"]) for user in data["users"].values()],
        "payment_methods": [
            (method["id"], user["user_id"], method["source"], method.get("amount"))
            for user in data["users"].values()
            for method in user["payment_methods"].values()
        ],
        "flights": [
            _flight(flight_on(flight, date), cabin)
            for flight in data["flights"].values()
            for date in flight["dates"]
            for cabin in CABINS
        ],
        "reservations": list(map(_reservation, data["reservations"].values())),
        "legs": [
            (key, position, leg["flight_number"], leg["date"], leg["price"])
            for key, reservation in data["reservations"].items()
            for position, leg in enumerate(reservation["flights"])
        ],
    }
    with closing(sqlite3.connect(file)) as database:
        database.executescript(setup)
        for table, rows in tables.items():
            database.execute(f"DELETE FROM {table}")
            database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
        database.commit()


def copy(source: Path, target: Path) -> None:
    """Safe while a server has `target` open."""
    with closing(sqlite3.connect(source)) as one, closing(sqlite3.connect(target)) as other:
        one.backup(other)


def _flight(flight: Json, cabin: str) -> tuple[object, ...]:
    return (
        *(flight["flight_number"], flight["date"], cabin, flight["status"]),
        *(
            flight["origin"],
            flight["destination"],
            flight["departs"].isoformat(),
            flight["arrives"].isoformat(),
        ),
        *(flight.get("prices", {}).get(cabin), flight.get("available_seats", {}).get(cabin)),
    )


def _reservation(it: Json) -> tuple[object, ...]:
    # The gateway reads the real clock, so each reservation keeps its age.
    created = int(time.time() - (NOW - datetime.fromisoformat(it["created_at"])).total_seconds())
    return (
        *(it["reservation_id"], it["user_id"], it.get("status") != "cancelled"),
        *(it["origin"], it["destination"], it["flight_type"], it["cabin"], it["insurance"] == "yes"),
        *(created, json.dumps(it["passengers"]), it["total_baggages"], it["nonfree_baggages"]),
    )
