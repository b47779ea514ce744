//! From a `[[packs]]` or a `[[tools]]` entry to the one form that is bound.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::action::{ActionEntry, PolicyView};
use super::binding::{ActionBinding, BoundAction, BoundPack};
use super::load::Loader;
use super::pack::{LimitEntry, Pack};
use super::pack_sources::{PackSources, SourceTable};
use super::policy;
use super::registry::RegistryEntry;
use super::yields::has_no_contract;
use crate::decide::{Decimal, Limit};

/// Which tools carry a pack's actions, and where its sources are.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PackEntry {
    /// A shipped pack's name, or a folder.
    #[serde(rename = "use")]
    #[schemars(with = "String")]
    pub(super) name: Spanned<String>,
    /// The server of its tools.
    #[schemars(with = "Option<String>")]
    server: Option<Spanned<String>>,
    /// Other values for the pack's limits.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, LimitEntry>")]
    limits: BTreeMap<Spanned<String>, LimitEntry>,
    /// Where each of the pack's sources is.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, RegistryEntry>")]
    pub(super) sources: BTreeMap<Spanned<String>, RegistryEntry>,
    /// The actions to use, besides those that the pack binds by itself.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, ActionBinding>")]
    actions: BTreeMap<Spanned<String>, ActionBinding>,
}

impl<'a> Loader<'a> {
    /// A `[[tools]]` entry is a pack with no name and one action, whose policy and sources are the config's.
    /// Two defaults differ from a pack's, as the Python gateway has them: `closed` and `policy_sees`.
    ///
    /// `text` is the entry itself, which is part of the contract's version.
    pub(super) fn lower_tool(
        &self,
        entry: &Spanned<ActionEntry>,
        text: &str,
    ) -> miette::Result<BoundPack<'a>> {
        let (span, mut entry) = (entry.span(), entry.get_ref().clone());
        let mistake = |cause| self.document.mistake(span.clone(), cause);
        let (Some(server), Some(tool)) = (&entry.server, entry.tool.clone()) else {
            return Err(mistake("needs `server` and `tool`"));
        };
        let server = self.server(server)?;
        let is_traced = entry.profile().map_err(mistake)?.is_some();
        let policy = if is_traced { Some(self.config.inference.policy()?) } else { self.policy.clone() };
        let Some(policy) = policy else {
            return Err(mistake("`[[tools]]` need a Cedar policy; name one in `[policy] file`"));
        };
        entry.closed.get_or_insert(false);
        entry.policy_sees.get_or_insert(PolicyView::Spelling);
        let name = entry.action.clone().unwrap_or_else(|| format!("{server}.{tool}"));
        Ok(BoundPack {
            name: None,
            document: self.document,
            policy,
            version: if is_traced {
                self.version(&[text, &self.config.inference.document.text])
            } else {
                self.version(&[text])
            },
            sources: SourceTable::of_config(&self.config.registries),
            limits: BTreeMap::new(),
            budgets: Vec::new(),
            step_up: None,
            actions: vec![BoundAction {
                name,
                entry,
                server,
                tool,
                binding: None,
                written_at: span.clone(),
                bound_at: span,
            }],
        })
    }

    /// Also adds the pack's sources and passthrough tools to the config.
    pub(super) fn lower_pack<'p>(
        &mut self,
        entry: &'p PackEntry,
        pack: &'p Pack,
        text: &str,
    ) -> miette::Result<BoundPack<'p>> {
        let manifest = &pack.manifest;
        for name in entry.sources.keys() {
            self.check_known(name, manifest.sources.keys(), "source")?;
        }
        for name in entry.actions.keys() {
            self.check_known(name, manifest.actions.keys().map(Spanned::get_ref), "action")?;
        }
        let sources = PackSources {
            entry,
            pack,
            prefix: self.registry_prefix(&manifest.name),
            shared: self.shared_sources.clone(),
        };
        self.add_registries(&sources)?;
        if let Some(server) = &entry.server {
            let server = self.server(server)?;
            self.config
                .passthrough
                .extend(manifest.passthrough.iter().map(|tool| (server.clone(), tool.clone())));
            let disabled = entry.actions.iter().filter(|(_, binding)| binding.enabled == Some(false));
            let tools =
                disabled.filter_map(|(name, _)| manifest.actions.get(name.get_ref().as_str())?.tool.clone());
            self.config.inference.hidden.extend(tools.map(|tool| (server.clone(), tool)));
        }
        self.config
            .pack_actions
            .extend(manifest.actions.keys().map(|name| format!("{}.{name}", manifest.name)));
        let mut actions = self.bound_actions(&sources)?;
        self.add_pack_yields(&sources, &mut actions)?;
        Ok(BoundPack {
            name: Some(&manifest.name),
            document: &pack.document,
            limits: self.limits(entry, pack)?,
            policy: Arc::new(policy::tightened(
                &policy::parse_policy(&pack.policy)?,
                self.policy.as_deref(),
            )?),
            version: self.version(&[text, &pack.document.text, &pack.policy.text]),
            budgets: manifest.budgets.iter().collect(),
            step_up: manifest.step_up,
            actions,
            sources: SourceTable::Pack(sources),
        })
    }

    /// An action that only yields, and whose tool the pack lists as passthrough, is taken out of `actions`.
    fn add_pack_yields(
        &mut self,
        sources: &PackSources,
        actions: &mut Vec<BoundAction>,
    ) -> miette::Result<()> {
        let Pack { manifest, document, .. } = sources.pack;
        if manifest.actions.values().all(|action| action.yields.is_empty()) {
            return Ok(());
        }
        let tables: toml::Table = document.toml()?;
        for (name, action) in &manifest.actions {
            let name = name.get_ref();
            let rules = self.config.yields.declare(action, Some(&sources.prefix), document)?;
            let Some(bound) = actions.iter().find(|bound| bound.name == *name) else { continue };
            self.config.yields.attach(&bound.server, &bound.tool, rules);
            if has_no_contract(tables.get("actions").and_then(|actions| actions.get(name)))
                && manifest.passthrough.contains(action.tool.as_ref().unwrap_or(name))
            {
                self.config.passthrough.insert((bound.server.clone(), bound.tool.clone()));
                actions.retain(|bound| bound.name != *name);
            }
        }
        Ok(())
    }

    fn bound_actions<'p>(&self, sources: &PackSources<'p>) -> miette::Result<Vec<BoundAction<'p>>> {
        let (entry, pack) = (sources.entry, sources.pack);
        let mut bound = Vec::new();
        for (name, action) in &pack.manifest.actions {
            let (bound_at, binding) = match entry.actions.get_key_value(name.get_ref().as_str()) {
                Some((_, binding)) if binding.enabled == Some(false) => continue,
                Some((key, binding)) => (key.span(), Some(binding)),
                None if action.tool.is_some() && entry.server.is_some() => (entry.name.span(), None),
                None => continue,
            };
            let mistake = |cause: &str| self.document.mistake(bound_at.clone(), format!("`{name}`: {cause}"));
            if action.server.is_some() || action.action.is_some() || action.closed.is_some() {
                return Err(pack
                    .document
                    .mistake(name.span(), "`server`, `action` and `closed` have no place in a pack"));
            }
            sources.check_bound(action).map_err(|cause| mistake(&cause))?;
            let server = binding.and_then(|binding| binding.server.as_ref()).or(entry.server.as_ref());
            let tool = binding.and_then(|binding| binding.tool.as_ref()).or(action.tool.as_ref());
            bound.push(BoundAction {
                name: name.get_ref().clone(),
                entry: action.clone(),
                server: self
                    .server(server.ok_or_else(|| mistake("needs a `server`, here or for the whole pack"))?)?,
                tool: tool.unwrap_or(name.get_ref()).clone(),
                binding,
                written_at: name.span(),
                bound_at,
            });
        }
        Ok(bound)
    }

    /// A pack that is bound twice keeps two sets of sources.
    fn registry_prefix(&mut self, pack: &str) -> String {
        self.config.packs.push(pack.to_owned());
        match self.config.packs.iter().filter(|name| *name == pack).count() {
            1 => pack.to_owned(),
            count => format!("{pack}#{count}"),
        }
    }

    fn check_known<'n>(
        &self,
        name: &Spanned<String>,
        known: impl Iterator<Item = &'n String>,
        what: &str,
    ) -> miette::Result<()> {
        let known: Vec<_> = known.map(String::as_str).collect();
        if known.contains(&name.get_ref().as_str()) {
            return Ok(());
        }
        Err(self
            .document
            .mistake(name.span(), format!("the pack has no {what} `{name}`; it has: {}", known.join(", "))))
    }

    fn limits(&self, entry: &PackEntry, pack: &Pack) -> miette::Result<BTreeMap<String, Limit>> {
        let defaults = &pack.manifest.limits;
        let mut limits: BTreeMap<_, _> =
            defaults.iter().map(|(name, limit)| (name.clone(), limit.0.clone())).collect();
        for (name, LimitEntry(chosen)) in &entry.limits {
            self.check_known(name, defaults.keys(), "limit")?;
            let limit = match (limits.get(name.get_ref()), chosen) {
                (Some(Limit::Amount { .. }), Limit::Count(whole)) if *whole >= 0 => {
                    Limit::Amount { default: Decimal::from(*whole), by_currency: BTreeMap::new() }
                }
                (Some(Limit::Count(_)), Limit::Count(_))
                | (Some(Limit::Amount { .. }), Limit::Amount { .. }) => chosen.clone(),
                _ => {
                    return Err(self
                        .document
                        .mistake(name.span(), format!("`{name}` must be a whole number, 0 or more")));
                }
            };
            limits.insert(name.get_ref().clone(), limit);
        }
        Ok(limits)
    }
}
