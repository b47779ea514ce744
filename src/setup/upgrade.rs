//! Version 0.1.0 merged a client's servers into one entry. What the person has since written about that entry must
//! go back to the servers when it is taken out.

use serde_json::Value;

use crate::config::{Config, Route};
use crate::text::printable;

/// The name of that entry.
const GATEWAY: &str = "intentplane";

/// Renames Claude Code's rules about the merged entry. `servers` are the client's and the config's name of each.
pub(super) fn rename_rules(settings: &mut Value, servers: &[(&str, &str)], config: &Config) {
    let renamed = |rule: &str| -> Option<Vec<Value>> {
        let rest = rule.strip_prefix("mcp__")?.strip_prefix(GATEWAY)?;
        let rest = if rest.is_empty() { "*" } else { rest.strip_prefix("__")? };
        let for_server = |&(name, server): &(&str, &str)| {
            let own = rest.strip_prefix(server).and_then(|rest| rest.strip_prefix("__")).unwrap_or(rest);
            let tool = own.split('(').next()?;
            let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            (tool.contains('*') || config.route(server, tool) != Route::Hidden)
                .then(|| format!("mcp__{name}__{own}").into())
        };
        Some(servers.iter().filter_map(for_server).collect())
    };
    for kind in ["allow", "ask", "deny"] {
        let Some(Value::Array(rules)) = settings.pointer_mut(&format!("/permissions/{kind}")) else {
            continue;
        };
        let each = |rule: Value| {
            rule.as_str().and_then(renamed).filter(|new| !new.is_empty()).unwrap_or_else(|| vec![rule])
        };
        *rules = std::mem::take(rules).into_iter().flat_map(each).collect();
    }
}

/// Puts into `before` the secrets that changed between `after` and `now`, in the entries that were taken out.
pub(super) fn keep_rotated_secrets(before: &mut Value, after: &Value, now: &Value) {
    let mut changes = Vec::new();
    find_changes(after, now, &mut changes);
    substitute(before, Some(after), &changes);
}

fn find_changes<'a>(after: &'a Value, now: &'a Value, changes: &mut Vec<(&'a str, &'a str)>) {
    for (key, now) in now.as_object().into_iter().flatten() {
        let Some(after) = after.get(key) else { continue };
        if key != GATEWAY || crate::wrapper_entry::unwrapped(after).is_some() {
            find_changes(after, now, changes);
            continue;
        }
        for (name, new) in now.get("env").and_then(Value::as_object).into_iter().flatten() {
            match (after.get("env").and_then(|env| env.get(name)?.as_str()), new.as_str()) {
                (Some(old), Some(new)) if old == new => {}
                (Some(old), Some(new)) if !old.is_empty() => changes.push((old, new)),
                _ => tracing::warn!(
                    "you added {} to the gateway's `env`; it is not kept, so copy it first",
                    printable(name)
                ),
            }
        }
    }
}

fn substitute(before: &mut Value, after: Option<&Value>, changes: &[(&str, &str)]) {
    match before {
        Value::Object(members) => {
            members
                .iter_mut()
                .for_each(|(key, member)| substitute(member, after.and_then(|kept| kept.get(key)), changes));
        }
        Value::Array(items) if after.is_none() => {
            items.iter_mut().for_each(|item| substitute(item, None, changes))
        }
        Value::String(text) if after.is_none() => {
            if let Some((old, new)) =
                changes.iter().filter(|(old, _)| text.contains(old)).max_by_key(|(old, _)| old.len())
            {
                *text = text.replace(old, new);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_secret_that_was_replaced_goes_back_to_its_server_and_nowhere_else() {
        let plain = |token: &str| json!({"note": "old-1", "servers": {"db": {"headers": {"Authorization": format!("Bearer {token}")}}}});
        let routed = |token| json!({"note": "old-1", "servers": {GATEWAY: {"env": {"DB_TOKEN": token}}}});
        let mut before = plain("old-1");
        keep_rotated_secrets(&mut before, &routed("old-1"), &routed("new-2"));
        assert_eq!(before, plain("new-2"));
    }
}
