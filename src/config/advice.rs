//! Things in a valid config that its author probably did not mean.

use std::collections::BTreeSet;

use super::{Config, Location, Private, Records, Route, Yield};
use crate::decide::{Contract, Operand, ParamType, Scale, SourceRef};

/// Words in the names of fields that someone other than the person usually fills in.
const OUTSIDERS_FIELDS: &[&str] = &[
    "body",
    "comment",
    "description",
    "from",
    "memo",
    "note",
    "reply",
    "sender",
    "snippet",
    "subject",
    "text",
    "title",
];

/// A wrapper cannot call a server that only another entry of the client can launch.
fn unreachable_sources(config: &Config, contract: &Contract) -> BTreeSet<String> {
    let of_params = contract.sources().filter_map(|source| match source {
        SourceRef::Registry { name, .. } => Some(name),
        _ => None,
    });
    let warning = |name: &String| {
        let Location::Tool { server, .. } = &config.registries.get(name)?.location else { return None };
        let is_wrapped = config.servers.iter().any(|entry| entry.name == *server && entry.wrapped);
        (is_wrapped && *server != contract.server).then(|| {
            format!(
                "{}.{} cannot read `{name}`, because `{server}` is wrapped in a process of its own; give `{server}` \
                 its `command` or `url` in place of `wrapped`, and the client's entry will go on working",
                contract.server, contract.tool
            )
        })
    };
    of_params.chain(contract.facts.iter().map(|fact| &fact.source)).filter_map(warning).collect()
}

pub(crate) fn advice(config: &Config) -> Vec<String> {
    let mut warnings: Vec<_> =
        config.contracts().flat_map(|contract| about_contract(config, contract)).collect();
    warnings.extend(config.contracts().flat_map(|contract| unreachable_sources(config, contract)));
    if config.trial {
        warnings.push(
            "TRIAL MODE: nothing is enforced; calls that would be refused are logged and then run".to_owned(),
        );
    }
    let decided =
        config.passthrough.iter().filter(|(server, tool)| config.route(server, tool) == Route::Decided);
    warnings.extend(
        decided.map(|(server, tool)| format!("{server}.{tool} has a contract, so it is not passed through")),
    );
    if config.mandate.budget.is_some() && config.contracts().all(|contract| contract.budget_param.is_none()) {
        warnings.push(
            "the mandate has a budget, but no tool has a `budget_param`, so nothing is charged".to_owned(),
        );
    }
    if config.contracts().next().is_none() && config.passthrough.is_empty() && !config.infers() {
        warnings.push("the config names no tool, so the agent can call nothing".to_owned());
    }

    warnings.extend(config.yields.all().flat_map(|(server, tool, rule)| {
        about_yield(rule)
            .into_iter()
            .map(move |warning| format!("{server}.{tool}: `{}` {warning}", rule.source))
    }));

    warnings.extend(config.advice_on_roles());
    let idle = config.mandate.scopes.iter().flatten().filter(|scope| !config.knows_scope(scope));
    warnings.extend(idle.map(|scope| format!("the scope `{scope}` is no tool's action")));
    warnings
}

/// Names that refer to nothing, so that what depends on them never happens.
pub(crate) fn unknown_names(config: &Config) -> Vec<String> {
    let created: BTreeSet<_> =
        config.contracts().flat_map(|contract| &contract.creates).map(|(name, _)| name).collect();
    let mut errors = Vec::new();
    let is_own = |contract: &&std::sync::Arc<Contract>| {
        config.rule(&contract.server, &contract.tool).is_some_and(|rule| rule.pack.is_none())
    };
    for contract in config.contracts().filter(is_own) {
        for source in contract.sources() {
            if matches!(source, SourceRef::Created(name) if !created.contains(name)) {
                let (server, tool) = (&contract.server, &contract.tool);
                errors.push(format!("{server}.{tool} trusts `{source}`, which no tool's `creates` names"));
            }
        }
    }
    for private in &config.private {
        let Private::ReadFrom { fields, .. } = private else { continue };
        let paths = fields.iter().filter(|field| {
            field.contains("[]")
                || field.split_once('.').is_some_and(|(_, rest)| rest.starts_with(char::is_alphanumeric))
        });
        errors.extend(paths.map(|path| {
            format!("`[[private]] fields` takes a field's own name, found at any depth, and not a path like `{path}`")
        }));
    }
    errors
}

/// Each list with a `min_length` or `max_length` that may have been meant to count its items, and what to say of it.
pub(crate) fn length_advice(contract: &Contract) -> impl Iterator<Item = (&str, String)> {
    let unbounded = contract.params.iter().filter(|param| contract.list_of(&param.name).is_none());
    unbounded.filter(|param| param.path.to_string().ends_with("[]")).filter_map(|param| {
        let (name, validators) = (&param.name, &param.validators);
        let (end, length) =
            validators.max_length.map(|most| ("max", most)).or(validators.min_length.map(|least| ("min", least)))?;
        let warning = format!(
            "`{name}` is a list, and `{end}_length = {length}` counts each item's characters, not the items; to limit \
             those, write `{end}_items`"
        );
        Some((name.as_str(), warning))
    })
}

fn about_yield(rule: &Yield) -> Vec<String> {
    let words = rule.value.to_lowercase();
    let mut warnings = Vec::new();
    if words.split('_').any(|word| OUTSIDERS_FIELDS.contains(&word)) {
        warnings.push(format!(
            "trusts `{}`; if an outsider can write that field, they choose what is trusted",
            rule.value
        ));
    }
    if matches!(rule.records, Records::Text { repeat: true, .. }) && !rule.is_counted() {
        warnings.push(
            "repeats its `pattern` with no `count` in a `header`; if a field can hold a line break, whoever writes it \
             can add a record"
                .to_owned(),
        );
    }
    warnings
}

fn about_contract(config: &Config, contract: &Contract) -> Vec<String> {
    let mut warnings = Vec::new();
    if !contract.closed && contract.tracing.is_none() {
        warnings.push(
            "arguments that are not declared travel on unchecked, except addresses and account numbers; list them in \
             `free` and set `closed = true` to refuse any other"
                .to_owned(),
        );
    }
    for param in &contract.params {
        if contract.tracing.is_none() && param.path.first_key().contains(['.', '[']) {
            warnings.push(format!(
                "`{}` is read as one key; for a nested argument, write `path = \"{0}\"`",
                param.name
            ));
        }
        if param.kind == ParamType::Number && matches!(param.scale, None | Some(Scale::Times(1))) {
            warnings.push(format!(
                "`{}` has no `scale`, so a policy or budget that reads it refuses any fraction; for cents, write `scale = 100`",
                param.name
            ));
        }
        let is_empty = |source: &SourceRef| matches!(source, SourceRef::Mandate(claim) if !config.mandate.claims.contains_key(claim));
        if param.critical && config.mandate.token_file.is_none() && param.sources.iter().all(is_empty) {
            let sources: Vec<_> = param.sources.iter().map(SourceRef::to_string).collect();
            warnings.push(format!(
                "`{}` trusts {}, which `[mandate.claims]` lacks",
                param.name,
                sources.join(", ")
            ));
        }
    }
    warnings.extend(length_advice(contract).map(|(_, warning)| warning));
    let records = contract.locks.iter().chain(&contract.consumes).map(|record| &record.id);
    let keys = records.chain(contract.facts.iter().flat_map(|fact| &fact.by).map(|(_, key)| key));
    for key in keys.chain(contract.budgets.iter().filter_map(|budget| budget.per.as_ref())) {
        if let Operand::Claim(claim) = key
            && config.mandate.token_file.is_none()
            && config.mandate.claims.get(claim).is_none_or(|values| values.0.len() != 1)
        {
            warnings.push(format!(
                "`claims.{claim}` is used as a key, but `[mandate.claims]` does not give it one value"
            ));
        }
    }
    warnings.into_iter().map(|warning| format!("{}.{}: {warning}", contract.server, contract.tool)).collect()
}
