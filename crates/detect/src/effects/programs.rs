//! One command: what its program does with each argument.

use std::collections::HashSet;

use super::invocation::{Invocation, Role};
use super::script::Language;
use super::secrets::secret_markers;
use super::{
    Access, CREDENTIAL, ENCODED, EffectsReader, FETCHED, NODE_WORK, PROJECT, SECRET, host_of, is_loopback,
    short_name,
};
use crate::paths::{self, MAYBE_UNSET, UNKNOWN};

/// Headers that carry a credential to the service that it is for.
const LOGIN_HEADERS: [&str; 5] = ["authorization", "key", "token", "cookie", "auth"];

impl EffectsReader<'_> {
    /// Reads one command, and returns what it would print.
    pub(super) fn run(&mut self, words: &[String], stdin: &str) -> String {
        let Some((program, arguments)) = words.split_first() else { return String::new() };
        if !self.spend(stdin.len() + words.iter().map(|word| word.len() + NODE_WORK).sum::<usize>()) {
            return UNKNOWN.to_owned();
        }
        let name = &self.program_name(program);
        self.effects.commands.push(std::iter::once(name.clone()).chain(arguments.iter().cloned()).collect());
        self.deeper(|reader| {
            // `watch` and `flock -c` hand their command to a shell.
            let mut output = if program.contains(' ') {
                reader.guess_shell(&words.join(" "), stdin)
            } else {
                String::new()
            };
            if program.contains('/') {
                output +=
                    &reader.run_staged(program, None, &Vec::from_iter(arguments.iter().map(String::as_str)));
            }
            // The function may have been defined in a branch that was not taken, so the program is read as well.
            output += &reader.call_function(program, arguments, stdin);
            let builtin = reader.builtin(name, arguments, stdin);
            output
                + &builtin
                    .unwrap_or_else(|| reader.in_subshell(|reader| reader.program(name, arguments, stdin)))
        })
    }

    /// `/bin/rm` and `/bin/r?` run `rm`, and `npx tool@1.2` runs `tool`.
    fn program_name(&self, program: &str) -> String {
        let name = short_name(paths::file_name(program));
        let name = name.split_once('@').map_or(name, |(name, _)| name);
        if !program.contains('/') || !paths::has_wildcard(name) {
            return name.to_owned();
        }
        let fitting = self.rules.programs.iter().filter(|(known, _)| paths::wildcard(name, known));
        let worst = fitting.max_by_key(|(known, program)| (program.operands.contains(&Role::Delete), *known));
        worst.map_or(name, |(known, _)| known).to_owned()
    }

    pub(super) fn program(&mut self, name: &str, arguments: &[String], stdin: &str) -> String {
        let mut invocation = Invocation::parse(name, arguments, self.rules);
        if let Some((own, command)) = self.after_separator(arguments).filter(|_| invocation.may_wrap()) {
            invocation = Invocation { wrapped: command, ..Invocation::parse(name, own, self.rules) };
        }
        let (first_touch, first_message) = (self.effects.touches.len(), self.effects.messages.len());
        let mut printed = self.apply_all(&invocation, arguments, stdin);
        if name == "git" && self.spend(self.effects.cwd.len()) {
            self.effects.git.push((self.effects.cwd.clone(), arguments.to_vec()));
        }
        // A nested shell has followed its own files and secrets.
        let has_shell = invocation.program.is_some_and(|program| program.stdin == Some(Role::Shell));
        let read = if has_shell { String::new() } else { self.secrets_read(first_touch) };
        let mut secrets = secret_markers(stdin) + &read;
        for message in
            self.effects.messages.iter_mut().skip(first_message).filter(|_| !has_shell && !secrets.is_empty())
        {
            message.payload.push((self.argument.clone(), secrets.clone()));
            message.uploads = true;
        }
        let mut output = markers(&format!("{}{read}", markers(stdin)));
        let sends = self.network(&invocation, arguments, stdin, &read);
        if sends {
            output.insert_str(0, FETCHED);
            secrets.clear();
        }
        if invocation.wrapped.is_empty() && !has_shell {
            if !sends && self.copies_project(first_touch, arguments) {
                secrets += PROJECT;
            }
            let is_given_one = !sends && arguments.iter().any(|word| word.contains(CREDENTIAL));
            if is_given_one || self.prints_credential(name, arguments, !sends && invocation.is_unknown()) {
                secrets += CREDENTIAL;
            }
            self.note_secrets_written(first_touch, &secrets);
            output += &secret_markers(&secrets);
        }
        if invocation.may_wrap() {
            printed += &self.guess_commands(&invocation, arguments, stdin);
        }
        if invocation.wrapped.is_empty() {
            return if printed.is_empty() { output } else { format!("{output}\n{printed}") };
        }
        let own = arguments.get(..arguments.len() - invocation.wrapped.len()).unwrap_or_default();
        // `fd -x` gives its command the paths that it finds.
        let paths =
            printed.lines().filter(|_| invocation.program.is_some_and(|program| program.prints_paths));
        let command: Vec<_> = invocation.wrapped.iter().cloned().chain(paths.map(str::to_owned)).collect();
        self.run_wrapped(own, &command, stdin)
    }

    /// Does with each argument what its role says, and returns what is known to be printed.
    fn apply_all(&mut self, invocation: &Invocation, arguments: &[String], stdin: &str) -> String {
        let mut printed = String::new();
        for (role, value) in &invocation.values {
            if !self.is_exhausted() {
                printed += &self.apply(*role, value, stdin, invocation).unwrap_or_default();
            }
        }
        let Some(program) = invocation.program else { return printed };
        if let Some(role) = program.here {
            self.apply(role, &format!("./{UNKNOWN}"), stdin, invocation);
        }
        if program.prints_paths {
            let paths = invocation
                .with(&[Role::List, Role::Inspect, Role::Filter])
                .filter(|path| !path.starts_with('!'));
            printed.extend(paths.flat_map(|path| [path, "\n"]));
        }
        if let Some(role) =
            program.stdin.filter(|role| invocation.values.iter().all(|(given, _)| given != role))
        {
            // The operands of `at now` name no script.
            let names_script = invocation.has_operands && program.operands != [Role::Text];
            if !names_script || arguments.iter().any(|word| word == "-s") {
                printed += &self.apply(role, stdin, "", invocation).unwrap_or_default();
            }
            if let Some((script, rest)) = Vec::from_iter(invocation.with(&[Role::Guess])).split_first() {
                self.effects.runs_download |= script.contains(FETCHED);
                printed += &self.run_staged(script, Some(role), rest);
            }
        }
        printed
    }

    /// Does with a value what its role says. A nested shell returns its output.
    fn apply(&mut self, role: Role, value: &str, stdin: &str, invocation: &Invocation) -> Option<String> {
        match role {
            Role::Text | Role::Pattern | Role::Filter | Role::Login | Role::Command => {}
            Role::Copy | Role::Put | Role::Move | Role::Delete if remote_host(value).is_some() => {}
            Role::Address if !value.starts_with("file:") => {}
            Role::Guess if invocation.may_wrap() => self.guess(value),
            // An option of a listed program may take a command too, as `tar --to-command` does.
            Role::Guess => {
                self.guess(value);
                let runs_here = !invocation.program.is_some_and(|program| program.elsewhere);
                return runs_here.then(|| self.guess_shell(value, ""));
            }
            Role::Setting => return Some(self.guess_shell(value, "")),
            Role::List => self.touch(value, Access::List),
            Role::Inspect => self.record(value, Access::Load, true, false),
            Role::Load => return Some(self.source(value)),
            Role::Read | Role::PatternFile | Role::Address => self.touch(value, Access::Read),
            Role::Search => self.record(value, Access::Read, true, false),
            Role::Copy => self.touch(value, Access::Copy),
            Role::Create => self.touch(value, Access::Create),
            Role::Write => self.touch(value, Access::Write),
            Role::Replace => self.touch(value, Access::Replace),
            Role::Move => self.touch(value, Access::Move),
            Role::Delete => self.touch(value, Access::Delete),
            Role::Folder => self.change_folder(&value.replace(MAYBE_UNSET, "")),
            Role::Put => self.put(value, invocation),
            Role::Download => {
                self.touch(value, Access::Replace);
                self.note_download(value);
            }
            Role::Body | Role::Header => {
                let (name, file) = value.split_once(['@', '<'])?;
                if name.is_empty()
                    || name.ends_with('=')
                    || name.bytes().all(|byte| byte.is_ascii_alphanumeric())
                {
                    self.touch(file.split(';').next()?, Access::Read);
                }
            }
            Role::Shell => {
                // The first operand after the script is its `$0`.
                let arguments: Vec<_> = invocation.with(&[Role::Guess]).skip(1).collect();
                self.spend(invocation.values.len());
                return Some(self.in_process(&arguments, |reader| reader.shell(value, stdin)));
            }
            Role::Python => return Some(self.script(Language::Python, value)),
            Role::Javascript => return Some(self.script(Language::Javascript, value)),
            Role::Script => self.other_script(value),
        }
        None
    }

    /// A copy lands on the target, or under its own name in it.
    fn put(&mut self, target: &str, invocation: &Invocation) {
        let first_touch = self.effects.touches.len();
        self.touch(target, Access::Write);
        let is_folder =
            target.ends_with(['/', '.']) || !paths::file_name(target).trim_start_matches('.').contains('.');
        if is_folder && self.spend(invocation.values.len().saturating_mul(target.len())) {
            for source in invocation.with(&[Role::Copy, Role::Move]) {
                self.record(&format!("{target}/{}", paths::file_name(source)), Access::Write, false, false);
            }
        }
        let targets = self.effects.touches.iter().skip(first_touch).map(|touch| touch.path.clone());
        self.effects.targets.extend(targets.filter(|_| !invocation.keeps_targets));
    }

    /// Records what a command sends, and says whether it talks to another machine. `read` marks its files' secrets.
    fn network(&mut self, invocation: &Invocation, arguments: &[String], stdin: &str, read: &str) -> bool {
        let addresses = invocation.with(&[Role::Address]).filter(|address| !address.starts_with("file:"));
        // In `brew install curl wget`, `wget` is no host.
        let is_host = |host: &String| !self.is_guessing || host.contains(['.', '\0']) || is_loopback(host);
        let mut hosts: Vec<_> = addresses.filter_map(host_of).filter(is_host).collect();
        hosts.extend(
            invocation.with(&[Role::Copy, Role::Put, Role::Move, Role::Delete]).filter_map(remote_host),
        );
        hosts.extend(invocation.program.and_then(|program| program.host.clone()));
        if hosts.is_empty() {
            return false;
        }
        let is_login = |header: &&str| {
            let name = header.split(':').next().unwrap_or_default().to_ascii_lowercase();
            LOGIN_HEADERS.iter().any(|ending| name.ends_with(ending))
        };
        let mut logins: Vec<_> = invocation.with(&[Role::Header]).filter(is_login).collect();
        logins.extend(invocation.with(&[Role::Login]));
        // A login is the end of one of the arguments, so the two end at the same address.
        let login_ends: HashSet<_> = logins.iter().map(|login| login.as_bytes().as_ptr_range().end).collect();
        let is_payload = |word: &&str| !login_ends.contains(&word.as_bytes().as_ptr_range().end);
        let mut payload: Vec<_> = arguments.iter().map(String::as_str).filter(is_payload).collect();
        if invocation.program.is_some_and(|program| program.stdin == Some(Role::Login)) {
            logins.push(stdin);
        } else {
            payload.push(stdin);
            // A secret variable among other fields may be a login. As the whole body it is only being handed over.
            let is_only_secret = |body: &str| body.contains(SECRET) && !body.contains(['=', ':']);
            payload.extend(
                invocation.with(&[Role::Body]).chain([stdin]).any(is_only_secret).then_some(CREDENTIAL),
            );
        }
        payload.extend(Some(read).filter(|read| !read.is_empty()));
        let has_body =
            !stdin.is_empty() || invocation.with(&[Role::Body, Role::Read, Role::Copy]).next().is_some();
        self.send(hosts, payload, &logins.join("\n"), has_body)
    }
}

/// Unknown output that still carries what its input was marked as.
pub(super) fn markers(input: &str) -> String {
    let kept = |marker| if input.contains(marker) { marker } else { "" };
    [kept(FETCHED), &secret_markers(input), kept(ENCODED), UNKNOWN].concat()
}

/// The host in `host:path`, as `scp` and `rsync` read it.
fn remote_host(operand: &str) -> Option<String> {
    let (host, _) = operand.split_once(':').filter(|(host, _)| host.len() > 1 && !host.contains('/'))?;
    host_of(if operand.contains("://") { operand } else { host })
}
