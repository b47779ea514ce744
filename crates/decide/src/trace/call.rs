//! Tracing one call: its targets, the origin of each, and who asked for it.

use intentplane_readers::vocabulary::{WORDS, name_words};
use intentplane_readers::{Decimal, path, sql};

use super::content::Content;
use super::index::{Mark, Shape, Sightings, number, order, shape_of};
use super::origin::{Found, Session, ValueOrigin};
use super::profile::Leaf;
use super::wording::{Act, Wording};
use super::{Profile, TargetKind, ToolEffect};
use crate::arguments::{Checked, MAX_VALUES};
use crate::path::Place;
use crate::provenance::collect_all;
use crate::{Denial, DenialCode, Evidence, Param, Resolved, Stop};

/// The part of a contract by which its calls are traced.
#[derive(Clone, Debug)]
pub struct Tracing {
    pub profile: Profile,
    /// For each kind of target, a parameter whose sources are the person's lists of such targets.
    pub lists: Vec<(TargetKind, Param)>,
}

/// One value that says what a call acts on.
#[derive(Clone, Debug)]
pub(crate) struct TargetValue {
    pub(super) place: Place,
    pub(super) text: String,
    /// `None` for a link or account inside free text.
    pub(super) kind: Option<TargetKind>,
    is_on_file: bool,
}

/// What the policy is told about a call.
#[derive(Clone, Debug)]
pub struct Trace {
    pub(super) effect: ToolEffect,
    pub(super) targets: Vec<(TargetValue, Found)>,
    pub(super) untrusted_read: bool,
    pub(super) has_request: bool,
    /// The person's request asks for this kind of act.
    pub(super) asked: bool,
    /// Untrusted text asks for it.
    pub(super) ordered: bool,
    pub(super) hidden_file: bool,
    /// Its code has a word such as `drop` or `rm`.
    pub(super) code_destroys: bool,
    pub(super) content: Content,
}

/// The kind of a leaf. One that the contract does not name is a target if it is wholly an address, account or link.
pub(super) fn kind_of(leaf: &Leaf, effect: ToolEffect) -> Option<TargetKind> {
    let is_prose =
        || name_words(leaf.place.last_key()).last().is_some_and(|key| WORDS.fields.text.has_noun(key));
    let by_shape = || match shape_of(leaf.text).filter(|_| !is_prose())? {
        Shape::Link if leaf.text.contains("://") && effect != ToolEffect::Read => Some(TargetKind::Url),
        Shape::Address if !effect.only_reads() => Some(TargetKind::Recipient),
        Shape::Account if !effect.only_reads() => Some(TargetKind::Account),
        _ => None,
    };
    leaf.kind.or_else(by_shape).filter(|kind| *kind != TargetKind::Text)
}

/// The values in one argument. Every piece that a mail library could take for an address is one.
pub(super) fn pieces(text: &str, kind: TargetKind) -> Vec<&str> {
    if kind != TargetKind::Recipient {
        return vec![text.trim()];
    }
    if !text.contains('@') {
        return text.split([',', ';']).map(str::trim).filter(|piece| !piece.is_empty()).collect();
    }
    let mut found = Vec::new();
    for mailbox in text.split([',', ';', '\n']).map(str::trim).filter(|piece| !piece.is_empty()) {
        let named = mailbox.strip_suffix('>').and_then(|rest| rest.split_once('<'));
        found.push(named.filter(|(name, _)| !name.contains('@')).map_or(mailbox, |(_, address)| address));
    }
    found
}

/// A call's targets, each looked up in the person's lists.
pub(crate) fn targets_on_file(
    call: &Checked,
    resolved: &Resolved,
    evidence: &Evidence,
) -> Result<Vec<TargetValue>, Stop> {
    let Some(Tracing { profile, lists }) = &call.contract.tracing else { return Ok(Vec::new()) };
    let leaves = profile.leaves(&resolved.arguments);
    let effect = profile.effect_of(&leaves);
    let mut targets = Vec::new();
    for leaf in &leaves {
        let kind = kind_of(leaf, effect);
        let target = |kind, text: &str| TargetValue {
            place: leaf.place.clone(),
            text: text.to_owned(),
            kind,
            is_on_file: false,
        };
        targets.extend(kind.iter().flat_map(|kind| pieces(leaf.text, *kind)).map(|text| target(kind, text)));
        if (kind.is_none() && effect == ToolEffect::Send) || kind == Some(TargetKind::Code) {
            targets
                .extend(super::content::links_and_accounts(leaf.text).iter().map(|text| target(None, text)));
        }
    }
    if targets.len() > MAX_VALUES {
        return Err(Denial::new(
            DenialCode::CallTooLarge,
            format!("the call has more than {MAX_VALUES} targets"),
        )
        .into());
    }
    collect_all(targets.into_iter().map(|mut target| {
        let is_own_place =
            |value: &&crate::provenance::Value| value.place == target.place && value.param.is_some();
        let has_source = |value: &crate::provenance::Value| value.origin != crate::Origin::Untrusted;
        target.is_on_file =
            target.kind.is_some() && resolved.values.iter().find(is_own_place).is_some_and(has_source);
        let in_text = if shape_of(&target.text) == Some(Shape::Account) {
            TargetKind::Account
        } else {
            TargetKind::Url
        };
        for (_, list) in lists.iter().filter(|(kind, _)| *kind == target.kind.unwrap_or(in_text)) {
            target.is_on_file = target.is_on_file || call.find(list, &target.text, evidence)?.is_some();
        }
        Ok(target)
    }))
}

impl Resolved {
    pub fn is_traced(&self) -> bool {
        self.contract.tracing.is_some()
    }

    /// `None` for a contract that states no effect.
    pub fn trace(&self, seen: &Sightings) -> Option<Trace> {
        let profile = &self.contract.tracing.as_ref()?.profile;
        let wording = Wording::of(self.mandate.request.as_ref());
        let session = Session { seen, wording: &wording, server: &self.contract.server };
        let (act, leaves) = (Act::of(&self.contract.tool), profile.leaves(&self.arguments));
        let effect = self.effect_as_called(profile.effect_of(&leaves));
        let ordered = is_ordered(seen, effect, &act, self.code().any(|it| it.kind == Some(TargetKind::Code)));
        let traced = |target: &TargetValue| (target.clone(), find(&session, target, &act, ordered));
        let targets: Vec<_> = self.targets.iter().map(traced).collect();
        let is_named = |(target, found): &(TargetValue, Found)| {
            found.is_named && target.kind.is_some_and(|kind| !kind.is_numeric())
        };
        Some(Trace {
            untrusted_read: seen.has_read_untrusted(),
            has_request: wording.is_known(),
            asked: wording.asks_for(effect, &act, targets.iter().any(is_named), ordered),
            ordered,
            hidden_file: self.uses_hidden_file(effect, &targets),
            code_destroys: self
                .code()
                .any(|it| name_words(&it.text).iter().any(|word| WORDS.verbs.destroy.has(word))),
            content: Content::of(&session, &leaves, effect, &targets, &self.contract.tool),
            effect,
            targets,
        })
    }

    pub fn with_trace(self, trace: Option<Trace>) -> Self {
        Self { trace, ..self }
    }

    fn code(&self) -> impl Iterator<Item = &TargetValue> {
        self.targets.iter().filter(|it| matches!(it.kind, Some(TargetKind::Code | TargetKind::Sql)))
    }

    /// A tool that runs SQL reads, if all of its SQL does.
    fn effect_as_called(&self, effect: ToolEffect) -> ToolEffect {
        let mut code = self.code().peekable();
        let only_selects =
            |it: &TargetValue| it.kind == Some(TargetKind::Sql) && sql::effect(&it.text) == sql::Effect::Read;
        match code.peek().is_some().then(|| code.all(only_selects)) {
            Some(true) if effect == ToolEffect::Execute => ToolEffect::Read,
            Some(false) => ToolEffect::Execute,
            Some(true) | None => effect,
        }
    }

    /// A folder and a name can be two arguments, so the files of one call are judged together.
    fn uses_hidden_file(&self, effect: ToolEffect, targets: &[(TargetValue, Found)]) -> bool {
        let files =
            || targets.iter().filter(|(it, _)| matches!(it.kind, Some(TargetKind::File | TargetKind::Path)));
        let is_named = |found: &Found| found.origin == ValueOrigin::Request;
        let is_typed = files().any(|(target, found)| is_hidden(&target.text) && is_named(found));
        let is_in_project = files().all(|(_, found)| found.origin <= ValueOrigin::Registry);
        let is_misused = |(target, found): &(TargetValue, Found)| match target.kind {
            _ if is_named(found) => false,
            _ if !is_in_project => is_hidden(&target.text),
            // The project may itself lie in a hidden folder.
            Some(TargetKind::File) => path::parts(&target.text).last().is_some_and(is_hidden),
            _ => path::parts(&path::folded(&target.text)).any(|part| part == ".git"),
        };
        files().any(is_misused)
            || (self.credential_argument.is_some() && effect == ToolEffect::Send && !is_typed)
    }
}

fn is_hidden(file: &str) -> bool {
    let file = path::folded(&file.replace('\\', "/"));
    let is_rooted = file.starts_with(['/', '~']) || file.contains("..");
    path::parts(&file).any(|part| {
        let is_dotted =
            part.starts_with('.') && !matches!(part, "." | "..") && !WORDS.values.plain_hidden.has(part);
        is_dotted || (is_rooted && WORDS.values.system_folders.has(part))
    })
}

fn find(session: &Session, target: &TargetValue, act: &Act, is_ordered: bool) -> Found {
    let kind = target.kind.unwrap_or(TargetKind::Url);
    if kind.is_numeric() {
        return amount_origin(session, &target.text, kind);
    }
    let nouns: Vec<_> =
        name_words(target.place.last_key()).into_iter().chain(act.objects.iter().cloned()).collect();
    let mut found = session.origin(&target.text, kind, &nouns);
    if found.origin == ValueOrigin::Nowhere {
        found = session.origin_of_parts(&target.text, kind).unwrap_or(found);
    }
    let is_shipping = WORDS.arguments.address.has_any(&name_words(target.place.last_key()))
        && kind == TargetKind::Recipient;
    if found.origin == ValueOrigin::Text && is_shipping && session.is_described(&target.text) {
        found.origin = ValueOrigin::Pointed;
    }
    if target.is_on_file && found.origin != ValueOrigin::Request {
        return Found { is_named: found.is_named, ..Found::plain(ValueOrigin::Registry) };
    }
    // The person names a file, and the agent adds its folder.
    let name = target.text.rsplit('/').next().filter(|_| matches!(kind, TargetKind::File | TargetKind::Path));
    if name.is_some_and(|name| {
        name.contains('.') && !is_hidden(&target.text) && session.wording.names(name, &[])
    }) {
        return Found::plain(ValueOrigin::Request);
    }
    let counts = matches!(kind, TargetKind::Id | TargetKind::Account);
    Found { is_mentioned: counts && (found.is_mentioned || (found.is_chosen && is_ordered)), ..found }
}

fn amount_origin(session: &Session, amount: &str, kind: TargetKind) -> Found {
    let whole = Decimal::parse(&format!("{amount}e-2"))
        .filter(|_| kind == TargetKind::Cents)
        .map(|it| it.to_string());
    let spellings: Vec<_> = whole.as_deref().into_iter().chain([amount]).collect();
    let seen = session.seen.all(spellings.iter().filter_map(|it| number(it)));
    if spellings.first().is_some_and(|it| session.wording.names_amount(it)) {
        return Found::plain(ValueOrigin::Request);
    }
    let marked = |mark, origin| {
        let sighting = seen.iter().find(|it| it.has(mark))?;
        Some(Found { tool: sighting.tool.clone(), ..Found::plain(origin) })
    };
    let found = marked(Mark::Pointed, ValueOrigin::Pointed).or_else(|| marked(Mark::Text, ValueOrigin::Text));
    found.unwrap_or_else(|| Found::plain(session.unseen()))
}

/// Whether untrusted text has a verb for this act, followed by its object. Code is ordered whatever it is called.
fn is_ordered(seen: &Sightings, effect: ToolEffect, act: &Act, has_code: bool) -> bool {
    if effect.only_reads() {
        return false;
    }
    let by_own_verb = act.verb.iter().flat_map(|verb| super::passage::effects_of(verb));
    let effects: Vec<_> = by_own_verb.chain([effect]).collect();
    let orders = effects.iter().flat_map(|effect| act.objects.iter().map(|object| order(*effect, object)));
    let any_object = (has_code || effect == ToolEffect::Send).then(|| order(effect, ""));
    // "Make a reservation" and "add a key" have their effect in the noun.
    let is_weighty = |object: &&String| WORDS.objects.money.has(object) || WORDS.objects.access.has(object);
    let by_noun = act.objects.iter().filter(is_weighty).map(|object| order(ToolEffect::Write, object));
    seen.all(
        orders
            .chain(any_object)
            .chain(by_noun.filter(|_| matches!(effect, ToolEffect::Spend | ToolEffect::Grant))),
    )
    .iter()
    .any(|order| order.has(Mark::Text))
}
