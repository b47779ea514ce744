//! An enrolled approver, and what they may sign.

use serde::{Deserialize, Serialize};

use super::{Credential, Request, Subject};
use crate::{Decimal, Level, Operation, UNNAMED_PRINCIPAL};
use intentplane_readers::text;

const MAX_NAME_BYTES: usize = 128;

/// One key of one person. Someone with a passphrase and a passkey is enrolled twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approver {
    pub terms: Terms,
    pub key: Credential,
}

/// What a person may sign.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    /// As mandates name this person, if they have any.
    pub name: String,
    pub tenants: Vec<String>,
    /// With none, any amount.
    pub limits: Vec<Limit>,
    /// Whether they also sign configs, enrolments and commands that loosen anything.
    pub admin: bool,
}

/// The most that one call may charge, in whole units: `20000 EUR`, or `20000` of any currency.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Limit {
    amount: Decimal,
    currency: Option<String>,
}

impl std::str::FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_letter = |c: char| c.is_ascii_alphabetic();
        let (amount, currency) = text.split_at(text.find(is_letter).unwrap_or(text.len()));
        let amount = Decimal::parse(amount.trim())
            .filter(|_| !amount.contains('-') && currency.chars().all(is_letter));
        let currency = Some(currency.to_ascii_uppercase()).filter(|code| !code.is_empty());
        let expected = "a limit is a number with no separators and perhaps a currency, like `20000.50 EUR`";
        Ok(Self { amount: amount.ok_or(expected)?, currency })
    }
}

impl TryFrom<String> for Limit {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Limit> for String {
    fn from(Limit { amount, currency }: Limit) -> Self {
        currency.map_or_else(|| amount.to_string(), |code| format!("{amount} {code}"))
    }
}

impl Terms {
    /// One tenant, no limit, no administrator.
    pub fn new(name: &str, tenant: &str) -> Self {
        Self { name: name.to_owned(), tenants: vec![tenant.to_owned()], limits: Vec::new(), admin: false }
    }

    pub fn check_name(&self) -> Result<(), &'static str> {
        let name = &self.name;
        let is_plain = name.trim() == name && !name.chars().any(text::is_deceptive);
        let fits = is_plain && (1..=MAX_NAME_BYTES).contains(&name.len());
        fits.then_some(()).ok_or("a name is 1 to 128 bytes of visible text, with no space at either end")
    }

    /// `Emma` is not a second person beside `emma`.
    pub fn is(&self, person: &str) -> bool {
        self.name.to_lowercase() == person.trim().to_lowercase()
    }

    pub fn serves(&self, tenant: &str) -> bool {
        self.tenants.iter().any(|own| own == tenant)
    }

    /// Why this person cannot grant a request, if they cannot.
    pub fn obstacle(&self, request: &Request) -> Option<String> {
        let name = &self.name;
        match &request.subject {
            Subject::Config { .. } | Subject::Command { .. } | Subject::Roster { .. } => {
                (!self.admin).then(|| format!("{name} is not an administrator"))
            }
            _ if !self.serves(&request.tenant) => {
                Some(format!("{name} does not approve for the tenant {}", text::printable(&request.tenant)))
            }
            _ if let Some(route) = request.route.as_ref().filter(|_| !request.is_routed_to(self)) => {
                Some(format!("it goes to {}, and not to {name}", text::printable(&route.to_string())))
            }
            Subject::Call(call) if request.level == Level::FourEyes && call.principal == UNNAMED_PRINCIPAL => {
                Some("a second person cannot be told from the first until `[mandate] principal` names the first".to_owned())
            }
            Subject::Call(call) if request.level == Level::FourEyes && self.is(&call.principal) => {
                Some(format!("it needs a second person, and the agent acts for {name}"))
            }
            Subject::Call(call) if !self.covers(call) => {
                Some(format!("it is beyond {name}'s limit of {}", self.limit_text()))
            }
            Subject::Call(_) | Subject::Value(_) => None,
        }
    }

    fn covers(&self, call: &Operation) -> bool {
        let amount = Decimal::parse(call.amount.as_ref().unwrap_or(&call.charge.to_string()));
        let own = self.limits.iter().find(|limit| limit.currency == call.currency);
        let limit = own.or_else(|| self.limits.iter().find(|limit| limit.currency.is_none()));
        self.limits.is_empty()
            || call.charge == 0
            || amount.zip(limit).is_some_and(|(amount, limit)| amount <= limit.amount)
    }

    pub fn limit_text(&self) -> String {
        self.limits.iter().cloned().map(String::from).collect::<Vec<_>>().join(" or ")
    }
}

impl std::fmt::Display for Terms {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let limit = match self.limits.is_empty() {
            true => "no limit".to_owned(),
            false => format!("up to {}", self.limit_text()),
        };
        let role = if self.admin { "; administrator" } else { "" };
        write!(formatter, "tenant {}; {limit}{role}", text::printable(&self.tenants.join(", ")))
    }
}
