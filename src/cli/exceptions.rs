//! `intentplane allow call` and `allow folder`, which edit the config.

use std::path::Path;

use miette::{IntoDiagnostic, bail, ensure, miette};
use serde_json::{Value, json};
use toml_edit::visit_mut::{self, VisitMut};
use toml_edit::{Array, DocumentMut, Item, TableLike};

use super::authorize;
use super::signer::Signer;
use crate::config::{Config, Document, Pack};
use crate::deployment::Deployment;
use crate::identity::{DecisionReceipt, Remedy};
use crate::interruptions::exception_table;
use crate::{atomic_file, gateway, project};

/// Both return what they did, for the person.
pub(super) fn allow_call(deployment: &Deployment, seq: i64, any_values: bool) -> miette::Result<String> {
    let receipt = deployment.store.receipts().get(deployment.account(None), seq).into_diagnostic()?;
    let receipt =
        receipt.ok_or_else(|| miette!("there is no receipt {seq}; `intentplane why` names the last one"))?;
    let Some(Remedy::Exception(mut exception)) = DecisionReceipt::read(&receipt).and_then(|it| it.remedy())
    else {
        bail!(
            "receipt {seq} is not a question that an exception can answer: a refusal, a payment, a secret, four eyes \
             and a session with an alarm have none. `intentplane explain {seq}` shows what would have to differ"
        );
    };
    exception.params.take_if(|_| any_values);
    if deployment.config.exceptions.contains(&exception) {
        return Ok("The config has this exception already.".to_owned());
    }
    let entry = exception_table(&exception);
    let lines: Vec<_> =
        entry.to_string().lines().map(|line| crate::text::printable(line).into_owned()).collect();
    edit(deployment, "allow call", json!(exception), |config| {
        let list = config.entry("exceptions").or_insert(Item::ArrayOfTables(Default::default()));
        let list = list
            .as_array_of_tables_mut()
            .ok_or_else(|| miette!("write `exceptions` as `[[exceptions]]` tables"))?;
        list.push(entry);
        Ok(())
    })?;
    let path = deployment.config.path.display();
    Ok(format!("Added to {path}; delete it there to be asked again:\n\n[[exceptions]]\n{}", lines.join("\n")))
}

pub(super) fn allow_folder(deployment: &Deployment, folder: &Path) -> miette::Result<String> {
    let real = folder.canonicalize().map_err(|error| miette!("{}: {error}", folder.display()))?;
    let name = real
        .to_str()
        .filter(|_| real.is_dir())
        .ok_or_else(|| miette!("{} is not a folder", real.display()))?;
    ensure!(
        !project::folders_at(&real).is_empty(),
        "{name} holds your whole home folder; name a folder inside it"
    );
    edit(deployment, "allow folder", json!({"folder": name}), |config| {
        let mut adder = AddRoot { folder: name, sources: 0 };
        adder.visit_document_mut(config);
        ensure!(
            adder.sources > 0,
            "no source has `project = \"folder\"`; add the folder to a source's `roots` yourself"
        );
        Ok(())
    })?;
    Ok(format!(
        "{name} now counts as part of every project. It is among the `roots` in {}. A confined server reaches it \
         from its next start.",
        deployment.config.path.display()
    ))
}

/// Adds a root to each source that holds the open project.
struct AddRoot<'a> {
    folder: &'a str,
    sources: usize,
}

impl VisitMut for AddRoot<'_> {
    fn visit_table_like_mut(&mut self, table: &mut dyn TableLike) {
        if table.get("project").and_then(Item::as_str) != Some("folder") {
            return visit_mut::visit_table_like_mut(self, table);
        }
        let written = table.get("roots").and_then(Item::as_value);
        let mut roots =
            written.and_then(|roots| roots.as_array().cloned()).unwrap_or(Array::from_iter(written.cloned()));
        if !roots.iter().any(|root| root.as_str() == Some(self.folder)) {
            roots.push(self.folder);
        }
        table.insert("roots", toml_edit::value(roots));
        self.sources += 1;
    }
}

/// Nothing is written unless the result loads, and the command is authorised.
fn edit(
    deployment: &Deployment,
    act: &str,
    details: Value,
    change: impl FnOnce(&mut DocumentMut) -> miette::Result<()>,
) -> miette::Result<()> {
    let path = &deployment.config.path;
    let signer = Signer::from_environment();
    // Signing the result would also sign any edit that is waiting.
    authorize::config_as(deployment, &signer)?;
    gateway::edit_config(&deployment.dir, &[path], || {
        let mut config: DocumentMut = Document::read(path)?.text.parse().into_diagnostic()?;
        change(&mut config).map_err(|error| miette!("{}: {error}", path.display()))?;
        let text = config.to_string();
        Config::from_document(&Document::new(path.display().to_string(), &text), path.clone(), &Pack::load)?;
        authorize::deployment_as(deployment, &signer, act, details)?;
        atomic_file::write_keeping_permissions(path, text.as_bytes())
            .map_err(|error| miette!("{}: {error}", path.display()))
    })?;
    authorize::config_as(&Deployment::open(path)?, &signer)
}
