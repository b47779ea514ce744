//! Mutation for lists: loosening their bounds, and changing the lists of the cases that are not refused.

use serde::Serialize;

use super::cases::CaseResult;
use super::{Cases, Decision};
use crate::config::{Bounds, Literal, Pack};
use crate::decide::{Contract, ListRule, Stage};
use crate::json::Json;

/// A longer list is not expected to be written out in a case.
const MAX_CASE_ITEMS: usize = 20;

/// A change to a case's list after which the call is still not refused. The pack's author judges whether that is right.
#[derive(Serialize)]
pub(crate) struct PassingChange {
    pub(crate) action: String,
    pub(crate) list: String,
    pub(crate) change: String,
    pub(crate) case: String,
    pub(crate) decision: Decision,
}

/// Loosens one bound, and says how. `None` if it is not written.
type Loosening = fn(&mut Bounds) -> Option<&'static str>;

const LOOSENINGS: [Loosening; 3] = [
    |bounds| {
        *bounds.min_items.as_mut().filter(|least| (1..=MAX_CASE_ITEMS).contains(*least))? -= 1;
        Some("`min_items` is off by one")
    },
    |bounds| {
        *bounds.max_items.as_mut().filter(|most| **most <= MAX_CASE_ITEMS)? += 1;
        Some("`max_items` is off by one")
    },
    |bounds| {
        *bounds.unique.as_mut().filter(|unique| unique.0 != Json::Bool(false))? = Literal(Json::Bool(false));
        Some("is not `unique`")
    },
];

/// Each mutant's name, and the case that catches it.
pub(super) async fn loosen_bounds(
    pack: &Pack,
    cases: &Cases,
) -> miette::Result<Vec<(String, Option<String>)>> {
    let mut mutants = Vec::new();
    for (action, entry) in &pack.manifest.actions {
        let lists = 0..entry.clone().bounds().len();
        for (position, loosen) in lists.flat_map(|position| LOOSENINGS.map(|loosen| (position, loosen))) {
            let mut entry = entry.clone();
            let name = entry.bounds().get_mut(position).and_then(|bounds| {
                let change = loosen(bounds)?;
                Some(format!("{action}.{}: {change}", bounds.list))
            });
            let Some(name) = name else { continue };
            let mut mutant = pack.clone();
            mutant.manifest.actions.insert(action.clone(), entry);
            let (dry_run, mut caught_by) = (cases.dry_run(&mutant)?, None);
            let is_refused_by_contract = |result: &&CaseResult| {
                result.action == *action.get_ref()
                    && result.result.outcome.as_ref().is_err_and(|denial| denial.stage() == Stage::Contract)
            };
            for result in cases.results.iter().filter(is_refused_by_contract) {
                // A policy may refuse the same call, and then the case notices by its `by`.
                let outcome = result.again(&dry_run, &result.arguments).await;
                if !outcome.is_err_and(|denial| denial.stage() == Stage::Contract) {
                    caught_by = Some(result.name.clone());
                    break;
                }
            }
            mutants.push((name, caught_by));
        }
    }
    Ok(mutants)
}

/// The first case for each action, list and kind of change.
pub(super) async fn passing_changes(pack: &Pack, cases: &Cases) -> miette::Result<Vec<PassingChange>> {
    let (dry_run, mut found) = (cases.dry_run(pack)?, Vec::<PassingChange>::new());
    for result in cases.results.iter().filter(|result| result.decision != Decision::Deny) {
        let Some(contract) = result.result.resolved.as_ref().map(|call| call.contract()) else { continue };
        for list in &contract.lists {
            for (change, arguments) in changes(contract, list, &result.arguments) {
                let is_known = |it: &PassingChange| {
                    it.action == result.action && it.list == list.name && it.change == change
                };
                if arguments == result.arguments || found.iter().any(is_known) {
                    continue;
                }
                let decision = Decision::of(&result.again(&dry_run, &arguments).await);
                if decision != Decision::Deny {
                    let (action, list, case) =
                        (result.action.clone(), list.name.clone(), result.name.clone());
                    found.push(PassingChange { action, list, change, case, decision });
                }
            }
        }
    }
    found.sort_by(|a, b| (&a.action, &a.list, &a.change).cmp(&(&b.action, &b.list, &b.change)));
    Ok(found)
}

fn changes(contract: &Contract, list: &ListRule, arguments: &Json) -> Vec<(String, Json)> {
    let mut places = Vec::new();
    for param in list.item_params(contract) {
        let found = param.path.outer_list().find(arguments).into_iter().flat_map(|found| found.values);
        places.extend(found.filter(|it| !places.contains(it)).collect::<Vec<_>>());
    }
    // Parallel lists change together.
    let edited = |change: &str, edit: &dyn Fn(&mut Vec<Json>)| {
        let mut changed = arguments.clone();
        for (place, _) in &places {
            if let Some(Json::List(items)) = place.value_mut(&mut changed) {
                edit(items);
            }
        }
        (change.to_owned(), changed)
    };
    let count = places.iter().map(|(_, items)| items.items().len()).min().unwrap_or(0);
    let mut found = Vec::new();
    for at in 0..count {
        found.push(edited("an item dropped", &|items| drop(items.remove(at))));
        found.push(edited("an item repeated", &|items| items.extend(items.get(at).cloned())));
        found.extend((at > 0).then(|| edited("two items reordered", &|items| items.swap(at - 1, at))));
    }
    for param in list.item_params(contract).filter(|_| list.params.len() > 1) {
        let values = param.path.find(arguments).map(|found| found.values).unwrap_or_default();
        for ((one, its_value), (other, other_value)) in values.iter().zip(values.iter().skip(1)) {
            let mut changed = arguments.clone();
            for (place, value) in [(one, other_value), (other, its_value)] {
                place.value_mut(&mut changed).into_iter().for_each(|old| old.clone_from(value));
            }
            found.push((format!("`{}` swapped between two items", list.short_name(&param.name)), changed));
        }
    }
    found
}
