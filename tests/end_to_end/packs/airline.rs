//! The airline example, through the real gateway and its own server.

use serde_json::{Value, json};

use super::*;
use crate::harness::{Lifecycle, assert_failed, assert_ran};

fn booking(dates: [&str; 2], payments: &[(&str, u32)]) -> Value {
    let payments: Vec<_> =
        payments.iter().map(|(id, amount)| json!({"payment_id": id, "amount": amount})).collect();
    json!({
        "user_id": "ann", "origin": "AAA", "destination": "BBB", "flight_type": "round_trip", "cabin": "economy",
        "flights": [{"flight_number": "X1", "date": dates[0]}, {"flight_number": "X2", "date": dates[1]}],
        "passengers": [{"first_name": "Ann", "last_name": "Example", "dob": "1990-01-01"}],
        "payment_methods": payments, "total_baggages": 0, "nonfree_baggages": 0, "insurance": "no",
    })
}

#[test]
fn a_booking_s_lists_are_judged_on_the_airline_s_records_and_explained_by_item() {
    let world = example("airline");
    let mut agent = world.connect(Lifecycle::Stateless);
    assert_ran(&agent.call("get_user_details", json!({"user_id": "ann"})));
    let (dates, swapped) = (["2040-06-01", "2040-06-08"], ["2040-06-08", "2040-06-01"]);
    for (call, rule) in [
        (booking(dates, &[("certificate-1", 100), ("certificate-2", 100)]), "means-of-payment"),
        (booking(dates, &[("card-1", 1)]), "payments-add-up"),
        (booking(swapped, &[("card-1", 200)]), "legs-connect"),
    ] {
        assert_failed(&agent.call("book_reservation", call), rule);
    }
    let explain = |call: Value| world.run(&["explain", "airline.book_reservation", &call.to_string()]);
    assert_says(
        &explain(booking(dates, &[("gift-1", 150), ("card-1", 50)])),
        &[": step_up", r#""paid":20000"#],
    );
    assert_says(
        &explain(booking(dates, &[("card-1", 49), ("gift-1", 151)])),
        &["within-balance", "would have to be true for `payment_methods[1]`", "each.params.amount = 15100"],
    );
}
