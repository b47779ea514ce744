//! Reading a tool's list page by page.

use std::collections::HashSet;

use super::error::ReadError;
use super::tool::Page;
use super::{MAX_ROWS, Tools, completeness};
use crate::config::{NextPage, Pages, Person, Registry, Role};
use crate::decide::ArgPath;
use crate::json::Json;

/// The most text that the pages of one look-up may hold together.
const MAX_LIST_BYTES: usize = 256 << 20;

/// The call that gives a list's first page.
pub(super) struct Listing<'a> {
    pub(super) tools: &'a dyn Tools,
    pub(super) server: &'a str,
    pub(super) tool: &'a str,
    pub(super) arguments: Json,
    pub(super) person: Person,
    pub(super) rows: Option<&'a ArgPath>,
}

impl Listing<'_> {
    /// Every page. If the list does not end, a plain registry has the pages so far, and any other is unusable.
    pub(super) async fn read(
        &self,
        pages: Option<&Pages>,
        registry: &Registry,
    ) -> Result<Vec<Page>, ReadError> {
        let (mut read, mut asked) = (Vec::<Page>::new(), HashSet::new());
        let (mut records, mut bytes) = (0, 0);
        let mut position = pages.and_then(|pages| match pages.next {
            NextPage::Number(first) | NextPage::Offset(first) => Some(Json::from(i64::from(first))),
            NextPage::Cursor(_) | NextPage::AfterLast(_) => None,
        });
        let fault = loop {
            let mut arguments = self.arguments.clone();
            if let Some((pages, position)) = pages.zip(position) {
                set(&mut arguments, &pages.argument, position);
            }
            let page = Page::parse(self.tools.read(self.server, self.tool, arguments, &self.person).await?)?;
            let Some(pages) = pages else { return Ok(vec![page]) };
            let items = page.items(self.rows)?;
            if read
                .last()
                .is_some_and(|last| !items.is_empty() && last.items(self.rows).is_ok_and(|it| it == items))
            {
                break format!(
                    "it gave the same page twice, so it may not take `{}`",
                    pages.argument.join(".")
                );
            }
            (records, bytes) = (records + items.len(), bytes + page.result.len());
            let next = next_position(pages, &page.content, &items, read.len() + 1, records);
            read.push(page);
            position = match next {
                Ok(None) => return Ok(read),
                Ok(Some(next)) if asked.insert(next.to_string()) => Some(next),
                Ok(Some(_)) => break "its pages go round in a circle".to_owned(),
                Err(fault) => break fault,
            };
            if records > MAX_ROWS || bytes > MAX_LIST_BYTES {
                break "it has more than a million records or 256 MiB".to_owned();
            }
            if read.len() == pages.max {
                break format!(
                    "it has more than {} pages; raise `pages.max`, or narrow it with `:key`",
                    pages.max
                );
            }
        };
        if registry.role != Role::Lookup {
            return Err(ReadError::Incomplete(fault));
        }
        tracing::warn!("only a part of the list of `{}.{}` is trusted: {fault}", self.server, self.tool);
        Ok(read)
    }
}

/// What selects the page after this one, if there is one. `read` pages have given `records` records so far.
fn next_position(
    pages: &Pages,
    content: &Json,
    items: &[&Json],
    read: usize,
    records: usize,
) -> Result<Option<Json>, String> {
    let at = |path: &ArgPath, json: &Json| path.values_in(json)?.first().copied().cloned();
    let more = pages.more.as_ref().map(|path| match at(path, content) {
        Some(Json::Bool(flag)) => Ok(flag),
        _ => Err(format!("a page has no true or false at `{path}`")),
    });
    let more = more.transpose()?;
    let after = |first: u32, count: usize| Some(Json::Number((first as usize + count).to_string()));
    let next = match &pages.next {
        _ if more == Some(false) => None,
        NextPage::Cursor(path) => {
            at(path, content).filter(|it| *it != Json::Bool(false) && it.as_str() != Some(""))
        }
        _ if items.is_empty() => None,
        NextPage::AfterLast(path) => {
            let id = items
                .last()
                .and_then(|last| last.scalar_text().map(|_| Json::clone(last)).or_else(|| at(path, last)));
            Some(id.ok_or_else(|| format!("a page's last record has no `{path}`"))?)
        }
        NextPage::Number(first) => after(*first, read),
        NextPage::Offset(first) => after(*first, records),
    };
    if next.is_none() && more == Some(true) {
        return Err("a page says that more follow, but not where".to_owned());
    }
    Ok(next)
}

fn set(arguments: &mut Json, keys: &[String], value: Json) {
    let Some((key, rest)) = keys.split_first() else { return *arguments = value };
    let mut members = arguments.members().to_vec();
    let mut member = arguments.get(key).cloned().unwrap_or(Json::Null);
    set(&mut member, rest, value);
    members.retain(|(name, _)| name != key);
    members.push((key.clone(), member));
    *arguments = Json::Object(members);
}

/// Where one page stands in a list that was read to its end.
pub(super) struct PagePlace<'a> {
    pub(super) pages: &'a Pages,
    pub(super) number: usize,
    pub(super) is_last: bool,
    /// On this page.
    pub(super) records: usize,
}

impl PagePlace<'_> {
    /// The names of the page's fields that speak only of this page, or of pages that were then read.
    pub(super) fn explained_fields(&self, content: &Json, registry: &Registry, names: &mut Vec<String>) {
        for (name, value) in content.members() {
            if value.members().is_empty() && self.explains(name, value, registry) {
                names.push(name.clone());
            }
            self.explained_fields(value, registry, names);
        }
    }

    fn explains(&self, name: &str, value: &Json, registry: &Registry) -> bool {
        let cursor = if let NextPage::Cursor(path) = &self.pages.next { Some(path) } else { None };
        let is_own = self.pages.argument.last().is_some_and(|argument| argument == name)
            || cursor
                .into_iter()
                .chain(&self.pages.more)
                .any(|path| path.to_string().rsplit('.').next() == Some(name));
        let lower = name.to_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| lower.contains(word));
        let number = value.scalar_text().and_then(|text| text.parse::<usize>().ok());
        if is_own || has(&["prev", "startcursor", "start_cursor"]) {
            return true;
        }
        if completeness::is_failure_field(name) {
            return false;
        }
        if !self.is_last {
            return completeness::is_paging_field(name)
                || has(&["next", "last", "page", "limit", "count", "size", "total", "offset"]);
        }
        // On the last page a total must still be that of the whole list.
        (has(&["page"]) && !has(&["next"]) && number.is_some_and(|number| number <= self.number))
            || (number.is_some() && has(&["limit", "per_page", "perpage", "page_size", "pagesize", "offset"]))
            || (!has(&["total"]) && completeness::check_field(name, value, self.records, registry).is_ok())
    }
}
