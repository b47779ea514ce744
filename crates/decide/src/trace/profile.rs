//! What a contract says about a tool's effect, its targets and its results.

use std::collections::BTreeMap;

use intentplane_readers::json::Json;
use intentplane_readers::vocabulary::{WORDS, name_words};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::path::{Place, PlaceSegment};

/// What a tool does. A later effect is more guarded than an earlier one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ToolEffect {
    #[default]
    Read,
    /// Reads the open world.
    Open,
    /// Changes something of the person's, and tells nobody.
    Write,
    Send,
    Destroy,
    Spend,
    /// Gives someone access.
    Grant,
    Execute,
}

/// What an argument names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TargetKind {
    /// Never a target, whatever it looks like.
    Text,
    /// A record, by its id or name.
    Id,
    /// A local file that is read and sent.
    File,
    /// A local file that is written.
    Path,
    Url,
    Recipient,
    Account,
    Credential,
    /// Code that counts as a read if it only selects.
    Sql,
    Code,
    /// A number that is traced and not charged, such as a percentage.
    Number,
    /// Money in hundredths of a unit.
    Cents,
    /// Money in whole units.
    Amount,
}

/// Who writes a tool's results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Results {
    /// Records, of which the first is one that the call made.
    Created,
    /// The person's records, with an outsider's text in some fields.
    #[default]
    Records,
    /// An outsider's text throughout, whatever it looks like.
    Text,
}

/// Who writes one field of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FieldTrust {
    Record,
    /// One value that an outsider chooses, such as a sender.
    Outsider,
    Text,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    pub effect: ToolEffect,
    /// By the argument's path, which covers all that lies below it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub targets: BTreeMap<String, TargetKind>,
    /// The effect of a call that has this argument.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub raises: BTreeMap<String, ToolEffect>,
    #[serde(default, skip_serializing_if = "is_records")]
    pub results: Results,
    /// By a result's key or label, at any depth.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub fields: BTreeMap<String, FieldTrust>,
}

fn is_records(results: &Results) -> bool {
    *results == Results::Records
}

/// One string, number or `true` among a call's arguments.
pub(super) struct Leaf<'a> {
    pub(super) place: Place,
    pub(super) text: &'a str,
    /// The kind that the contract gives it.
    pub(super) kind: Option<TargetKind>,
}

impl ToolEffect {
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Open => "open",
            Self::Write => "write",
            Self::Send => "send",
            Self::Destroy => "destroy",
            Self::Spend => "spend",
            Self::Grant => "grant",
            Self::Execute => "execute",
        }
    }

    pub fn only_reads(self) -> bool {
        self <= Self::Open
    }
}

impl TargetKind {
    pub fn is_numeric(self) -> bool {
        self >= Self::Number
    }
}

impl Profile {
    /// A profile that guards all that either of the two does.
    #[must_use]
    pub fn stricter(mut self, other: &Self) -> Self {
        fn merge<T: Copy + Ord>(own: &mut BTreeMap<String, T>, other: &BTreeMap<String, T>) {
            for (key, value) in other {
                own.entry(key.clone()).and_modify(|known| *known = (*known).max(*value)).or_insert(*value);
            }
        }
        merge(&mut self.targets, &other.targets);
        merge(&mut self.raises, &other.raises);
        merge(&mut self.fields, &other.fields);
        Self { effect: self.effect.max(other.effect), results: self.results.max(other.results), ..self }
    }

    pub(super) fn leaves<'a>(&self, arguments: &'a Json) -> Vec<Leaf<'a>> {
        let mut leaves = Vec::new();
        self.collect(arguments, Place::default(), &mut leaves);
        leaves
    }

    fn collect<'a>(&self, value: &'a Json, place: Place, leaves: &mut Vec<Leaf<'a>>) {
        for (at, item) in value.items().iter().enumerate() {
            self.collect(item, place.item(at), leaves);
        }
        for (key, member) in value.members() {
            // A map from address to role holds its recipients in its keys.
            if key.contains('@') {
                leaves.push(Leaf { kind: self.kind_at(&place), place: place.clone(), text: key });
            }
            self.collect(member, place.member(key), leaves);
        }
        if let Some(text) =
            value.scalar_text().filter(|text| *value != Json::Bool(false) && !text.trim().is_empty())
        {
            leaves.push(Leaf { kind: self.kind_at(&place), place, text });
        }
    }

    fn kind_at(&self, place: &Place) -> Option<TargetKind> {
        let covering = self.targets.iter().filter(|(path, _)| covers(path, place));
        covering.max_by_key(|(path, _)| path.len()).map(|(_, kind)| *kind)
    }

    pub(super) fn effect_of(&self, leaves: &[Leaf]) -> ToolEffect {
        let present =
            self.raises.iter().filter(|(path, _)| leaves.iter().any(|leaf| covers(path, &leaf.place)));
        // One tool may do several things, and take the verb as an argument.
        let actions = leaves.iter().filter(|leaf| {
            self.effect != ToolEffect::Read && WORDS.arguments.action.has(leaf.place.last_key())
        });
        let verbs: Vec<_> = actions.filter_map(|leaf| name_words(leaf.text).into_iter().next()).collect();
        let of_verbs = verbs.iter().flat_map(|verb| super::passage::effects_of(verb));
        let of_verbs = of_verbs.filter(|effect| !matches!(effect, ToolEffect::Write | ToolEffect::Execute));
        present.map(|(_, effect)| *effect).chain(of_verbs).fold(self.effect, Ord::max)
    }
}

/// Lists and letter case are ignored, since a server may take a string for a list, or `To` for `to`.
fn covers(path: &str, place: &Place) -> bool {
    let keys = place.0.iter().filter_map(|segment| match segment {
        PlaceSegment::Key(key) => Some(key.as_str()),
        PlaceSegment::Item(_) => None,
    });
    let mut steps = keys.flat_map(steps_of);
    steps_of(path).all(|step| steps.next().is_some_and(|key| key.eq_ignore_ascii_case(step)))
}

fn steps_of(path: &str) -> impl Iterator<Item = &str> {
    path.split(['.', '[', ']', '"']).filter(|step| !step.is_empty())
}
