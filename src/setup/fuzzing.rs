//! The fuzz check for clients' settings.

use std::path::Path;

use serde_json::{Value, json};

use super::settings::{SettingsFiles, table_at, undone};
use crate::fuzzing::must;

/// Settings, in JSON or TOML, that take a new server are as before once that is undone.
pub(crate) fn settings(input: &[u8]) -> Option<()> {
    let edit = |name: &str| {
        let path = Path::new(name);
        let mut files = SettingsFiles::default();
        files.set(path, Some(input.to_vec()));
        let before = files.value(path).ok()?;
        let add = |value: &mut Value| {
            let server = json!({"command": "a \"b\"", "args": ["--config", "c\\d"]});
            table_at(value, &["servers"])?.insert("added".to_owned(), server);
            Some(())
        };
        files.edit(path, add).ok()?;
        let after = must(files.value(path));
        assert_eq!(undone(Some(&before), Some(&after), Some(&after)).as_ref(), Some(&before));
        let undo = |value: &mut Value| {
            value.clone_from(&before);
            Some(())
        };
        files.edit(path, undo).ok()?;
        assert_eq!(must(files.value(path)), before);
        Some(())
    };
    edit("/nonexistent/settings.json").or_else(|| edit("/nonexistent/settings.toml"))
}
