//! Putting the catalogue's reviews in the place of inference.

use super::{Tool, definition_from, profile};
use crate::catalog::{self, Review};
use crate::decide::{FieldTrust, Profile, TargetKind};
use crate::json::Json;

/// The keys of an entry that make up its [`Profile`].
const PROFILE_KEYS: [&str; 5] = ["effect", "targets", "raises", "results", "fields"];

/// The contract of a tool for which the config has none.
pub(crate) struct Proposal {
    pub(crate) profile: Profile,
    /// The other keys of its entry.
    pub(crate) further: toml::Table,
    /// The catalogue's name for the server whose tool it is taken for.
    pub(crate) reviewed_as: Option<&'static str>,
}

/// Without a `definition`, the call's `arguments` stand in for it.
pub(crate) fn propose(name: &str, definition: Option<&Json>, arguments: &Json) -> Proposal {
    let (inferred, reviews) = match definition {
        Some(definition) => (profile(&Tool { name, definition }), catalog::for_definition(name, definition)),
        None => (
            profile(&Tool { name, definition: &definition_from(arguments) }),
            catalog::for_call(name, arguments),
        ),
    };
    let mut proposal = Proposal { profile: inferred, further: toml::Table::new(), reviewed_as: None };
    for Review { server, mut entry, is_exact } in reviews {
        let Ok(mut reviewed) = entry.clone().try_into::<Profile>() else { continue };
        entry.retain(|key, _| !PROFILE_KEYS.contains(&key));
        if is_exact {
            return Proposal { profile: reviewed, further: entry, reviewed_as: Some(server) };
        }
        // Any server can copy a name and its arguments, so such a match may only add to what inference guards.
        reviewed.targets.retain(|_, kind| *kind != TargetKind::Text);
        reviewed.fields.retain(|_, trust| *trust != FieldTrust::Record);
        proposal.profile = proposal.profile.stricter(&reviewed);
        // A call does not give its unit, but its other arguments tell whose tool this is.
        let is_identified = definition.is_none() && arguments.members().len() > 1;
        for (path, reviewed_kind) in reviewed.targets.iter().filter(|(_, kind)| kind.is_numeric()) {
            match proposal.profile.targets.get_mut(path) {
                Some(kind) if is_identified => *kind = *reviewed_kind,
                // The record's limit would be in another unit than the amount.
                Some(kind) if kind != reviewed_kind => drop(entry.remove("at_most")),
                _ => {}
            }
        }
        proposal.further.extend(entry);
        proposal.reviewed_as = Some(server);
    }
    proposal
}
