//! Where a credential comes from in a command, and the files that it passes through on its way out.

use super::{Access, CREDENTIAL, ENVIRONMENT, EffectsReader, PROJECT, SECRET};
use crate::capability::words;
use crate::paths;

/// How many of an unknown program's first arguments can be subcommands that say what it prints.
const MAX_SUBCOMMANDS: usize = 4;
/// Options that ask for something to be shown, as `--show-token` does.
const SHOWING: [&str; 4] = ["--show-", "--print-", "--export-", "--reveal-"];
/// How many services are remembered from the names of variables.
const MAX_SERVICES: usize = 32;
const ARCHIVES: [&str; 7] = [".tar", ".tgz", ".gz", ".bz2", ".xz", ".zip", ".7z"];

impl EffectsReader<'_> {
    /// Whether a command prints a credential: the rules list it or, if `may_guess`, its words say so.
    pub(super) fn prints_credential(&mut self, name: &str, arguments: &[String], may_guess: bool) -> bool {
        let is_run = |listed: &String| {
            let mut listed = listed.split(' ');
            let mut given = arguments.iter().map(String::as_str);
            let is_program =
                |program| paths::wildcard(program, name) || may_guess && given.any(|word| word == program);
            listed.next().is_some_and(is_program)
                && listed.all(|word| given.any(|own| paths::wildcard(word, own)))
        };
        let rules = self.rules;
        if let Some(rule) = rules.credentials.iter().find(|rule| rule.commands.iter().any(is_run)) {
            self.issuers.extend(rule.hosts.iter().map(String::as_str));
            self.has_unknown_issuer |= rule.hosts.is_empty();
            return true;
        }
        let is_subcommand = |word: &&str| {
            word.bytes().all(|byte| byte.is_ascii_alphabetic() || b"-_:".contains(&byte))
                && (!word.starts_with('-') || SHOWING.iter().any(|start| word.starts_with(start)))
        };
        let stem = name.split('.').next().unwrap_or(name);
        let count = if rules.words.take_names.iter().any(|own| own == name) { 1 } else { MAX_SUBCOMMANDS };
        let leading = arguments.iter().map(String::as_str).filter(is_subcommand).take(count);
        let says_so = may_guess
            && leading.chain([stem]).flat_map(words).any(|word| rules.words.credentials.contains(&word));
        self.has_unknown_issuer |= says_so;
        says_so
    }

    /// Whether a login holds a credential that is meant for other hosts than these.
    pub(super) fn is_foreign_login(&self, login: &str, hosts: &[String]) -> bool {
        let is_issuer = |host: &String| {
            let rests = self.issuers.iter().filter_map(|issuer| host.strip_suffix(issuer));
            rests.into_iter().any(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        login.contains(CREDENTIAL)
            && !self.issuers.is_empty()
            && !self.has_unknown_issuer
            && !hosts.iter().all(is_issuer)
    }

    /// Notes the service that a secret variable is named for.
    pub(super) fn note_service(&mut self, variable: &str) {
        let lists = &self.rules.words;
        let name = super::short_name(variable).to_ascii_lowercase();
        let named = name.split('_').filter(|word| {
            word.len() > 1 && !lists.generic.iter().chain(&lists.credentials).any(|listed| listed == word)
        });
        let room = MAX_SERVICES.saturating_sub(self.services.len());
        self.services.extend(named.map(str::to_owned).take(room));
    }

    /// Whether the secret variables used so far are named for services, and one of these hosts belongs to none.
    pub(super) fn is_other_service(&self, hosts: &[String]) -> bool {
        let belongs = |host: &str, service: &String| {
            let is_under = |own: &String| {
                host.strip_suffix(own.as_str()).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
            };
            let mut listed =
                self.rules.credentials.iter().filter(|rule| rule.services.contains(service)).peekable();
            if listed.peek().is_none() {
                return host.contains(service.as_str());
            }
            listed.any(|rule| rule.hosts.iter().any(is_under))
        };
        // A host that is itself a variable comes from the same environment.
        let mut known = hosts.iter().filter(|host| !host.contains('\0'));
        !self.services.is_empty()
            && known.any(|host| !self.services.iter().any(|service| belongs(host, service)))
    }

    /// The markers of the secrets in the files that have been read since `first_touch`.
    pub(super) fn secrets_read(&mut self, first_touch: usize) -> String {
        let reads = self.effects.touches.iter().skip(first_touch);
        let reads = reads.filter(|touch| matches!(touch.access, Access::Read | Access::Copy | Access::Move));
        let reads: Vec<_> = reads.map(|touch| paths::clean(&touch.path)).collect();
        let mut found = String::new();
        for path in reads {
            if self.workspace.is_among(&path, &self.rules.places.credentials)
                || self.workspace.is_env_file(&path, self.rules)
            {
                found.push_str(CREDENTIAL);
            }
            let written = self.effects.secret_files.iter().chain(self.workspace.secret_files.iter());
            let count = self.effects.secret_files.len() + self.workspace.secret_files.iter().count();
            let is_read = |file: &str| {
                paths::within(file, &path) && path != self.workspace.project || paths::wildcard(&path, file)
            };
            found.extend(written.filter(|(file, _)| is_read(file)).map(|(_, markers)| markers.as_str()));
            found = secret_markers(&found);
            if !self.spend(count * path.len()) {
                break;
            }
        }
        found
    }

    /// Remembers that the files written since `first_touch` hold the secrets that are marked in `text`.
    pub(super) fn note_secrets_written(&mut self, first_touch: usize, text: &str) {
        let markers = secret_markers(text);
        if markers.is_empty() {
            return;
        }
        // `tar` and `zip` name their output among the files that they copy.
        let written = self.effects.touches.iter().skip(first_touch).filter(|touch| match touch.access {
            Access::Write | Access::Replace => !touch.path.starts_with("/dev/"),
            Access::Copy => ARCHIVES.iter().any(|ending| touch.path.ends_with(ending)),
            _ => false,
        });
        self.effects.secret_files.extend(written.map(|touch| (paths::clean(&touch.path), markers.clone())));
    }

    /// Whether the whole project has been copied since `first_touch`, with its `.env` files.
    pub(super) fn copies_project(&self, first_touch: usize, arguments: &[String]) -> bool {
        let mut copies =
            self.effects.touches.iter().skip(first_touch).filter(|touch| touch.access == Access::Copy);
        let leaves_them_out = arguments.iter().any(|word| word.contains(".env") || word.contains("ignore"));
        !leaves_them_out
            && copies.any(|touch| paths::within(&self.workspace.project, &paths::clean(&touch.path)))
    }
}

/// Those of a text's markers that stand for something secret.
pub(super) fn secret_markers(text: &str) -> String {
    [CREDENTIAL, ENVIRONMENT, SECRET, PROJECT].into_iter().filter(|marker| text.contains(marker)).collect()
}
