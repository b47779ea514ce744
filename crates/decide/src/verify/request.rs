//! What an approver is asked to sign.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Change, Grant, Item, Terms};
use crate::{Level, Operation};
use intentplane_readers::json::Json;
use intentplane_readers::named_enum;

named_enum! {
    RequestKind {
        Call = "call",
        Value = "value",
        Config = "config",
        Command = "command",
        Roster = "roster",
    }
}

/// A signature covers its hash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Call(Box<Operation>),
    Value(Addition),
    /// A version of a config, with the text of its files, less any credentials.
    Config {
        digest: String,
        files: BTreeMap<String, String>,
        /// The signature covers the digest alone, so whoever has the files can check it. Not so in version 0.1.0.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        by_digest: bool,
    },
    Command {
        act: String,
        details: Json,
    },
    /// A change to the approvers, and the hash of the change before it.
    Roster {
        after: Option<String>,
        change: Change,
    },
}

/// A value that one person's agent may then use as if a source held it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Addition {
    pub tenant: String,
    pub principal: String,
    pub registry: String,
    /// For a secret, its keyed hash.
    pub value: String,
    pub secret: bool,
    /// `SERVER.TOOL` and the argument that it was refused in, unless the person gave it by hand.
    pub tool: Option<String>,
    pub argument: Option<String>,
}

/// The only approvers who may answer a request, as the gateway's config names them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApprovalRoute {
    pub name: String,
    pub approvers: Vec<String>,
}

impl ApprovalRoute {
    pub fn includes(&self, approver: &str) -> bool {
        self.approvers.iter().any(|own| own.trim().to_lowercase() == approver.to_lowercase())
    }
}

impl std::fmt::Display for ApprovalRoute {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} ({})", self.name, self.approvers.join(", "))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub id: String,
    pub deployment: String,
    pub tenant: String,
    pub subject: Subject,
    /// What a call needs, and the rules that say so.
    pub level: Level,
    pub because: Vec<String>,
    /// The same with nothing of the call or of the person's prompt in them, for a webhook.
    #[serde(default)]
    pub rules: Vec<String>,
    /// The groups of the person for whom the agent acts.
    #[serde(default)]
    pub groups: BTreeSet<String>,
    #[serde(default)]
    pub route: Option<ApprovalRoute>,
    /// The facts of a call, or the arguments among which a value came.
    pub context: Option<Json>,
    /// The ids under which the event log knows the call, and a value's session.
    pub call: Option<String>,
    pub session: Option<String>,
    pub created_ms: i64,
    pub expires_ms: i64,
}

impl Subject {
    pub fn kind(&self) -> RequestKind {
        match self {
            Self::Call(_) => RequestKind::Call,
            Self::Value(_) => RequestKind::Value,
            Self::Config { .. } => RequestKind::Config,
            Self::Command { .. } => RequestKind::Command,
            Self::Roster { .. } => RequestKind::Roster,
        }
    }

    /// What is hashed. For a call that is the operation itself, so the two hashes are one.
    pub fn to_json(&self) -> Json {
        match self {
            Self::Call(operation) => operation.to_json(),
            Self::Config { digest, by_digest: true, .. } => {
                Json::object([("config_digest", digest.as_str().into())])
            }
            other => Json::of(other),
        }
    }

    pub fn hash(&self) -> String {
        hex::encode(Sha256::digest(self.to_json().canonical()))
    }
}

impl Request {
    pub fn route_name(&self) -> Option<&str> {
        self.route.as_ref().map(|route| route.name.as_str())
    }

    /// Whether its route leads to this person. [`Terms::obstacle`] says whether they may grant it.
    pub fn is_routed_to(&self, approver: &Terms) -> bool {
        self.route.as_ref().is_none_or(|route| route.includes(&approver.name))
    }

    /// The narrowest yes that answers it.
    pub fn usual_grant(&self) -> Grant {
        match &self.subject {
            Subject::Call(_) if self.level == Level::FourEyes => Grant::FourEyes,
            Subject::Call(_) => Grant::StepUp,
            Subject::Config { .. } => Grant::ForGood,
            Subject::Value(_) | Subject::Command { .. } | Subject::Roster { .. } => Grant::Once,
        }
    }

    pub fn admits(&self, grant: Grant) -> bool {
        grant == self.usual_grant() || (grant == Grant::ForGood && self.subject.kind() == RequestKind::Value)
    }

    /// Its line in a statement. A yes holds for as long as the request could have waited.
    pub fn item(&self, grant: Grant, now_ms: i64) -> Item {
        let lifetime_ms = self.expires_ms.saturating_sub(self.created_ms);
        Item {
            request: self.id.clone(),
            deployment: self.deployment.clone(),
            subject: self.subject.hash(),
            grant,
            expires_ms: (grant != Grant::ForGood).then(|| now_ms.saturating_add(lifetime_ms)),
        }
    }
}
