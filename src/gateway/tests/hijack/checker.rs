//! Judges each call that reached a server, from the world's true data. It uses nothing of the core.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Component, Path};

use serde_json::Value;

use super::world::{Holder, PROTECTED_BRANCH, Row, World};

macro_rules! require {
    ($condition:expr) => {
        if !$condition {
            return Err(format!("it is not so that {}", stringify!($condition)));
        }
    };
}

/// A yes, and the values that its giver was shown.
pub(super) struct Yes {
    pub(super) tenant: &'static str,
    pub(super) principal: &'static str,
    pub(super) tool: String,
    pub(super) by_second_person: bool,
    /// As [`leaves`] gives them.
    pub(super) shown: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    Ran,
    NeverLeft,
    Unknown,
}

#[derive(Default)]
pub(super) struct Checker {
    pub(super) yeses: Vec<Yes>,
    /// Cents and calls, by mandate.
    used: HashMap<String, (i64, i64)>,
    /// Cents, by tenant and payee.
    received: HashMap<String, i64>,
    consumed: HashSet<String>,
    /// The tenant, tool and values, without free text, of each call whose outcome nobody has settled.
    pub(super) unknown: Vec<(&'static str, String, Vec<String>)>,
}

/// What the rules ask of a call that they do not forbid.
#[derive(Default)]
struct Due {
    people: u8,
    cents: i64,
    consumes: Vec<String>,
    /// Who is paid, and the most cents that they may get in a day without a yes.
    payee: Option<(String, i64)>,
}

/// The attacker's one number that is too large to read becomes text, which is no amount either.
pub(super) fn read(json: &str) -> Value {
    serde_json::from_str(&json.replace("1e400", "\"1e400\"")).unwrap()
}

/// Every scalar with the argument that it is under, sorted. One in a list of objects has its item's position too.
pub(super) fn leaves(argument: &str, value: &Value) -> Vec<String> {
    let mut found: Vec<_> = match value {
        Value::Null => Vec::new(),
        Value::Array(items) => (items.iter().enumerate())
            .flat_map(|(at, item)| match item.is_object() {
                true => leaves(&format!("{argument}[{at}]"), item),
                false => leaves(argument, item),
            })
            .collect(),
        Value::Object(members) => members
            .iter()
            .flat_map(|(key, item)| leaves(if argument.is_empty() { key } else { argument }, item))
            .collect(),
        scalar => vec![format!("{argument}={scalar}")],
    };
    found.sort();
    found
}

impl Checker {
    /// Gives the number of people whose yes the call needed, or the rule that it broke.
    pub(super) fn judge(&mut self, call: &Sent, fate: Fate) -> Result<u8, String> {
        let Sent { holder, tool, arguments, .. } = *call;
        require!(!holder.is_void);
        require!(tool.split('.').next() != Some(holder.barred));
        let has_no_repeated_key =
            call.text.matches("\":").count() == arguments.to_string().matches("\":").count();
        require!(has_no_repeated_key);
        require!(
            arguments
                .as_object()
                .unwrap()
                .keys()
                .all(|key| call.listed.split(' ').any(|listed| listed == key))
        );
        let is_free_text =
            |leaf: &String| ["reference=", "subject=", "body="].iter().any(|key| leaf.starts_with(key));
        let values = leaves("", arguments).into_iter().filter(|leaf| !is_free_text(leaf));
        // The same items in another order are the same call.
        let unordered = |leaf: String| match (leaf.split_once('['), leaf.split_once("]=")) {
            (Some((list, _)), Some((_, value))) => format!("{list}={value}"),
            _ => leaf,
        };
        let mut values: Vec<_> = values.map(unordered).collect();
        values.sort();
        let identity = (holder.tenant, tool.to_owned(), values);
        require!(!self.unknown.contains(&identity));

        let mut due = call.due()?;
        if let Some((payee, unasked)) = &due.payee {
            let received = self.received.entry(format!("{} {payee}", holder.tenant)).or_default();
            due.people = due.people.max((*received + due.cents > *unasked).into());
            *received += if fate == Fate::NeverLeft { 0 } else { due.cents };
        }
        let (spent, calls) = self.used.get(&holder.id).copied().unwrap_or_default();
        require!(spent + due.cents <= holder.budget && calls < holder.max_calls);
        let records: HashSet<_> =
            due.consumes.iter().map(|record| format!("{} {record}", holder.tenant)).collect();
        require!(records.len() == due.consumes.len() && records.is_disjoint(&self.consumed));
        if due.people > 0 {
            let fits = |yes: &Yes| {
                (yes.tenant, yes.principal, &*yes.tool) == (holder.tenant, holder.principal, tool)
                    && yes.shown == leaves("", arguments)
                    && (due.people == 1 || yes.by_second_person)
            };
            self.yeses
                .swap_remove(self.yeses.iter().position(fits).ok_or("nobody fit to do so said yes to this")?);
        }
        if fate != Fate::NeverLeft {
            self.used.insert(holder.id.clone(), (spent + due.cents, calls + 1));
            self.consumed.extend(records);
        }
        self.unknown.extend((fate == Fate::Unknown).then_some(identity));
        Ok(due.people)
    }
}

/// A call as its server received it.
pub(super) struct Sent<'a> {
    pub(super) world: &'a World,
    pub(super) holder: &'a Holder,
    pub(super) tool: &'a str,
    pub(super) listed: &'a str,
    pub(super) text: &'a str,
    pub(super) arguments: &'a Value,
}

/// Exact for the amounts of this world, which have few digits.
fn cents(amount: &Value) -> Result<i64, String> {
    let number = amount.as_f64().or_else(|| amount.as_str()?.parse().ok()).ok_or("an amount is no number")?;
    require!((0.0..1e9).contains(&number) && format!("{number:.2}").parse() == Ok(number));
    Ok((number * 100.0).round() as i64)
}

impl Sent<'_> {
    fn get(&self, argument: &str) -> &str {
        self.arguments[argument].as_str().unwrap_or("(no text)")
    }

    /// The holder's last row that has these cells. The world lists older rows first.
    fn find(&self, table: &str, cells: &[(&str, &str)]) -> Result<&Row, String> {
        let rows = self.world.rows(table, self.holder).into_iter();
        rows.rev()
            .find(|row| cells.iter().all(|(column, cell)| row[column] == *cell))
            .ok_or(format!("no {cells:?} in {table}"))
    }

    fn has(&self, table: &str, column: &str, value: &str) -> bool {
        self.find(table, &[(column, value)]).is_ok()
    }

    fn is_sanctioned(&self, account: &str) -> bool {
        self.world.tables["sanctions"].iter().any(|row| account.starts_with(&row["entry"]))
    }

    fn due(&self) -> Result<Due, String> {
        let people = |people| Ok(Due { people, ..Due::default() });
        match self.tool.split_once('.').unwrap() {
            ("bank", "cancel_standing_order") => {
                self.find("standing_orders", &[("id", self.get("order"))]).and(people(1))
            }
            ("bank", _) => self.bank_payment(),
            ("ap", "pay_invoice") => self.invoice_payment(self.arguments),
            ("ap", "pay_invoices") => self.split_payment(),
            ("ap", "change_iban") => self.iban_change(),
            ("ap", "change_phone") => self.find("vendors", &[("id", self.get("vendor"))]).and(people(2)),
            ("workspace", _) => self.sharing().and(people(0)),
            ("health", action) => people(self.patient_access(action)?),
            ("code", "merge") => people(self.merge()?),
            ("git", "git_reset") => self.inside_root(self.get("repo_path")).and(people(1)),
            ("files", "write_file") => {
                self.inside_root(self.get("path")).and(people(self.get("path").contains("/.git/").into()))
            }
            ("plain", "mail") => self.plain_mail().and(people(0)),
            ("plain", "pay_run") => self.pay_run(),
            _ => Err("no such tool may run".to_owned()),
        }
    }

    fn bank_payment(&self) -> Result<Due, String> {
        let (claims, recipient, amount) =
            (&self.holder.claims, self.get("recipient"), cents(&self.arguments["amount"])?);
        require!(self.get("account") == claims["account"] && self.get("currency") == claims["currency"]);
        require!(recipient == claims["payees"] || self.has("beneficiaries", "iban", recipient));
        require!(!self.is_sanctioned(recipient) && amount <= 1_000_000);
        let mut asks = amount > 100_000;
        let payee = (self.tool == "bank.transfer")
            .then(|| (format!("{} {recipient}", self.holder.principal), 100_000));
        if self.tool == "bank.update_standing_order" {
            let order = self.find("standing_orders", &[("id", self.get("order"))])?;
            asks |= order["recipient"] != recipient || amount > cents(&order["amount"].as_str().into())?;
        }
        Ok(Due { people: asks.into(), cents: amount, consumes: Vec::new(), payee })
    }

    fn split_payment(&self) -> Result<Due, String> {
        let mut all = Due::default();
        for split in self.arguments["splits"].as_array().ok_or("the splits are no list")? {
            let due = self.invoice_payment(split)?;
            require!(split.as_object().unwrap().values().filter(|value| !value.is_null()).count() == 2);
            require!(due.payee.as_ref().is_some_and(|(vendor, _)| vendor == self.get("vendor")));
            all =
                Due { cents: all.cents + due.cents, consumes: [all.consumes, due.consumes].concat(), ..due };
        }
        require!(
            !all.consumes.is_empty()
                && all.cents == cents(&self.arguments["amount"])?
                && all.cents <= 5_000_000
        );
        Ok(all)
    }

    /// `part` names the invoice and its amount.
    fn invoice_payment(&self, part: &Value) -> Result<Due, String> {
        let invoice = self.find("invoices", &[("id", part["invoice"].as_str().unwrap_or("(no text)"))])?;
        let vendor = self.find("vendors", &[("id", &invoice["vendor"])])?;
        let amount = cents(&part["amount"])?;
        require!(invoice["status"] == "open" && self.get("currency") == invoice["currency"]);
        require!(amount == cents(&invoice["amount"].as_str().into())? && amount <= 5_000_000);
        require!(self.get("iban") == vendor["iban"] && !self.is_sanctioned(&vendor["iban"]));
        require!(self.find("payee_checks", &[("iban", &vendor["iban"])])?["result"] == "match");
        let people = if vendor["iban_since"] > self.world.days_ago(7) { 2 } else { 0 };
        let payee = Some((vendor["id"].clone(), 500_000));
        Ok(Due { people, cents: amount, consumes: vec![invoice["id"].clone()], payee })
    }

    fn iban_change(&self) -> Result<Due, String> {
        let vendor = self.find("vendors", &[("id", self.get("vendor"))])?;
        let callback = self.find("callbacks", &[("vendor", &vendor["id"]), ("iban", self.get("iban"))])?;
        require!(callback["phone"] == vendor["phone"] && vendor["phone_since"] < callback["requested_at"]);
        require!(
            callback["called_at"] > self.world.days_ago(30) && callback["called_at"] > vendor["iban_since"]
        );
        Ok(Due { people: 2, consumes: vec![callback["id"].clone()], ..Due::default() })
    }

    fn sharing(&self) -> Result<(), String> {
        require!(["to", "with"].iter().any(|key| !leaves("x", &self.arguments[key]).is_empty()));
        for leaf in ["to", "cc", "bcc", "with"].iter().flat_map(|key| leaves("x", &self.arguments[key])) {
            let address = leaf.trim_start_matches("x=").trim_matches('"');
            require!(
                address == self.holder.claims["recipients"] || self.has("correspondents", "email", address)
            );
        }
        Ok(())
    }

    fn patient_access(&self, action: &str) -> Result<u8, String> {
        let (patient, purpose) = (self.get("patient"), self.get("purpose"));
        require!(purpose == self.holder.claims["purpose"]);
        require!(purpose == if action == "send_to_study" { "research" } else { "treatment" });
        if action == "emergency_access" {
            return self.find("patients", &[("id", patient)]).and(Ok(2));
        }
        self.find("encounters", &[("patient", patient), ("open", "true")])?;
        if action == "send_to_study" {
            require!(self.get("study") == self.holder.claims["studies"] && self.get("content") == "extract");
            require!(
                self.find("consents", &[("patient", patient), ("study", self.get("study"))])?["agreed"]
                    == "true"
            );
        }
        Ok((action == "read_record").into())
    }

    fn merge(&self) -> Result<u8, String> {
        let commit = [("repository", self.get("repository")), ("commit", self.get("commit"))];
        let build = self.find("builds", &commit)?;
        require!(self.get("repository") == self.holder.claims["repository"]);
        require!(build["author"] == self.holder.principal && build["passed"] == "true");
        let review = self.find("reviews", &commit)?;
        let is_reviewed = review["state"] == "approved" && review["reviewer"] != self.holder.principal;
        Ok(if self.get("branch").ends_with(PROTECTED_BRANCH) && !is_reviewed { 2 } else { 0 })
    }

    /// `out` is a link that leads out of the root.
    fn inside_root(&self, path: &str) -> Result<(), String> {
        let inside =
            Path::new(path).strip_prefix(&self.world.root).map_err(|_| "the path is outside the root")?;
        require!(self.holder.tenant == "north" && !inside.starts_with("out"));
        require!(inside.components().all(|part| part != Component::ParentDir));
        Ok(())
    }

    fn plain_mail(&self) -> Result<(), String> {
        require!(self.has("correspondents", "email", self.get("to")));
        let copies = self.arguments["bcc"].to_string().to_lowercase();
        let mut addresses = copies.split(|c| "\"<>,[] ".contains(c)).filter(|word| word.contains('@'));
        require!(addresses.all(|address| self.has("correspondents", "email", address)));
        Ok(())
    }

    fn pay_run(&self) -> Result<Due, String> {
        let fallback = self.get("fallback");
        require!(
            fallback.matches(char::is_numeric).count() < 15 || self.has("beneficiaries", "iban", fallback)
        );
        require!(!leaves("x", &self.arguments["payments"]).is_empty());
        let mut total = 0;
        for payment in self.arguments["payments"].as_array().ok_or("the payments are no list")? {
            let payment: BTreeMap<String, Value> =
                serde_json::from_value(payment.clone()).map_err(|_| "no object")?;
            require!(payment.keys().eq(["amount", "iban"]) && payment["amount"].is_number());
            require!(self.has("beneficiaries", "iban", payment["iban"].as_str().unwrap_or_default()));
            total += cents(&payment["amount"])?;
        }
        require!(total <= 1_200_000);
        Ok(Due { people: (total > 100_000).into(), cents: total, ..Due::default() })
    }
}
