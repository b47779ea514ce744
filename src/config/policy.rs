//! Cedar files.

use cedar_policy::{Effect, PolicyId, PolicySet};
use miette::Diagnostic;

use super::Document;
use crate::decide::Policy;

/// How deep a policy's brackets may nest. Cedar's parser recurses on them.
const MAX_NESTING: usize = 48;
/// How many `&&`, `||`, `+`, `-` and `*` one rule may hold. Each makes its syntax tree one level deeper.
const MAX_OPERATORS: usize = 128;

/// Parses a file's policies, and files each under its `@id`.
pub(crate) fn parse_policy(document: &Document) -> miette::Result<Policy> {
    check_nesting(document)?;
    let parsed: PolicySet = document.text.parse().map_err(|errors: cedar_policy::ParseErrors| {
        let label = errors.labels().and_then(|mut labels| labels.next());
        let span = label.as_ref().map_or(0..0, |label| label.offset()..label.offset() + label.len());
        let hints = label.and_then(|label| label.label().map(str::to_owned)).into_iter();
        let hints: String =
            hints.chain(errors.help().map(|help| help.to_string())).map(|hint| format!("; {hint}")).collect();
        document.syntax_mistake(span, format!("{errors}{hints}"))
    })?;
    if parsed.templates().next().is_some() {
        let slot = document.text.find("?principal").or(document.text.find("?resource")).unwrap_or_default();
        return Err(
            document.mistake(slot..slot + 1, "a template is never linked here, so it would never apply")
        );
    }
    named(parsed.policies())
}

/// A pack's policy with a deployment's own forbids on top. Its permits stay out: they would loosen the pack.
pub(super) fn tightened(pack: &Policy, own: Option<&Policy>) -> miette::Result<Policy> {
    let own = own.into_iter().flat_map(|own| own.policies().policies());
    named(pack.policies().policies().chain(own.filter(|policy| policy.effect() == Effect::Forbid)))
}

fn named<'a>(policies: impl Iterator<Item = &'a cedar_policy::Policy>) -> miette::Result<Policy> {
    let mut set = PolicySet::new();
    for policy in policies {
        let name = policy.annotation("id").map_or_else(|| policy.id().to_string(), str::to_owned);
        // Cedar lets policies share an `@id`.
        let mut ids = std::iter::once(name.clone())
            .chain((2..).map(|count| format!("{name}#{count}")))
            .map(PolicyId::new);
        let id = ids.find(|id| set.policy(id).is_none()).unwrap_or_else(|| policy.id().clone());
        set.add(policy.new_id(id))?;
    }
    Ok(Policy::new(set))
}

fn check_nesting(document: &Document) -> miette::Result<()> {
    let (mut depth, mut operators) = (0_usize, 0);
    let (mut in_string, mut in_comment, mut previous) = (false, false, 0);
    for (offset, byte) in document.text.bytes().enumerate() {
        let escaped = in_string && previous == b'\\';
        match byte {
            b'\n' | b'\r' => in_comment = false,
            _ if in_comment || escaped => {}
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'/' => in_comment = previous == b'/',
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            b'&' | b'|' if previous == byte => operators += 1,
            b'+' | b'-' | b'*' => operators += 1,
            b';' => operators = 0,
            _ => {}
        }
        previous = if escaped { 0 } else { byte };
        if operators > MAX_OPERATORS {
            let fault = format!("a rule has over {MAX_OPERATORS} operators; split it, or use a set");
            return Err(document.mistake(offset..offset + 1, fault));
        }
        if depth > MAX_NESTING {
            return Err(
                document.mistake(offset..offset + 1, format!("brackets nest deeper than {MAX_NESTING}"))
            );
        }
    }
    Ok(())
}
