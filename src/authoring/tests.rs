use std::path::Path;

use super::mutation::mutate;
use super::*;
use crate::config::{Config, Document, Pack};

pub(super) fn mistakes(standalone: &StandalonePack) -> Vec<String> {
    let mistakes = validate(standalone).unwrap();
    mistakes.errors.iter().chain(&mistakes.warnings).map(ToString::to_string).collect()
}

pub(super) async fn failures(standalone: &StandalonePack) -> Vec<String> {
    let cases = Cases::run(standalone).await.unwrap();
    cases.failed().map(|result| format!("{}: {}", result.name, result.failure.as_ref().unwrap())).collect()
}

pub(super) async fn survivors(standalone: &StandalonePack) -> miette::Result<Vec<String>> {
    let mutants = mutate(standalone, &Cases::run(standalone).await?).await?;
    assert!(!mutants.is_empty());
    Ok(mutants
        .into_iter()
        .filter(|it| matches!(it.fate, MutantOutcome::Survived))
        .map(|it| it.name)
        .collect())
}

/// The template, as the pack `gifts`.
pub(super) struct Draft(tempfile::TempDir);

impl Draft {
    pub(super) fn new() -> Self {
        let draft = Self(tempfile::tempdir().unwrap());
        scaffold(&draft.0.path().join("gifts")).unwrap();
        draft
    }

    #[track_caller]
    pub(super) fn edit(self, file: &str, old: &str, new: &str) -> Self {
        let path = self.0.path().join("gifts").join(file);
        let text = std::fs::read_to_string(&path).unwrap();
        assert!(text.contains(old), "no `{old}` in {file}");
        std::fs::write(path, text.replacen(old, new, 1)).unwrap();
        self
    }

    pub(super) fn append(self, file: &str, text: &str) -> Self {
        let path = self.0.path().join("gifts").join(file);
        std::fs::write(&path, std::fs::read_to_string(&path).unwrap() + text).unwrap();
        self
    }

    pub(super) fn open(&self) -> miette::Result<StandalonePack> {
        StandalonePack::new(Pack::load("gifts", self.0.path())?)
    }

    pub(super) fn standalone(&self) -> StandalonePack {
        self.open().unwrap()
    }
}

#[track_caller]
pub(super) fn assert_one(found: &[String], parts: &[&str]) {
    assert!(matches!(found, [only] if parts.iter().all(|part| only.contains(part))), "{found:#?}");
}

#[tokio::test]
async fn every_shipped_pack_and_the_template_is_sound_passes_its_cases_and_has_no_surviving_mutant() {
    let (draft, none) = (Draft::new(), Vec::<String>::new());
    let shipped = Pack::shipped_names().map(|name| (name, StandalonePack::open(name).unwrap()));
    for (name, standalone) in shipped.chain([("gifts", draft.standalone())]) {
        assert_eq!(standalone.pack.manifest.name, name);
        assert!(standalone.pack.companion(proof::FILE).unwrap().is_some(), "{name} states no claims");
        assert_eq!(mistakes(&standalone), none, "{name}");
        assert_eq!(failures(&standalone).await, none, "{name}");
        assert_eq!(survivors(&standalone).await.unwrap(), none, "{name}");
    }
}

#[test]
fn a_misspelt_attribute_is_found_at_its_line() {
    let draft = Draft::new().edit("policy.cedar", "context.contact.active", "context.contact.activ");
    assert_one(&mistakes(&draft.standalone()), &["policy.cedar:6:8", "did you mean `active`"]);
}

#[test]
fn a_misspelt_has_is_found_though_cedar_accepts_it() {
    let draft = Draft::new().edit("policy.cedar", "limits.cap }", "limits.cap || context has contcat }");
    assert_one(&mistakes(&draft.standalone()), &["policy.cedar:11:", "`context has contcat` is never true"]);
}

#[test]
fn what_may_be_absent_or_is_of_no_fixed_type_cannot_be_read_unguarded() {
    let reading = |condition| Draft::new().edit("policy.cedar", "context.contact.active", condition);
    assert_one(&mistakes(&reading("context.params.note == \"\"").standalone()), &["optional attribute"]);
    let draft = reading("context.params.note > 1");
    let draft = draft.edit("pack.toml", "{ required = false }", "{ type = \"number\" }");
    assert_one(&mistakes(&draft.standalone()), &["policy.cedar:6:8", "unexpected type"]);
}

#[test]
fn an_action_that_nothing_permits_and_a_rule_without_a_reason_are_reported() {
    let draft = Draft::new().edit("pack.toml", "[actions.send]", "[actions.recall]\n[actions.send]");
    assert_one(&mistakes(&draft.standalone()), &["pack.toml:", "no `permit` covers `gifts.recall`"]);
    let draft = Draft::new().edit("policy.cedar", "@reason(\"the contact is active\")\n", "");
    assert_one(&mistakes(&draft.standalone()), &["policy.cedar:3:", "`active-contact` needs a `@reason`,"]);
    let draft = Draft::new().edit("policy.cedar", "@id(\"active-contact\")\n", "");
    assert_one(&mistakes(&draft.standalone()), &["needs an `@id`, by"]);
}

#[test]
fn a_chain_of_conditions_that_would_exhaust_the_stack_is_refused() {
    let chain = vec!["context.contact.active"; 5000].join(" || ");
    let error = Draft::new().edit("policy.cedar", "context.contact.active", &chain).open().err().unwrap();
    assert_one(&[error.to_string()], &["policy.cedar:6:", "over 128 operators"]);
}

#[test]
fn a_mistake_in_the_contracts_is_placed_in_the_pack() {
    for (old, new, saying) in [
        ("registry:contacts", "registry:contact", "declares no source `contact`"),
        ("registry:contacts", "registry:contacts.phone", "has no field `phone`"),
        ("name = \"gifts\"", "name = \"gi.fts\"", "may hold only letters"),
    ] {
        let error = Draft::new().edit("pack.toml", old, new).open().err().unwrap();
        assert_one(&[error.to_string()], &["pack.toml:", saying]);
    }
}

#[tokio::test]
async fn a_case_fails_on_another_decision_or_another_cause() {
    for (old, new, saying) in [
        ("expect = \"step_up\"", "expect = \"allow\"", "expected allow, and got step_up"),
        ("by = \"cap\"", "by = \"provenance\"", "expected deny by provenance"),
        ("by = \"cap\"", "", "a denial needs `by`"),
    ] {
        assert_one(&failures(&Draft::new().edit("cases.toml", old, new).standalone()).await, &[saying]);
    }
}

#[tokio::test]
async fn a_name_that_the_pack_lacks_is_a_mistake_in_the_cases() {
    for (old, new) in [
        ("action = \"send\"", "action = \"sned\""),
        ("contacts = [", "sned = ["),
        ("expect = \"allow\"", "totals.sned = 1\nexpect = \"allow\""),
    ] {
        let error = Cases::run(&Draft::new().edit("cases.toml", old, new).standalone()).await.err().unwrap();
        assert_one(&[error.to_string()], &["cases.toml:", "`sned`"]);
    }
}

#[tokio::test]
async fn a_case_that_misses_the_boundary_lets_a_mutant_survive_until_it_is_explained() {
    let name = "cap: `context.params.amount > context.limits.cap` is off by one";
    let excuse = format!("[equivalent]\n{name:?} = \"amounts are whole\"\n[usual]");
    let lax = Draft::new().edit("cases.toml", "1000.01", "2000.00");
    assert_eq!(survivors(&lax.standalone()).await.unwrap(), [name]);
    assert!(survivors(&lax.edit("cases.toml", "[usual]", &excuse).standalone()).await.unwrap().is_empty());

    let needless = survivors(&Draft::new().edit("cases.toml", "[usual]", &excuse).standalone()).await;
    assert_one(&[needless.unwrap_err().to_string()], &["cases.toml:", "a case catches it"]);
}

#[tokio::test]
async fn each_forbid_guard_and_permit_condition_is_weakened() {
    let draft = Draft::new();
    let path = draft.0.path().join("gifts/cases.toml");
    let cases = std::fs::read_to_string(&path).unwrap();
    std::fs::write(&path, cases.split_inclusive("expect = \"allow\"").next().unwrap()).unwrap();
    assert_eq!(
        survivors(&draft.standalone()).await.unwrap(),
        [
            "active-contact: `context.contact.active` is always true",
            "cap: removed",
            "cap: `context.params.amount > context.limits.cap` is always false",
            "cap: `context.params.amount > context.limits.cap` is off by one",
            "large-amount: removed",
            "large-amount: `context.params.amount > context.limits.step_up` is always false",
            "large-amount: `context.params.amount > context.limits.step_up` is off by one",
            "large-amount: `context.approval_level >= 1` is always true",
            "large-amount: `context.approval_level >= 1` is off by one",
        ]
    );
}

#[test]
fn a_new_pack_overwrites_nothing_and_shadows_no_shipped_one() {
    let draft = Draft::new();
    for (name, saying) in [("gifts", "exists"), ("bank", "shipped pack"), ("a\"b", "only letters")] {
        assert_one(&[scaffold(&draft.0.path().join(name)).unwrap_err().to_string()], &[saying]);
    }
}

fn bind(pack: &str, binding: &str) -> miette::Result<Config> {
    let text = format!(
        "[[servers]]\nname = 's'\ncommand = 'false'\n[[packs]]\nuse = '{pack}'\nserver = 's'\n{binding}"
    );
    Config::from_document(&Document::new("config", &text), Path::new("/config").into(), &Pack::load)
}

#[test]
fn a_binding_may_change_a_parameter_s_shape_only_where_the_policy_does_not_read_it() {
    let config =
        bind("workspace", "sources.correspondents.values = []\nactions.send_email.single = ['to']").unwrap();
    assert!(!config.rule("s", "send_email").unwrap().contract.param("to").unwrap().path.is_plural());

    let sources = "sources = { protected.globs = ['main'], builds.values = [], reviews.values = [] }";
    let plural = "actions.merge.args.branch = 'branches[]'";
    let error = bind("code", &format!("{sources}\n{plural}")).unwrap_err();
    assert_one(&[error.to_string()], &["the policy reads `branch` as one value"]);
}

#[tokio::test]
async fn the_pack_in_the_manual_works_as_it_says() {
    let (manual, draft) = (include_str!("../../docs/guide/writing-a-pack.md"), Draft::new());
    let block = |fence, nth| manual.split(fence).nth(nth).unwrap().split("```").next().unwrap();
    for (file, text) in [
        ("pack.toml", block("```toml", 1)),
        ("cases.toml", block("```toml", 3)),
        ("policy.cedar", block("```cedar", 1)),
        ("proofs.cedar", block("```cedar", 3)),
    ] {
        std::fs::write(draft.0.path().join("gifts").join(file), text).unwrap();
    }
    let standalone = draft.standalone();
    assert_eq!([mistakes(&standalone), failures(&standalone).await].concat(), [""; 0]);
    let shown = block("```text\nSURVIVED", 1).trim().to_owned();
    assert!(survivors(&standalone).await.unwrap().contains(&shown));
}
