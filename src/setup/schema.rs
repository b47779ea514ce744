//! JSON Schemas for editors. One file holds both, since configs and packs share most of their tables.

use serde_json::{Value, json};

const DEFINITIONS: &str = include_str!("../../schemas/intentplane.schema.json");

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Schema {
    /// intentplane.toml
    Config,
    /// A pack's pack.toml
    Pack,
}

impl Schema {
    pub(crate) fn json(self) -> serde_json::Result<Value> {
        let mut schema: Value = serde_json::from_str(DEFINITIONS)?;
        if let (Self::Pack, Some(schema)) = (self, schema.as_object_mut()) {
            schema.insert("title".to_owned(), "pack.toml".into());
            schema.insert("allOf".to_owned(), json!([{"$ref": "#/definitions/pack"}]));
        }
        Ok(schema)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::config::{Config, Document, Manifest, Pack};

    /// Puts an unknown word at each place, and has the real parser say which ones it knows there.
    struct Probe {
        root: Value,
        refusal: fn(&Document) -> String,
        differences: Vec<String>,
    }

    impl Probe {
        fn visit(&mut self, schema: &Value, place: &dyn Fn(Value) -> Value) {
            if let Some(pointer) = schema["$ref"].as_str() {
                return self
                    .visit(&self.root.pointer(pointer.trim_start_matches('#')).unwrap().clone(), place);
            }
            for part in schema["allOf"].as_array().into_iter().flatten() {
                self.visit(part, place);
            }
            if let Some(words) = schema["enum"].as_array() {
                self.compare(words.iter().map(|word| word.as_str().unwrap()).collect(), place(json!("?")));
            }
            if let Some(properties) = schema["properties"].as_object() {
                self.compare(properties.keys().map(String::as_str).collect(), place(json!({"?": 0})));
                for (key, inner) in properties {
                    self.visit(inner, &|value| place(json!({key: value})));
                }
            } else if schema["additionalProperties"].is_object() {
                self.visit(&schema["additionalProperties"], &|value| place(json!({"name": value})));
            } else if schema["items"].is_object() {
                self.visit(&schema["items"], &|value| place(json!([value])));
            }
        }

        fn compare(&mut self, listed: BTreeSet<&str>, document: Value) {
            let refusal = (self.refusal)(&Document::new("probe", &toml::to_string(&document).unwrap()));
            let known = refusal.split_once("expected").map_or("", |(_, known)| known);
            let known: BTreeSet<_> = known.split('`').skip(1).step_by(2).collect();
            if known != listed {
                let odd: Vec<_> = known.symmetric_difference(&listed).collect();
                self.differences.push(format!("at {document}: {odd:?}"));
            }
        }
    }

    #[test]
    fn the_schemas_list_exactly_the_keys_and_choices_that_are_read() {
        let config: fn(&Document) -> String =
            |document| Config::from_document(document, "/probe".into(), &Pack::load).unwrap_err().to_string();
        let pack: fn(&Document) -> String = |document| document.toml::<Manifest>().unwrap_err().to_string();
        for (schema, refusal) in [(Schema::Config, config), (Schema::Pack, pack)] {
            let mut probe = Probe { root: schema.json().unwrap(), refusal, differences: Vec::new() };
            probe.visit(&probe.root.clone(), &|value| value);
            let differences = probe.differences.join("\n");
            assert!(
                differences.is_empty(),
                "schemas/intentplane.schema.json differs from the parser\n{differences}"
            );
        }
    }
}
