//! A plan as a profile for `sandbox-exec`, on macOS. Its rules go by path, so they also hold for missing files.

use std::ffi::OsString;
use std::fmt::Write;
use std::path::Path;

use super::plan::Plan;
use super::rules::Access;
use crate::config::Network;

pub(super) const PROGRAM: &str = "/usr/bin/sandbox-exec";

/// Other processes' variables, and the services that would start a program outside the sandbox.
pub(super) const ISOLATION: &str = r#"(version 1)
(allow default)
(deny process-info* signal (target others))
(allow process-info* signal (target same-sandbox))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(deny appleevent-send lsopen job-creation)
"#;
const DEVICES: &str = r#"(allow file-read* file-write* (subpath "/dev"))
(deny file-read* file-write* (regex "^/dev/tty"))
(allow file-read-data (literal "/"))
"#;

/// A later rule overrides an earlier one. Paths are parameters, so that none needs quoting.
pub(super) fn arguments(plan: &Plan, proxy_port: Option<u16>) -> Vec<OsString> {
    let (mut profile, mut args) = (ISOLATION.to_owned(), Vec::new());
    let mut parameter = |path: &Path| {
        let name = format!("P{}", args.len() / 2);
        let mut definition = OsString::from(format!("{name}="));
        definition.push(path);
        args.extend(["-D".into(), definition]);
        format!("(param \"{name}\")")
    };
    for (path, access) in &plan.rules.paths {
        let verb = |least| if *access >= least { "allow" } else { "deny" };
        let (read, write, path) = (verb(Access::Read), verb(Access::Write), parameter(path));
        let _ = writeln!(
            profile,
            "({read} file-read-data (subpath {path}))\n({write} file-write* (subpath {path}))"
        );
        let _ = writeln!(profile, "({write} network-outbound (remote unix-socket (subpath {path})))");
    }
    let above: std::collections::BTreeSet<_> = plan.rules.limits().flat_map(Path::ancestors).collect();
    for folder in above {
        let _ = writeln!(profile, "(deny file-write-unlink (literal {}))", parameter(folder));
    }
    profile.push_str(DEVICES);
    if plan.network != Network::All {
        profile.push_str("(deny network*)\n");
    }
    if let Some(port) = proxy_port {
        let _ = writeln!(profile, "(allow network-outbound (remote ip \"localhost:{port}\"))");
    }
    args.extend(["-p".into(), profile.into()]);
    args
}
