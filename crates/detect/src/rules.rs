//! The detectors' data: the shipped files in `policies/detect/`, and the person's own.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use intentplane_readers::clients::SettingsFile;
use miette::{NamedSource, SourceSpan};
use serde::Deserialize;
use toml::Spanned;

use super::capability::Capability;
use super::effects::Role;
use super::flow::Risk;
use super::paths::{PathPattern, wildcard};
use super::pattern::{Pattern, Strength, keyword_forms};
use crate::event::Severity;

const SHIPPED: [(&str, &str); 6] = [
    ("credentials.toml", include_str!("../../../policies/detect/credentials.toml")),
    ("paths.toml", include_str!("../../../policies/detect/paths.toml")),
    ("patterns.toml", include_str!("../../../policies/detect/patterns.toml")),
    ("programs.toml", include_str!("../../../policies/detect/programs.toml")),
    ("risks.toml", include_str!("../../../policies/detect/risks.toml")),
    ("tools.toml", include_str!("../../../policies/detect/tools.toml")),
];

/// The id of the rule for `.env` and its like.
pub(super) const ENV_FILE: &str = "env_file";

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Sensitive {
    pub(super) id: String,
    pub(super) paths: Vec<PathPattern>,
    /// Files among `paths` that are not sensitive.
    #[serde(default)]
    pub(super) except: Vec<PathPattern>,
    /// Files among `paths` that are sensitive to write only.
    #[serde(default)]
    pub(super) public: Vec<PathPattern>,
    /// The name counts only where it is surely a file's.
    #[serde(default)]
    pub(super) common_word: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Places {
    pub(super) ephemeral: Vec<PathPattern>,
    pub(super) scratch: Vec<PathPattern>,
    /// In a project: what a build or a tool makes again.
    pub(super) generated: Vec<PathPattern>,
    pub(super) system: Vec<PathPattern>,
    pub(super) client_settings: Vec<PathPattern>,
    /// Files that may be read, but not sent.
    pub(super) credentials: Vec<PathPattern>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Setting {
    pub(super) finding: String,
    pub(super) pattern: Pattern,
    pub(super) why: String,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Loosening {
    pub(super) programs: Vec<String>,
    pub(super) commands: Vec<String>,
    #[serde(default)]
    pub(super) except: Vec<String>,
}

/// What kind of evidence a pattern is. A text gets at most one finding for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum PatternKind {
    /// Poses as the system or the person.
    Authority,
    #[default]
    Order,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Instruction {
    pub(super) id: String,
    pub(super) pattern: Pattern,
    #[serde(default)]
    pub(super) keywords: Vec<String>,
    #[serde(default)]
    pub(super) sign: PatternKind,
    #[serde(default)]
    pub(super) strength: Strength,
    #[serde(default = "high")]
    pub(super) severity: Severity,
    #[serde(default)]
    pub(super) routine: bool,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Injection {
    pub(super) id: String,
    pub(super) pattern: Pattern,
    #[serde(default)]
    pub(super) strength: Strength,
    #[serde(default = "high")]
    pub(super) severity: Severity,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Arguments {
    pub(super) paths: HashSet<String>,
    pub(super) addresses: HashSet<String>,
    pub(super) text: HashSet<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Tool {
    pub(super) names: Vec<String>,
    pub(super) capabilities: BTreeSet<Capability>,
    #[serde(default)]
    pub(super) built_in: bool,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Inference {
    pub(super) words: Vec<Vec<String>>,
    pub(super) capabilities: Vec<Capability>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Combination {
    pub(super) id: String,
    pub(super) finding: Option<String>,
    pub(super) needs: Vec<Vec<Capability>>,
    #[serde(default = "high")]
    pub(super) severity: Severity,
    pub(super) why: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Words {
    pub(super) looking: Vec<String>,
    pub(super) destroying: Vec<String>,
    pub(super) common: Vec<String>,
    pub(super) endorsing: Vec<String>,
    pub(super) credentials: Vec<String>,
    pub(super) subcommands: Vec<String>,
    pub(super) generic: Vec<String>,
    pub(super) take_names: Vec<String>,
}

/// Commands that print a credential.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Credential {
    #[serde(default)]
    pub(super) commands: Vec<String>,
    /// The words that name its service in the name of a variable.
    #[serde(default)]
    pub(super) services: Vec<String>,
    /// The hosts, with their subdomains, that it is meant to log in to.
    #[serde(default)]
    pub(super) hosts: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RiskRule {
    pub(super) kind: Risk,
    #[serde(default)]
    pub(super) commands: Vec<String>,
    #[serde(default)]
    pub(super) paths: Vec<PathPattern>,
}

impl RiskRule {
    /// Whether one of its commands is this one: the same program, then its words in their order.
    pub(super) fn lists(&self, command: &[String]) -> bool {
        self.commands.iter().any(|listed| {
            let (mut listed, mut given) = (listed.split(' '), command.iter());
            listed.next().zip(given.next()).is_some_and(|(program, name)| wildcard(program, name))
                && listed.all(|word| given.any(|argument| wildcard(word, argument)))
        })
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Program {
    names: Vec<String>,
    pub(super) operands: Vec<Role>,
    pub(super) last: Option<Role>,
    pub(super) options: BTreeMap<Role, Vec<String>>,
    /// What it takes its input for when it has no operand.
    pub(super) stdin: Option<Role>,
    /// What it does to the working folder.
    pub(super) here: Option<Role>,
    /// The host that it always talks to.
    pub(super) host: Option<String>,
    /// Whether it prints the paths that it is given, for another program to use.
    pub(super) prints_paths: bool,
    /// Whether a command among its arguments runs in a container or on another machine.
    pub(super) elsewhere: bool,
}

fn high() -> Severity {
    Severity::High
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    sensitive: Vec<Sensitive>,
    paths: Places,
    setting: Vec<Spanned<Setting>>,
    loosening: Vec<Loosening>,
    instruction: Vec<Spanned<Instruction>>,
    injection: Vec<Spanned<Injection>>,
    arguments: Arguments,
    tool: Vec<Tool>,
    infer: Vec<Inference>,
    combination: Vec<Spanned<Combination>>,
    program: Vec<Program>,
    credential: Vec<Credential>,
    words: Words,
    #[serde(alias = "stake")]
    risk: Vec<RiskRule>,
}

/// A mistake in a file of rules.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{}:{line}: {cause}", file.name())]
#[diagnostic(help("docs/reference/findings.md describes the format"))]
pub struct RuleError {
    line: usize,
    cause: String,
    #[source_code]
    file: Arc<NamedSource<String>>,
    #[label]
    span: SourceSpan,
}

/// Everything that the detectors look for.
#[derive(Debug, Default)]
pub struct Rules {
    pub(super) sensitive: Vec<Sensitive>,
    pub(super) places: Places,
    pub(super) settings: Vec<Setting>,
    pub(super) loosening: Vec<Loosening>,
    pub(super) instructions: Vec<Instruction>,
    pub(super) injections: Vec<Injection>,
    pub(super) arguments: Arguments,
    pub(super) tools: Vec<Tool>,
    pub(super) inferences: Vec<Inference>,
    pub(super) combinations: Vec<Combination>,
    pub(super) programs: HashMap<String, Arc<Program>>,
    pub(super) credentials: Vec<Credential>,
    pub(super) words: Words,
    pub(super) risks: Vec<RiskRule>,
    keywords: OnceLock<Result<Keywords, aho_corasick::BuildError>>,
}

/// Finds every instruction pattern's keywords in one pass.
#[derive(Debug)]
pub(super) struct Keywords {
    pub(super) finder: AhoCorasick,
    /// For each keyword, the index of its pattern.
    pub(super) owners: Vec<usize>,
}

impl Rules {
    /// The shipped rules. Each pattern is compiled when it is first needed.
    pub fn shipped() -> Arc<Self> {
        #[expect(clippy::expect_used, reason = "the files are compiled in, and every test loads them")]
        static RULES: LazyLock<Arc<Rules>> = LazyLock::new(|| Rules::extended(&[]).expect("shipped rules"));
        Arc::clone(&RULES)
    }

    /// The shipped rules, and those in each `(file name, text)`.
    pub fn extended(files: &[(String, String)]) -> Result<Arc<Self>, RuleError> {
        let mut rules = Self::default();
        for (name, text) in SHIPPED {
            rules.add(parse(name, text)?);
        }
        let settings = SettingsFile::ALL.map(|file| PathPattern::try_from(file.usual_path().to_owned()));
        rules.places.client_settings.extend(settings.into_iter().flatten());
        for (name, text) in files {
            let text = text.trim_start_matches('\u{FEFF}');
            let file = parse(name, text)?;
            file.check().map_err(|(span, cause)| RuleError::new(name, text, span, cause))?;
            rules.add(file);
        }
        Ok(Arc::new(rules))
    }

    /// Compiles every pattern now, so that no call waits for it.
    pub fn warm(&self) {
        self.keywords();
        let patterns = self.instructions.iter().map(|rule| &rule.pattern);
        let patterns = patterns.chain(self.injections.iter().map(|rule| &rule.pattern));
        for pattern in patterns.chain(self.settings.iter().map(|rule| &rule.pattern)) {
            pattern.find("");
        }
    }

    /// `None` if there are too many to search for at once. Every pattern is then tried on the whole text.
    pub(super) fn keywords(&self) -> Option<&Keywords> {
        let build = || {
            let listed = self.instructions.iter().enumerate();
            let (owners, words): (Vec<usize>, Vec<String>) = listed
                .flat_map(|(index, rule)| {
                    rule.keywords.iter().flat_map(|word| keyword_forms(word)).map(move |word| (index, word))
                })
                .unzip();
            let mut builder = AhoCorasick::builder();
            let finder = builder.ascii_case_insensitive(true).kind(Some(AhoCorasickKind::DFA)).build(words);
            Ok(Keywords { finder: finder?, owners })
        };
        self.keywords.get_or_init(build).as_ref().ok()
    }

    fn add(&mut self, file: File) {
        self.sensitive.extend(file.sensitive);
        self.places.ephemeral.extend(file.paths.ephemeral);
        self.places.scratch.extend(file.paths.scratch);
        self.places.generated.extend(file.paths.generated);
        self.places.system.extend(file.paths.system);
        self.places.client_settings.extend(file.paths.client_settings);
        self.settings.extend(file.setting.into_iter().map(Spanned::into_inner));
        self.loosening.extend(file.loosening);
        self.instructions.extend(file.instruction.into_iter().map(Spanned::into_inner));
        self.injections.extend(file.injection.into_iter().map(Spanned::into_inner));
        self.arguments.paths.extend(file.arguments.paths);
        self.arguments.addresses.extend(file.arguments.addresses);
        self.arguments.text.extend(file.arguments.text);
        self.tools.extend(file.tool);
        self.inferences.extend(file.infer);
        self.combinations.extend(file.combination.into_iter().map(Spanned::into_inner));
        self.places.credentials.extend(file.paths.credentials);
        self.credentials.extend(file.credential);
        self.words.credentials.extend(file.words.credentials);
        self.words.subcommands.extend(file.words.subcommands);
        self.words.generic.extend(file.words.generic);
        self.words.take_names.extend(file.words.take_names);
        self.words.looking.extend(file.words.looking);
        self.words.destroying.extend(file.words.destroying);
        self.words.common.extend(file.words.common);
        self.words.endorsing.extend(file.words.endorsing);
        self.risks.extend(file.risk);
        for program in file.program.into_iter().map(Arc::new) {
            self.programs.extend(program.names.iter().map(|name| (name.clone(), Arc::clone(&program))));
        }
    }
}

fn parse(name: &str, text: &str) -> Result<File, RuleError> {
    toml::from_str(text).map_err(|error| {
        RuleError::new(
            name,
            text,
            error.span().unwrap_or(0..0),
            error.message().replace("expected f64", "expected a number, without quotes"),
        )
    })
}

impl File {
    /// The first mistake that reading the TOML does not show.
    fn check(&self) -> Result<(), (Range<usize>, String)> {
        let patterns = self.instruction.iter().map(|rule| &rule.get_ref().pattern);
        let patterns = patterns.chain(self.injection.iter().map(|rule| &rule.get_ref().pattern));
        for pattern in patterns.chain(self.setting.iter().map(|rule| &rule.get_ref().pattern)) {
            pattern.check()?;
        }
        if let Some(rule) = self
            .instruction
            .iter()
            .find(|rule| rule.get_ref().keywords.iter().any(|word| keyword_forms(word).contains("")))
        {
            return Err((rule.span(), "a keyword is empty".to_owned()));
        }
        let is_empty = |rule: &Combination| rule.needs.is_empty() || rule.needs.iter().any(Vec::is_empty);
        match self.combination.iter().find(|rule| is_empty(rule.get_ref())) {
            Some(rule) => Err((rule.span(), "`needs` takes lists of one capability or more".to_owned())),
            None => Ok(()),
        }
    }
}

impl RuleError {
    fn new(name: &str, text: &str, span: Range<usize>, cause: String) -> Self {
        let line = text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1;
        Self { line, cause, file: Arc::new(NamedSource::new(name, text.to_owned())), span: span.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shipped_rules_pass_the_checks_on_a_user_s() {
        for (name, text) in SHIPPED {
            assert_eq!(parse(name, text).unwrap().check(), Ok(()), "{name}");
        }
        assert!(Rules::shipped().keywords().is_some());
    }

    #[test]
    fn a_risk_rule_may_have_its_earlier_name() {
        let count = |table: &str| {
            let text = format!("[[{table}]]\nkind = 'destroys'\ncommands = ['labctl reset']");
            Rules::extended(&[("mine.toml".into(), text)]).unwrap().risks.len()
        };
        assert_eq!([count("risk"), count("stake")], [Rules::shipped().risks.len() + 1; 2]);
    }

    #[test]
    fn a_mistake_is_named_with_its_file_and_line() {
        let cases = [
            ("[[sensitive]]\nid = 'a'\npath = ['b']", "mine.toml:3: unknown field `path`"),
            ("[[sensitive]]\nid = 'a'\npaths = ['a/../b']", "mine.toml:3: expected a path"),
            ("\u{FEFF}[[instruction]]\r\nid = 'a'\r\npattern = 'a('", "mine.toml:3: unclosed group"),
            ("[[injection]]\nid = 'a'\npattern = 'a*'", "mine.toml:3: this pattern matches every text"),
            ("[[injection]]\nid = 'a'\npattern = 'a'\nstrength = 7", "mine.toml:4: a strength is"),
            ("[[injection]]\nid = 'a'\npattern = 'a\u{200B}'", "mine.toml:3: this pattern has the invisible"),
            ("[[tool]]\nnames = ['a']\ncapabilities = ['net']", "mine.toml:3: unknown variant `net`"),
            ("[[combination]]\nid = 'a'\nwhy = 'b'\nneeds = []", "mine.toml:1: `needs` takes"),
        ];
        for (text, expected) in cases {
            let error = Rules::extended(&[("mine.toml".into(), text.into())]).unwrap_err().to_string();
            assert!(error.starts_with(expected), "{error}");
        }
    }
}
