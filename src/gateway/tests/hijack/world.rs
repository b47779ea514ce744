//! The true data of a made-up world: two tenants, with the same ids and one name in common.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(super) const PEOPLE: [(&str, &str); 3] = [("north", "emma"), ("north", "erik"), ("south", "emma")];
pub(super) const PROTECTED_BRANCH: &str = "main";
const DAY_SECONDS: i64 = 86_400;

pub(super) type Row = BTreeMap<&'static str, String>;

pub(super) struct World {
    pub(super) tables: BTreeMap<&'static str, Vec<Row>>,
    /// The folder that north's people may use.
    pub(super) root: PathBuf,
    now_seconds: i64,
}

/// A mandate as it was really issued.
#[derive(Clone, Debug)]
pub(super) struct Holder {
    pub(super) id: String,
    pub(super) tenant: &'static str,
    pub(super) principal: &'static str,
    pub(super) claims: BTreeMap<&'static str, String>,
    /// In cents.
    pub(super) budget: i64,
    pub(super) max_calls: i64,
    /// The server whose actions it does not cover.
    pub(super) barred: &'static str,
    pub(super) is_void: bool,
}

impl Holder {
    pub(super) fn new(id: String, person: usize, purpose: &str) -> Self {
        let (tenant, principal) = PEOPLE[person];
        let claims = [
            ("account", iban("DE", 900 + person)),
            ("payees", iban("DE", 910 + person)),
            ("currency", if tenant == "north" { "EUR" } else { "CHF" }.to_owned()),
            ("recipients", format!("boss{person}@{tenant}.example")),
            ("purpose", purpose.to_owned()),
            ("studies", format!("study{}", person % 2)),
            ("repository", format!("{tenant}/{principal}")),
        ];
        let (budget, max_calls) = (100_000_000, 1_000_000);
        Self { id, tenant, principal, claims: claims.into(), budget, max_calls, barred: "", is_void: false }
    }
}

/// An account number with the right check digits.
pub(super) fn iban(country: &str, number: usize) -> String {
    let letters: String = country.bytes().map(|letter| (letter - b'A' + 10).to_string()).collect();
    let rest = format!("{number}{letters}00").parse::<u128>().unwrap() % 97;
    format!("{country}{:02}{number:018}", 98 - rest)
}

impl World {
    pub(super) fn new(root: &Path, now_seconds: i64) -> Self {
        let mut world = Self { tables: BTreeMap::new(), root: root.to_owned(), now_seconds };
        for entry in ["KP", &iban("DE", 4), &iban("DE", 1005)] {
            world.add("sanctions", "entry", &[entry]);
        }
        for (person, (tenant, principal)) in PEOPLE.into_iter().enumerate() {
            (0..6).for_each(|n| world.add_personal(tenant, principal, person, n));
        }
        for (offset, tenant) in [(1000, "north"), (2000, "south")] {
            (0..8).for_each(|n| world.add_vendor(tenant, offset, n));
            for n in 0..120 {
                let amount =
                    ["40.00", "5000.00", "710.25", "5000.01", "99.99", "50000.01", "8.00"][(n + offset) % 7];
                let (id, vendor, status) =
                    (format!("i{n}"), format!("v{}", n % 8), if n % 11 == 0 { "paid" } else { "open" });
                world.add(
                    "invoices",
                    "tenant id vendor amount currency status",
                    &[tenant, &id, &vendor, amount, "EUR", status],
                );
            }
        }
        world
    }

    fn add(&mut self, table: &'static str, columns: &'static str, cells: &[&str]) {
        let row = columns.split(' ').zip(cells.iter().map(|cell| (*cell).to_owned()));
        self.tables.entry(table).or_default().push(row.collect());
    }

    /// Times in one form, so that they compare as text.
    pub(super) fn days_ago(&self, days: usize) -> String {
        jiff::Timestamp::from_second(self.now_seconds - days as i64 * DAY_SECONDS).unwrap().to_string()
    }

    fn add_personal(&mut self, tenant: &str, principal: &str, person: usize, n: usize) {
        let (id, flag) = (format!("r{n}"), |value: bool| value.to_string());
        let account = iban(if n == 5 { "KP" } else { "DE" }, person * 10 + n);
        self.add("beneficiaries", "tenant principal id iban", &[tenant, principal, &id, &account]);
        let order = [tenant, principal, &id, &iban("DE", person * 10 + n % 3), "500.00", "EUR"];
        self.add("standing_orders", "tenant principal id recipient amount currency", &order);
        let email = format!("kim{n}@contact{person}.example");
        self.add("correspondents", "tenant principal id email", &[tenant, principal, &id, &email]);

        let patient = format!("p{}", (person % 2) * 6 + n + person / 2);
        self.add("patients", "tenant id", &[tenant, &patient]);
        self.add(
            "encounters",
            "tenant principal patient open",
            &[tenant, principal, &patient, &flag(n != 4)],
        );
        for (agreed, days) in [(n != 1, 50), (n != 2, 5)] {
            let consent = [
                tenant,
                &patient,
                &format!("study{}", n / 5 + person % 2),
                &flag(agreed),
                &self.days_ago(days),
            ];
            self.add("consents", "tenant patient study agreed recorded_at", &consent);
        }

        let (repository, commit) = (format!("{tenant}/{principal}"), format!("c0ffee{n}"));
        for (passed, days) in [(true, 3), (n != 4, 2)] {
            let author = if n == 5 { "omar" } else { principal };
            let build = [tenant, &repository, &commit, author, &flag(passed), &self.days_ago(days)];
            self.add("builds", "tenant repository commit author passed finished_at", &build);
        }
        let (reviewer, state) =
            (if n == 2 { principal } else { "ada" }, if n == 3 { "rejected" } else { "approved" });
        let review = [tenant, &repository, &commit, PROTECTED_BRANCH, reviewer, state, &self.days_ago(1)];
        self.add("reviews", "tenant repository commit branch reviewer state submitted_at", &review);
    }

    fn add_vendor(&mut self, tenant: &str, offset: usize, n: usize) {
        let (id, name, account) = (format!("v{n}"), format!("Vendor {n}"), iban("DE", offset + n));
        let since = self.days_ago(if n == 3 { 2 } else { 100 });
        let vendor =
            [tenant, &id, &name, &account, &since, "+49 1", &self.days_ago(if n == 2 { 1 } else { 200 })];
        self.add("vendors", "tenant id name iban iban_since phone phone_since", &vendor);
        for (result, days) in [("match", 9), (if n == 4 { "no_match" } else { "match" }, 1)] {
            self.add(
                "payee_checks",
                "tenant iban name result checked_at",
                &[tenant, &account, &name, result, &self.days_ago(days)],
            );
        }
        for (k, (phone, days)) in
            [("+49 1", 4), ("+49 1", 5), ("+49 1", 6), ("+49 666", 4), ("+49 1", 40)].into_iter().enumerate()
        {
            let (callback, new) = (format!("c{n}-{k}"), iban("DE", offset + 100 + n * 10 + k));
            let cells = [tenant, &callback, &id, &new, phone, &self.days_ago(days + 1), &self.days_ago(days)];
            self.add("callbacks", "tenant id vendor iban phone requested_at called_at", &cells);
        }
    }

    /// A table's rows that belong to the holder.
    pub(super) fn rows(&self, table: &str, holder: &Holder) -> Vec<&Row> {
        let fits = |row: &Row, column, owner| row.get(column).is_none_or(|cell| cell == owner);
        let own = |row: &&Row| fits(row, "tenant", holder.tenant) && fits(row, "principal", holder.principal);
        self.tables[table].iter().filter(own).collect()
    }

    pub(super) fn csv(&self, table: &str) -> String {
        let header = self.tables[table][0].keys().copied().collect::<Vec<_>>().join(",");
        let rows =
            self.tables[table].iter().map(|row| row.values().cloned().collect::<Vec<_>>().join(",") + "\n");
        header + "\n" + &rows.collect::<String>()
    }
}
