//! Arguments that no parameter covers. A forgotten `bcc` must not be a way round a critical `to`.

use super::arguments::MAX_VALUES;
use super::path::{PathSegment, Place};
use super::{Contract, Denial, DenialCode, Format, Normalize, Param, SourceRef};
use intentplane_readers::json::Json;
use intentplane_readers::{shape, unmask};

/// Words in a key that say that it holds recipients, whatever its value looks like.
const RECIPIENT_KEYS: &[&str] =
    &["cc", "bcc", "to", "replyto", "recipient", "recipients", "attendees", "participants"];

/// Words in a key that say that it holds a remark, in which a long number is usually an order or invoice number.
const REMARK_KEYS: &[&str] = &[
    "memo",
    "note",
    "subject",
    "description",
    "reference",
    "purpose",
    "comment",
    "message",
    "invoice",
    "order",
];

/// A value that no parameter covers.
#[derive(Debug)]
pub(super) struct UndeclaredArgument<'a> {
    pub(super) place: Place,
    pub(super) value: &'a Json,
    /// Whether the contract marks it free.
    pub(super) free: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Destination {
    Account,
    Address,
}

/// Every value outside the contract's parameters, or a refusal if the contract is closed.
pub(crate) fn find<'a>(
    contract: &Contract,
    arguments: &'a Json,
) -> Result<Vec<UndeclaredArgument<'a>>, Denial> {
    let params = contract.params.iter().filter(|param| param.fixed.is_none());
    let free = contract.free.iter().map(|path| Known { rest: &path.0, free: true });
    let known: Vec<_> = params.map(|param| Known { rest: &param.path.0, free: false }).chain(free).collect();
    let mut undeclared = Vec::new();
    walk(&known, arguments, Place::default(), &mut undeclared)?;
    if contract.tracing.is_some() && !contract.closed {
        undeclared.iter_mut().for_each(|argument| argument.free = true);
    }
    match undeclared
        .iter()
        .find(|argument| contract.closed && !argument.free && *argument.value != Json::Null)
    {
        Some(argument) => Err(Denial::of(
            DenialCode::UndeclaredArgument,
            &argument.place,
            "is not in this tool's contract; leave it out",
        )),
        None => Ok(undeclared),
    }
}

/// What remains of a declared path below the current place.
#[derive(Clone, Copy)]
struct Known<'a> {
    rest: &'a [PathSegment],
    free: bool,
}

fn below<'a>(known: &[Known<'a>], taken: impl Fn(&PathSegment) -> bool) -> Vec<Known<'a>> {
    let step = |path: &Known<'a>| {
        path.rest
            .split_first()
            .filter(|(first, _)| taken(first))
            .map(|(_, rest)| Known { rest, free: path.free })
    };
    known.iter().filter_map(step).collect()
}

fn walk<'a>(
    known: &[Known],
    value: &'a Json,
    place: Place,
    undeclared: &mut Vec<UndeclaredArgument<'a>>,
) -> Result<(), Denial> {
    if undeclared.len() > MAX_VALUES {
        return Ok(());
    }
    match (known.iter().find(|path| path.rest.is_empty()), value) {
        (Some(Known { free: false, .. }), _) => {}
        (Some(Known { free: true, .. }), _) => {
            undeclared.push(UndeclaredArgument { place, value, free: true })
        }
        (None, Json::Object(members)) if !known.is_empty() || place.0.is_empty() => {
            for (key, member) in members {
                // Some servers match keys without regard to case, and let the later one win.
                let twin = |step: &PathSegment| matches!(step, PathSegment::Key(name) if name != key && same_but_for_case(name, key));
                let known_here = below(known, |step| matches!(step, PathSegment::Key(name) if name == key));
                if known_here.is_empty() && !below(known, twin).is_empty() {
                    return Err(Denial::of(
                        DenialCode::UndeclaredArgument,
                        place.member(key),
                        "differs from a parameter only in case",
                    ));
                }
                walk(&known_here, member, place.member(key), undeclared)?;
            }
        }
        (None, Json::List(items)) if !known.is_empty() => {
            let known = below(known, |step| *step == PathSegment::EachItem);
            items
                .iter()
                .enumerate()
                .try_for_each(|(at, item)| walk(&known, item, place.item(at), undeclared))?;
        }
        (None, Json::Null) if !known.is_empty() => {}
        (None, _) => undeclared.push(UndeclaredArgument { place, value, free: false }),
    }
    Ok(())
}

fn same_but_for_case(a: &str, b: &str) -> bool {
    a.to_uppercase().to_lowercase() == b.to_uppercase().to_lowercase()
}

impl UndeclaredArgument<'_> {
    /// Calls `visit` on each string inside that names a destination, with the values that it names.
    pub(super) fn each_destination(&self, visit: &mut impl FnMut(&Place, Destination, Vec<String>)) {
        destinations(self.value, &self.place, visit);
    }
}

fn destinations(value: &Json, place: &Place, visit: &mut impl FnMut(&Place, Destination, Vec<String>)) {
    match value {
        Json::List(items) => {
            items.iter().enumerate().for_each(|(at, item)| destinations(item, &place.item(at), visit))
        }
        Json::Object(members) => members.iter().for_each(|(key, member)| {
            // A map from address to name holds its recipients in its keys.
            if shape::is_email(key) {
                visit(place, Destination::Address, vec![key.clone()]);
            }
            destinations(member, &place.member(key), visit);
        }),
        Json::String(text) if shape::resembles_account(text) => {
            let key = place.last_key().to_ascii_lowercase();
            if !(REMARK_KEYS.iter().any(|word| key.contains(word)) && shape::is_no_account(text)) {
                visit(place, Destination::Account, vec![text.clone()]);
            }
        }
        Json::String(text) => {
            let plain = unmask::plain(text);
            let key = place.last_key().to_ascii_lowercase();
            let is_recipient_key = key.split(['_', '-']).any(|word| RECIPIENT_KEYS.contains(&word));
            if plain.contains('@') && (is_recipient_key || shape::resembles_recipients(&plain)) {
                // Only a list that reads the same with and without disguises is taken apart.
                let listed: Vec<_> = shape::addresses_in(text).map(str::to_owned).collect();
                let readable = plain == *text && listed.len() == text.matches('@').count();
                visit(place, Destination::Address, if readable { listed } else { vec![text.clone()] });
            }
        }
        _ => {}
    }
}

impl Param {
    /// The kind of destination that this parameter holds, by its declaration or by a value that it has.
    pub(super) fn destination(&self, example: Option<&str>) -> Option<Destination> {
        let of_sources = self.sources.iter().filter_map(|source| match source {
            SourceRef::Registry { normalize, .. } => Some(*normalize),
            _ => None,
        });
        let normalizers: Vec<_> = self.normalize.into_iter().chain(of_sources).collect();
        let holds = |format, normalize, looks: fn(&str) -> bool| {
            self.validators.format == Some(format)
                || normalizers.contains(&normalize)
                || example.is_some_and(looks)
        };
        if holds(Format::Iban, Normalize::Iban, shape::resembles_account) {
            Some(Destination::Account)
        } else {
            holds(Format::Email, Normalize::Email, shape::is_email).then_some(Destination::Address)
        }
    }
}
