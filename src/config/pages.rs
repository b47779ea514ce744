//! `pages`: how a registry behind a tool asks for the rest of a list.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::decide::ArgPath;
use crate::json::Json;

/// How many pages one look-up reads, unless the registry says otherwise, and the most that it may say.
const DEFAULT_PAGES: usize = 100;
const MAX_PAGES: usize = 10_000;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PagesEntry {
    /// The tool's argument that selects a page.
    argument: String,
    /// The path in a result to the next page's cursor.
    cursor: Option<String>,
    /// The field of a page's last record that the next page starts after.
    last: Option<String>,
    /// The first page's number.
    number: Option<u32>,
    /// The first record's number, for a tool that skips so many records.
    offset: Option<u32>,
    /// The path in a result to a flag that is true while pages follow.
    more: Option<String>,
    /// The most pages of one look-up.
    max: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pages {
    /// The keys that lead to the argument.
    pub(crate) argument: Vec<String>,
    pub(crate) next: NextPage,
    pub(crate) more: Option<ArgPath>,
    pub(crate) max: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum NextPage {
    Cursor(ArgPath),
    AfterLast(ArgPath),
    Number(u32),
    Offset(u32),
}

impl PagesEntry {
    pub(super) fn build(&self, arguments: &Json) -> Result<Pages, String> {
        let path = |text: &String| match ArgPath::parse_in_result(text) {
            Ok(path) if path.is_plural() => Err(format!("`{text}` must lead to one value")),
            parsed => parsed.map_err(|error| error.to_string()),
        };
        let next = match (&self.cursor, &self.last, self.number, self.offset) {
            (Some(cursor), None, None, None) => NextPage::Cursor(path(cursor)?),
            (None, Some(last), None, None) => NextPage::AfterLast(path(last)?),
            (None, None, Some(first), None) => NextPage::Number(first),
            (None, None, None, Some(first)) => NextPage::Offset(first),
            _ => return Err("give exactly one of `cursor`, `last`, `number` and `offset`".to_owned()),
        };
        let max = self.max.unwrap_or(DEFAULT_PAGES);
        if !(1..=MAX_PAGES).contains(&max) {
            return Err(format!("`max` must be from 1 to {MAX_PAGES}"));
        }
        if path(&self.argument)?.values_in(arguments).is_some() {
            return Err(format!("`{}` is set for each page, so leave it out of `arguments`", self.argument));
        }
        let argument = self.argument.split('.').map(str::to_owned).collect();
        Ok(Pages { argument, next, more: self.more.as_ref().map(path).transpose()?, max })
    }
}
