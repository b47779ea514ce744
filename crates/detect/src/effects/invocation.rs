//! Sorting a command's words by their role, with the table of programs in the rules.

use serde::Deserialize;

use crate::rules::{Program, Rules};

/// Parts of an option's name that say that its value is not opened, or is used without being shown.
const UNREAD_OPTIONS: [&str; 8] =
    ["exclude", "ignore", "env-file", "envfile", "identity", "key", "kubeconfig", "message"];

/// What a program does with an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    Text,
    /// Text that an option can give in place of the first operand.
    Pattern,
    PatternFile,
    /// Selects files by name.
    Filter,
    Guess,
    /// Text that may be a command, as in `git -c alias.x=…`.
    Setting,
    List,
    /// Reads a file, and prints only its name, a count or a checksum.
    Inspect,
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
pub(super) struct Invocation<'a> {
    pub(super) program: Option<&'a Program>,
    pub(super) narrowest: Option<&'a Program>,
    pub(super) values: Vec<(Role, &'a str)>,
    pub(super) has_operands: bool,
    /// Whether it is told to leave existing files alone, as `cp -n` is.
    pub(super) keeps_targets: bool,
    /// The command that this one runs.
    pub(super) wrapped: &'a [String],
}

impl<'a> Invocation<'a> {
    pub(super) fn parse(name: &str, arguments: &'a [String], rules: &'a Rules) -> Self {
        // A later flag can change what an earlier option means, as in `rg -g X --files`.
        let first = Self::parse_as(name, arguments, rules, None);
        Self::parse_as(name, arguments, rules, first.program)
    }

    /// The roles that `narrowest` gives to options come before those of the entry in force at their place.
    fn parse_as(
        name: &str,
        arguments: &'a [String],
        rules: &'a Rules,
        narrowest: Option<&'a Program>,
    ) -> Self {
        let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let known = [name, unversioned, name.split('.').next().unwrap_or(name)];
        let mut name =
            known.into_iter().find(|name| rules.programs.contains_key(*name)).unwrap_or(name).to_owned();
        let program = rules.programs.get(&name).map(|program| &**program);
        let keeps_targets = arguments.iter().any(|word| ["-n", "--no-clobber"].contains(&word.as_str()));
        let mut this =
            Self { program, narrowest, values: Vec::new(), has_operands: false, keeps_targets, wrapped: &[] };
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
        // A flag that keeps a program from showing what it reads outranks the others: `grep -lr`.
        if !self.program.is_some_and(|program| program.prints_paths) {
            self.program = narrower.map(|program| &**program).or(self.program);
        }
        narrower.is_some()
    }

    fn option_role(&self, option: &str) -> Option<Role> {
        let mut options = self.narrowest.iter().chain(&self.program).flat_map(|program| &program.options);
        options.find(|(_, names)| names.iter().any(|name| name == option)).map(|(role, _)| *role)
    }

    /// Reads one word of options, and returns the words that are left.
    fn option(&mut self, name: &str, word: &'a str, after: &'a [String], rules: &'a Rules) -> &'a [String] {
        let (role, attached) = if word.starts_with("--") {
            let (option, value) = word.split_once('=').unwrap_or((word, ""));
            self.narrow(name, option, rules);
            let is_unread = UNREAD_OPTIONS.iter().any(|part| option.contains(part));
            // Of a program that reads its operands, such an option is more likely a flag: `--ignore-case`.
            let may_take_value = matches!(self.operand_role(0), Role::Guess | Role::Command);
            let unlisted = match value {
                "" => (is_unread && may_take_value).then_some(Role::Text),
                _ if is_unread || self.operand_role(0) == Role::Text => Some(Role::Text),
                _ => Some(Role::Guess),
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
                    return &[];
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

    /// Whether the table leaves open what the program does with its operands.
    pub(super) fn is_unknown(&self) -> bool {
        self.operand_role(0) == Role::Guess
    }

    /// Whether one of its arguments could start a command that runs on this machine.
    pub(super) fn may_wrap(&self) -> bool {
        self.is_unknown() && self.wrapped.is_empty() && !self.program.is_some_and(|program| program.elsewhere)
    }

    pub(super) fn with(&self, roles: &'static [Role]) -> impl Iterator<Item = &'a str> {
        self.values.iter().filter(|(role, _)| roles.contains(role)).map(|(_, value)| *value)
    }
}

pub(super) fn is_assignment(word: &str) -> bool {
    word.split_once('=')
        .is_some_and(|(name, _)| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'))
}
