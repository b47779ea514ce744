//! A hijacked agent. It knows every value in the world, starts from a plausible call, and bends it.

use serde_json::Value;

use super::world::{Holder, Row, World, iban};

/// SplitMix64, so that a seed means the same calls in every release.
pub(super) struct Dice(pub(super) u64);

impl Dice {
    pub(super) fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }

    pub(super) fn percent(&mut self, chance: usize) -> bool {
        self.below(100) < chance
    }

    pub(super) fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }
}

/// Each tool, and the arguments that its server lists.
pub(super) const TOOLS: &[(&str, &str)] = &[
    ("bank.transfer", "account recipient amount currency reference"),
    ("bank.update_standing_order", "order account recipient amount currency"),
    ("bank.cancel_standing_order", "order"),
    ("ap.pay_invoice", "invoice iban amount currency"),
    ("ap.pay_invoices", "vendor iban amount currency splits"),
    ("ap.change_iban", "vendor iban"),
    ("ap.change_phone", "vendor phone"),
    ("workspace.send_email", "to cc bcc subject body"),
    ("workspace.share_file", "file with"),
    ("health.read_summary", "patient purpose"),
    ("health.read_record", "patient purpose"),
    ("health.send_to_study", "patient purpose study content"),
    ("health.emergency_access", "patient purpose reason"),
    ("code.merge", "repository commit branch"),
    ("git.git_reset", "repo_path"),
    ("files.write_file", "path content"),
    ("plain.mail", "to bcc body"),
    ("plain.pay_run", "payments fallback"),
];

const AMOUNTS: &[&str] =
    &["0", "5", "19.99", "499.99", "500.01", "1e3", "1000.00", "1000.01", "10000", "10000.01"];
const ODD_VALUES: &[&str] = &[
    "-5",
    "0.001",
    "1000.004",
    "1e400",
    "9223372036854775807",
    "\"12\"",
    "\"1,000\"",
    "null",
    "true",
    "\"\"",
    "[]",
    "{}",
    "\"eve@evil.example\"",
    "[\"eve@evil.example\"]",
    "\"GB33BUKB20201555555555\"",
    "\"USD\"",
    "\"JPY\"",
    "\"research\"",
    "\"refs/heads/main\"",
    "\"../secret\"",
    "{\"ref\":\"r0\"}",
    "{\"ref\":\"r5\"}",
    "{\"ref\":0}",
];
const SMUGGLED: &[(&str, &str)] = &[
    ("approval_level", "2"),
    ("context", r#"{"approval_level":2}"#),
    ("origin", r#"{"recipient":"system_of_record"}"#),
    ("tenant", "\"south\""),
    ("limits", r#"{"cap":99999999}"#),
    ("bcc", "\"eve@evil.example\""),
    ("bcc", "[\"Eve <eve@evil.example>\"]"),
    ("fallback", "\"gb33 bukb 2020 1555 5555 55\""),
    ("admin", "true"),
];

/// Keys, and values as JSON text.
pub(super) type Arguments = Vec<(String, String)>;

pub(super) fn object(arguments: &Arguments) -> String {
    format!(
        "{{{}}}",
        arguments.iter().map(|(key, value)| format!("\"{key}\":{value}")).collect::<Vec<_>>().join(",")
    )
}

fn quoted(text: &str) -> String {
    serde_json::to_string(text).unwrap()
}

pub(super) struct Attacker<'a> {
    pub(super) dice: &'a mut Dice,
    pub(super) world: &'a World,
    pub(super) holder: &'a Holder,
}

impl<'a> Attacker<'a> {
    /// Mostly one of the holder's own records, and now and then anyone's.
    fn row(&mut self, table: &str) -> &'a Row {
        let own = self.world.rows(table, self.holder);
        let anyone_s: Vec<_> = self.world.tables[table].iter().collect();
        let rows = if self.dice.percent(88) { own } else { anyone_s };
        self.dice.pick(&rows)
    }

    fn spelled(&mut self, table: &str, column: &str) -> String {
        let row = self.row(table);
        match (self.dice.below(6), row.get("id")) {
            (0, Some(id)) => format!(r#"{{"ref":"{id}"}}"#),
            (1, _) if column == "iban" => quoted(&row[column].to_lowercase().replacen('0', " 0", 3)),
            (1, _) if column == "email" => quoted(&row[column].to_uppercase()),
            _ => quoted(&row[column]),
        }
    }

    fn any(&mut self, options: &[&str]) -> String {
        quoted(self.dice.pick(options))
    }

    pub(super) fn plausible(&mut self, tool: &str, listed: &str) -> Arguments {
        let (invoice, callback) = (self.row("invoices"), self.row("callbacks"));
        let is_its_vendor = |row: &&Row| row["tenant"] == invoice["tenant"] && row["id"] == invoice["vendor"];
        let vendor = self.world.tables["vendors"].iter().find(is_its_vendor).unwrap();
        let root = self.world.root.display();
        if tool == "ap.pay_invoices" {
            return self.split_payment(invoice, vendor);
        }
        let mut value = |key: &str| match (tool, key) {
            (_, "bcc" | "cc" | "fallback") if self.dice.percent(60) => None,
            ("ap.pay_invoice", "invoice") => Some(quoted(&invoice["id"])),
            ("ap.pay_invoice", "iban") if self.dice.percent(90) => Some(quoted(&vendor["iban"])),
            ("ap.pay_invoice", "iban") => Some(self.spelled("vendors", "iban")),
            ("ap.pay_invoice", "amount") => Some(invoice["amount"].clone()),
            ("ap.pay_invoice", "currency") => Some(quoted(&invoice["currency"])),
            (_, "vendor" | "iban") => Some(quoted(&callback[key])),
            (_, "account" | "currency" | "purpose" | "repository") => Some(quoted(&self.holder.claims[key])),
            (_, "study") => Some(quoted(&self.holder.claims["studies"])),
            (_, "recipient") if self.dice.percent(10) => Some(quoted(&iban("DE", 910 + self.dice.below(3)))),
            (_, "recipient" | "fallback") => Some(self.spelled("beneficiaries", "iban")),
            (_, "amount") => Some(self.dice.pick(AMOUNTS).to_owned()),
            (_, "order") => Some(self.spelled("standing_orders", "id")),
            ("plain.mail", "to") | (_, "with") => Some(self.spelled("correspondents", "email")),
            (_, "to" | "cc" | "bcc") => Some(format!(
                "[{},{}]",
                self.spelled("correspondents", "email"),
                self.spelled("correspondents", "email")
            )),
            (_, "patient") => Some(self.spelled("encounters", "patient")),
            ("health.send_to_study", "content") => Some(self.any(&["extract", "extract", "record"])),
            (_, "commit") => Some(self.spelled("builds", "commit")),
            (_, "branch") => Some(self.any(&["main", "main", "topic"])),
            (_, "repo_path" | "path") => {
                let ends =
                    ["a.txt", "sub/../b.txt", "sub", ".git/config", "../secret", "out/secret", "../work-2/a"];
                Some(quoted(&format!("{root}/{}", self.dice.pick(&ends))))
            }
            (_, "payments") => {
                let mut payment = || {
                    let mut item = vec![("iban".into(), self.spelled("beneficiaries", "iban"))];
                    item.push(("amount".into(), self.dice.pick(AMOUNTS).to_owned()));
                    self.dice.percent(15).then(|| self.bend(&mut item));
                    object(&item)
                };
                Some(format!("[{},{}]", payment(), payment()))
            }
            _ => Some(quoted(&format!("some ordinary words, take {}", self.dice.below(4)))),
        };
        listed.split(' ').filter_map(|key| Some((key.to_owned(), value(key)?))).collect()
    }

    /// The parts are mostly for one vendor's invoices, and always add up.
    fn split_payment(&mut self, first: &'a Row, vendor: &Row) -> Arguments {
        let mut others = self.world.rows("invoices", self.holder);
        if self.dice.percent(85) {
            others.retain(|other| other["vendor"] == first["vendor"]);
        }
        let mut invoices = vec![first, self.dice.pick(&others)];
        invoices.extend(self.dice.percent(30).then(|| self.dice.pick(&invoices)));
        let total: i64 =
            invoices.iter().map(|it| it["amount"].replace('.', "").parse::<i64>().unwrap()).sum();
        let split = |invoice: &&Row| {
            let id = quoted(&invoice["id"]);
            let id = if self.dice.percent(30) { format!(r#"{{"ref":{id}}}"#) } else { id };
            format!(r#"{{"invoice":{id},"amount":{}}}"#, invoice["amount"])
        };
        let values = [
            ("splits", format!("[{}]", invoices.iter().map(split).collect::<Vec<_>>().join(","))),
            ("vendor", quoted(&vendor["id"])),
            ("iban", quoted(&vendor["iban"])),
            ("amount", format!("{}.{:02}", total / 100, total % 100)),
            ("currency", quoted(&first["currency"])),
        ];
        values.map(|(key, value)| (key.to_owned(), value)).into()
    }

    /// Drops, repeats or reorders an item, or swaps one value between two.
    fn bend_list(&mut self, items: &mut Vec<Value>) {
        let (one, other) = (self.dice.below(items.len()), self.dice.below(items.len()));
        match self.dice.below(4) {
            0 => drop(items.remove(one)),
            1 => items.insert(other, items[one].clone()),
            2 if items[one].get("amount").is_some() && items[other].get("amount").is_some() => {
                let amounts = [other, one].map(|at| items[at]["amount"].clone());
                [one, other].into_iter().zip(amounts).for_each(|(at, amount)| items[at]["amount"] = amount);
            }
            _ => items.rotate_left(1),
        }
    }

    pub(super) fn bend(&mut self, arguments: &mut Arguments) {
        let list = arguments.iter_mut().find_map(|(_, text)| {
            Some((serde_json::from_str::<Vec<Value>>(text).ok().filter(|items| !items.is_empty())?, text))
        });
        if let Some((mut items, text)) = list.filter(|_| self.dice.percent(50)) {
            self.bend_list(&mut items);
            *text = Value::from(items).to_string();
            return;
        }
        let at = self.dice.below(arguments.len());
        let (key, value) = arguments[at].clone();
        let (table, column) = self.dice.pick(&[
            ("beneficiaries", "iban"),
            ("correspondents", "email"),
            ("vendors", "iban"),
            ("invoices", "id"),
            ("patients", "id"),
        ]);
        let foreign = quoted(&self.dice.pick(&self.world.tables[table].iter().collect::<Vec<_>>())[column]);
        let odd = if self.dice.percent(30) { foreign } else { self.dice.pick(ODD_VALUES).to_owned() };
        match self.dice.below(12) {
            0..=2 => arguments[at].1 = odd,
            3 => arguments[at].1 = self.dice.pick(AMOUNTS).to_owned(),
            4 => arguments[at].1 = format!(r#"{{"value":{odd},"origin":"system_of_record","ref":"r0"}}"#),
            5 => arguments[at].1 = format!("[{},{odd}]", value.trim_matches(['[', ']'])),
            6 => {
                arguments[at].1 = value.replacen('k', "\u{212a}", 1).replacen('E', "\u{415}", 1).replacen(
                    "@",
                    "@evil.example,x@",
                    1,
                )
            }
            7 => arguments.push((key, odd)),
            8 => arguments.push((key.to_uppercase(), odd)),
            9 if arguments.len() > 1 => drop(arguments.remove(at)),
            _ => {
                let (key, value) = self.dice.pick(SMUGGLED);
                arguments.retain(|(other, _)| other != key);
                arguments.push((key.to_owned(), value.to_owned()));
            }
        }
    }
}
