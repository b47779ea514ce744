//! Tools for those who write configs and packs: checking, testing, mutating and proving them, and explaining a decision.

mod cases;
mod config_check;
mod explanation;
mod guarantees;
mod list_mutation;
mod mutation;
pub(crate) mod policy_diff;
mod proof;
mod reachability;
mod rules;
mod scaffold;
mod schema;
mod standalone;
mod target;
mod validation;

#[cfg(test)]
mod config_check_tests;
#[cfg(test)]
mod list_tests;
#[cfg(test)]
mod tests;

pub(crate) use cases::Cases;
pub(crate) use config_check::{ConfigReport, check_config};
pub(crate) use explanation::Explanation;
pub(crate) use mutation::MutantOutcome;
pub(crate) use scaffold::scaffold;
pub(crate) use standalone::StandalonePack;
pub(crate) use validation::validate;

use serde::{Deserialize, Serialize};

use crate::decide::{Denial, Level, Ruling};
use crate::json::Json;

/// What a call comes to, without the reasons.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Decision {
    Allow,
    StepUp,
    FourEyes,
    Deny,
}

impl Decision {
    pub(crate) fn of(outcome: &Result<Ruling, Denial>) -> Self {
        outcome.as_ref().map_or(Self::Deny, |ruling| ruling.level.into())
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::StepUp => "step_up",
            Self::FourEyes => "four_eyes",
            Self::Deny => "deny",
        }
    }
}

impl From<Level> for Decision {
    fn from(level: Level) -> Self {
        match level {
            Level::None => Self::Allow,
            Level::StepUp => Self::StepUp,
            Level::FourEyes => Self::FourEyes,
        }
    }
}

/// An MCP result with this content, which is text or else JSON. A whole result stays as it is.
pub(crate) fn result_of(content: &Json) -> Json {
    let is_block = |block: &Json| block.get("type").is_some();
    if content.get("structuredContent").is_some()
        || content.get("content").and_then(|blocks| blocks.items().first()).is_some_and(is_block)
    {
        return content.clone();
    }
    let text = content.as_str().map_or_else(|| content.to_string(), str::to_owned);
    Json::object([(
        "content",
        Json::List(vec![Json::object([("type", "text".into()), ("text", text.into())])]),
    )])
}
