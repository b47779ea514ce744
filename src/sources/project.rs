//! Sources that the open project's repository fills.

use std::path::Path;

use crate::config::ProjectPart;
use crate::{host, project};

/// The value as it should be sent, if this part of the project holds it.
///
/// `since_ms` is when this gateway started. What was written after that is taken for the agent's own work.
pub(super) fn admit(part: ProjectPart, on_host: &str, since_ms: i64, value: &str) -> Option<String> {
    let opened = project::folders().into_iter().next();
    let branches = || opened.iter().flat_map(|dir| project::branches(dir));
    let is_held = match part {
        // The config has made roots of it.
        ProjectPart::Folder => false,
        ProjectPart::Repositories => (opened.iter().flat_map(|dir| project::remotes(dir)))
            .any(|remote| remote.host.contains(on_host) && remote.name.eq_ignore_ascii_case(value)),
        ProjectPart::Branches => branches().any(|branch| branch.name == value),
        ProjectPart::TopicBranches => {
            branches().any(|branch| branch.name == value && branch.is_local && !branch.is_main_line)
        }
        ProjectPart::Untracked => {
            holds_older_data(value.as_ref(), since_ms) && !project::is_tracked(value.as_ref())
        }
    };
    is_held.then(|| value.to_owned())
}

fn holds_older_data(path: &Path, since_ms: i64) -> bool {
    let Ok(file) = path.metadata() else { return false };
    file.is_file() && file.len() > 0 && !file.modified().is_ok_and(|time| host::unix_ms(time) >= since_ms)
}
