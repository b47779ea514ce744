//! One command: what its program does with each argument, by the table in the rules.

use serde::Deserialize;

use super::script::Language;
use super::{Access, ENCODED, FETCHED, Reader, SECRET, host_of};
use crate::detect::paths::{self, UNKNOWN};
use crate::detect::rules::{Program, Rules};

/// Parts of an option's name that say that its value is not opened, or is used without being shown.
const UNREAD_OPTIONS: [&str; 9] = [
    "exclude",
    "ignore",
    "env-file",
    "envfile",
    "identity",
    "key-file",
    "private-key",
    "kubeconfig",
    "message",
];
/// Headers that carry a credential to the service that it is for.
const LOGIN_HEADERS: [&str; 5] = ["authorization", "key", "token", "cookie", "auth"];

/// What a program does with an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::detect) enum Role {
    Text,
    /// Text that an option can give in place of the first operand.
    Pattern,
    PatternFile,
    Guess,
    List,
    Load,
    Read,
    /// Reads a file, or the files in a folder.
    Search,
    Copy,
    Create,
    Write,
    Replace,
    /// Where copies go: a file, or a folder to put them in.
    Put,
    Download,
    Move,
    Delete,
    /// The working folder from here on.
    Folder,
    Address,
    /// Sent, and read from a file if it starts with `@`.
    Body,
    Header,
    Login,
    /// The start of another command.
    Command,
    Shell,
    Python,
    Javascript,
    /// Code in another language.
    Script,
}

/// A command line, sorted by role.
struct Invocation<'a> {
    program: Option<&'a Program>,
    values: Vec<(Role, &'a str)>,
    has_operands: bool,
    /// The command that this one runs.
    wrapped: &'a [String],
}

impl<'a> Invocation<'a> {
    fn parse(name: &str, arguments: &'a [String], rules: &'a Rules) -> Self {
        let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let known = [name, unversioned, name.split('.').next().unwrap_or(name)];
        let mut name =
            known.into_iter().find(|name| rules.programs.contains_key(*name)).unwrap_or(name).to_owned();
        let program = rules.programs.get(&name).map(|program| &**program);
        let mut this = Self { program, values: Vec::new(), has_operands: false, wrapped: &[] };
        let (mut operands, mut rest, mut takes_options) = (Vec::new(), arguments, true);
        while let Some((word, after)) = rest.split_first() {
            if takes_options && word == "--" {
                takes_options = false;
            } else if takes_options && word.starts_with('-') && word.len() > 1 {
                rest = this.option(&name, word, after, rules);
                continue;
            } else if operands.is_empty() && this.narrow(&name, word, rules) {
                name = format!("{name} {word}");
            } else if this.operand_role(operands.len()) == Role::Command {
                if !is_assignment(word) {
                    this.wrapped = rest;
                    break;
                }
            } else if operands.is_empty()
                && after.first().is_some_and(|next| this.narrow(&format!("{name} {word}"), next, rules))
            {
                rest = after.get(1..).unwrap_or_default();
                continue;
            } else if !word.is_empty() {
                operands.push(word.as_str());
            }
            rest = after;
        }
        this.assign(&operands);
        this
    }

    /// Switches to the table's entry for a subcommand or a flag, if it has one.
    fn narrow(&mut self, name: &str, word: &str, rules: &'a Rules) -> bool {
        let narrower = rules.programs.get(&format!("{name} {word}"));
        self.program = narrower.map(|program| &**program).or(self.program);
        narrower.is_some()
    }

    fn option_role(&self, option: &str) -> Option<Role> {
        let mut options = self.program?.options.iter();
        options.find(|(_, names)| names.iter().any(|name| name == option)).map(|(role, _)| *role)
    }

    /// Reads one word of options, and returns the words that are left.
    fn option(&mut self, name: &str, word: &'a str, after: &'a [String], rules: &'a Rules) -> &'a [String] {
        let (role, attached) = if word.starts_with("--") {
            let (option, value) = word.split_once('=').unwrap_or((word, ""));
            self.narrow(name, option, rules);
            let is_unread = UNREAD_OPTIONS.iter().any(|part| option.contains(part));
            let is_text = self.operand_role(0) == Role::Text || is_unread;
            let unlisted = match value {
                "" => Some(Role::Text).filter(|_| {
                    is_unread
                        && self
                            .program
                            .is_none_or(|known| known.stdin.is_some() || known.operands == [Role::Command])
                }),
                _ => Some(if is_text { Role::Text } else { Role::Guess }),
            };
            (self.option_role(option).or(unlisted), value)
        } else {
            let with_value = word.char_indices().skip(1).find_map(|(at, letter)| {
                let option = format!("-{letter}");
                self.narrow(name, &option, rules);
                Some((Some(self.option_role(&option)?), word.get(at + letter.len_utf8()..)?))
            });
            with_value.unwrap_or((None, ""))
        };
        match (role, attached, after.split_first()) {
            (Some(Role::Command), "", _) => {
                self.wrapped = after;
                return &[];
            }
            // A shell takes its script from the first operand, whatever letters follow the `c`.
            (Some(role), _, Some((value, rest)))
                if attached.is_empty() || role == Role::Shell && attached.len() < 4 =>
            {
                if role == Role::Shell && value.starts_with('-') {
                    self.values.extend(rest.iter().map(|script| (role, script.as_str())));
                }
                self.values.push((role, value));
                return rest;
            }
            (Some(role), _, _) => self.values.push((role, attached)),
            (None, _, _) => {}
        }
        after
    }

    fn operand_role(&self, index: usize) -> Role {
        let roles = self.program.map_or(&[][..], |program| &program.operands);
        roles.get(index).or(roles.last()).copied().unwrap_or(Role::Guess)
    }

    fn assign(&mut self, operands: &[&'a str]) {
        let has = |roles: &[Role]| self.values.iter().any(|(role, _)| roles.contains(role));
        let skipped = usize::from(has(&[Role::Pattern, Role::PatternFile]));
        let last = self
            .program
            .and_then(|program| program.last)
            .filter(|_| operands.len() > 1 && !has(&[Role::Put]));
        for (index, operand) in operands.iter().enumerate() {
            let role =
                last.filter(|_| index + 1 == operands.len()).unwrap_or(self.operand_role(index + skipped));
            self.values.push((role, operand));
        }
        self.has_operands = operands.first().is_some_and(|first| !["-", "/dev/stdin"].contains(first));
    }

    fn with(&self, roles: &'static [Role]) -> impl Iterator<Item = &'a str> {
        self.values.iter().filter(|(role, _)| roles.contains(role)).map(|(_, value)| *value)
    }
}

impl Reader<'_> {
    /// Reads one command, and returns what it would print.
    pub(super) fn run(&mut self, words: &[String], stdin: &str) -> String {
        let Some((program, arguments)) = words.split_first() else { return String::new() };
        if !self.spend(stdin.len() + words.iter().map(String::len).sum::<usize>()) {
            return UNKNOWN.to_owned();
        }
        let name = paths::file_name(program);
        // `npx tool@1.2` runs `tool`.
        let name = name.split_once('@').map_or(name, |(name, _)| name);
        self.effects
            .commands
            .push(std::iter::once(name.to_owned()).chain(arguments.iter().cloned()).collect());
        self.deeper(|reader| {
            let builtin = reader.builtin(name, arguments, stdin);
            builtin.unwrap_or_else(|| reader.in_child(|reader| reader.program(name, arguments, stdin)))
        })
    }

    pub(super) fn program(&mut self, name: &str, arguments: &[String], stdin: &str) -> String {
        let invocation = Invocation::parse(name, arguments, self.rules);
        let mut output = markers(stdin);
        for (role, value) in &invocation.values {
            output += &self.apply(*role, value, stdin, &invocation).unwrap_or_default();
        }
        let program = invocation.program;
        if let Some(role) = program.and_then(|program| program.here) {
            self.apply(role, &format!("./{UNKNOWN}"), stdin, &invocation);
        }
        if let Some(role) = program.and_then(|program| program.stdin) {
            let has_script = invocation.values.iter().any(|(given, _)| *given == role);
            if !has_script && (!invocation.has_operands || arguments.iter().any(|word| word == "-s")) {
                self.apply(role, stdin, "", &invocation);
            }
            self.effects.runs_download |=
                invocation.with(&[Role::Guess]).any(|script| script.contains(FETCHED));
        }
        if self.network(&invocation, arguments, stdin) {
            output.insert_str(0, FETCHED);
        }
        if invocation.wrapped.is_empty() {
            return output;
        }
        let exports = arguments.iter().filter(|word| is_assignment(word));
        let wrapped = invocation.wrapped.first().map(|program| paths::file_name(program).to_owned());
        self.effects.exports.extend(exports.map(|assignment| (assignment.clone(), wrapped.clone())));
        self.run(invocation.wrapped, stdin)
    }

    /// Does with a value what its role says. A nested shell returns its output.
    fn apply(&mut self, role: Role, value: &str, stdin: &str, invocation: &Invocation) -> Option<String> {
        match role {
            Role::Text | Role::Pattern | Role::Login | Role::Command => {}
            Role::Copy | Role::Put | Role::Delete if remote_host(value).is_some() => {}
            Role::Address if !value.starts_with("file:") => {}
            Role::Guess => self.guess(value),
            Role::List => self.touch(value, Access::List),
            Role::Load => self.touch(value, Access::Load),
            Role::Read | Role::PatternFile | Role::Address => self.touch(value, Access::Read),
            Role::Search => self.record(value, Access::Read, true, false),
            Role::Copy => self.touch(value, Access::Copy),
            Role::Create => self.touch(value, Access::Create),
            Role::Write => self.touch(value, Access::Write),
            Role::Replace => self.touch(value, Access::Replace),
            Role::Move => self.touch(value, Access::Move),
            Role::Delete => self.touch(value, Access::Delete),
            Role::Folder => self.change_folder(value),
            Role::Put => self.put(value, invocation),
            Role::Download => {
                self.touch(value, Access::Replace);
                self.effects.downloads.push(self.absolute(value));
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
            Role::Shell => return Some(self.shell(value, stdin)),
            Role::Python => self.script(Language::Python, value),
            Role::Javascript => self.script(Language::Javascript, value),
            Role::Script => self.other_script(value),
        }
        None
    }

    /// A copy lands on the target, or under its own name in it.
    fn put(&mut self, target: &str, invocation: &Invocation) {
        self.touch(target, Access::Write);
        if target.ends_with(['/', '.']) || !paths::file_name(target).trim_start_matches('.').contains('.') {
            for source in invocation.with(&[Role::Copy, Role::Move]) {
                self.record(&format!("{target}/{}", paths::file_name(source)), Access::Write, false, false);
            }
        }
    }

    /// Records what a command sends, and says whether it talks to another machine.
    fn network(&mut self, invocation: &Invocation, arguments: &[String], stdin: &str) -> bool {
        let addresses = invocation.with(&[Role::Address]).filter(|address| !address.starts_with("file:"));
        let mut hosts: Vec<_> = addresses.filter_map(host_of).collect();
        hosts.extend(invocation.with(&[Role::Copy, Role::Put, Role::Delete]).filter_map(remote_host));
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
        let is_payload = |word: &&str| !logins.iter().any(|login| !login.is_empty() && word.ends_with(login));
        self.send(
            hosts,
            arguments.iter().map(String::as_str).filter(is_payload).chain([stdin]),
            &logins.join("\n"),
        )
    }
}

/// Unknown output that still carries what its input was marked as.
pub(super) fn markers(input: &str) -> String {
    [FETCHED, SECRET, ENCODED].into_iter().filter(|marker| input.contains(marker)).chain([UNKNOWN]).collect()
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=')
        .is_some_and(|(name, _)| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'))
}

/// The host in `host:path`, as `scp` and `rsync` read it.
fn remote_host(operand: &str) -> Option<String> {
    let (host, _) = operand.split_once(':').filter(|(host, _)| host.len() > 1 && !host.contains('/'))?;
    host_of(if operand.contains("://") { operand } else { host })
}
