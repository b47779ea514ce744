//! The order of the modules in `lib.rs` is the order in which they may depend on each other.

use std::fs;
use std::path::Path;

use regex::Regex;

/// The code of a module and of those inside it, without their tests.
fn code(path: &Path) -> String {
    let name = path.file_stem().unwrap();
    if name.to_str().unwrap().ends_with("tests") || name == "fuzzing" {
        return String::new();
    }
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| code(&entry.unwrap().path())).collect(),
        Err(_) => {
            let text = fs::read_to_string(path.with_extension("rs")).unwrap_or_default();
            text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned()
        }
    }
}

#[test]
fn a_module_uses_only_those_before_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = code(&source.join("lib.rs"));
    let declaration = Regex::new(r"mod (\w+);").unwrap();
    let modules: Vec<_> = declaration.captures_iter(&root).map(|found| found[1].to_owned()).collect();
    assert_eq!(modules[0], "host");
    for (at, module) in modules.iter().enumerate().take(modules.len() - 1) {
        let later =
            Regex::new(&format!(r"crate::(\{{[^}}]*)?\b({})\b", modules[at + 1..].join("|"))).unwrap();
        let code = code(&source.join(module));
        assert!(!code.is_empty(), "{module}");
        assert_eq!(later.find(&code).map(|found| found.as_str()), None, "in `{module}`");
    }
}
