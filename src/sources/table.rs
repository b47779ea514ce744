//! A source's records in memory, indexed on demand.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::cell;
use super::error::ReadError;
use crate::config::{Registry, column_name};
use crate::decide::{Column, Normalize, Record};
use crate::host;
use crate::text::excerpt;

/// The most columns of one source.
const MAX_COLUMNS: usize = 1024;
/// The most remarks that are kept about one source's rows, of each severity.
const MAX_NOTES: usize = 20;
/// Headers that mark a column as the id, or as the value, when the config names none.
const ID_HEADERS: &[&str] = &["id", "ref"];
pub(super) const VALUE_HEADER: &str = "value";

/// The hash of each row's normalised cell with the row's number, sorted.
type Index = Arc<[(u32, u32)]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Severity {
    Warning,
    Error,
}

/// What `check` says about single rows.
#[derive(Clone, Debug, Default)]
pub(super) struct Notes {
    pub(super) warnings: Vec<String>,
    pub(super) errors: Vec<String>,
}

impl Notes {
    pub(super) fn add(&mut self, severity: Severity, note: String) {
        let notes = if severity == Severity::Error { &mut self.errors } else { &mut self.warnings };
        if notes.len() < MAX_NOTES {
            notes.push(note);
        } else if notes.len() == MAX_NOTES {
            notes.push("further rows are not listed".to_owned());
        }
    }
}

/// All cells share one buffer, so a million rows take little more room than their file.
#[derive(Debug, Default)]
pub(super) struct Table {
    columns: Vec<Arc<str>>,
    /// Whether the source declared its columns. In JSON a column exists only where a record uses it.
    pub(super) has_header: bool,
    text: String,
    /// Each non-empty cell's column, and where its text ends.
    cells: Vec<(u16, u32)>,
    /// Where each row's cells end.
    rows: Vec<u32>,
    /// Each row's line, if the source is CSV.
    lines: Vec<u32>,
    /// Columns that stand twice, and how. That matters only if they are read.
    ambiguous: HashMap<u16, String>,
    pub(super) notes: Notes,
    /// The open row has no cell from this column on, so cells that come in order need no search.
    open_width: u16,
    hasher: RandomState,
    indexes: Mutex<HashMap<(u16, Normalize), Index>>,
}

impl Table {
    /// The number of the column with this header, which is added if it is new.
    pub(super) fn column(&mut self, header: &str) -> Result<u16, ReadError> {
        let name = column_name(header);
        if let Some(known) = self.position(&name) {
            return Ok(known);
        }
        if self.columns.len() == MAX_COLUMNS {
            return Err(ReadError::TooLarge("1,024 columns"));
        }
        self.columns.push(name.into());
        Ok(self.columns.len() as u16 - 1)
    }

    /// Declares the columns, and gives the number of each.
    pub(super) fn with_header<'a>(
        headers: impl IntoIterator<Item = &'a str>,
    ) -> Result<(Self, Vec<u16>), ReadError> {
        let mut table = Self { has_header: true, ..Self::default() };
        let mut numbers = Vec::new();
        for header in headers {
            let number = table.column(header)?;
            if numbers.contains(&number) && !header.trim().is_empty() {
                table.ambiguous.insert(number, format!("has two columns named `{}`", excerpt(header, 60)));
            }
            numbers.push(number);
        }
        Ok((table, numbers))
    }

    /// The cell in a column of the row that has not been ended yet.
    pub(super) fn open_cell(&self, column: u16) -> Option<&str> {
        if column >= self.open_width {
            return None;
        }
        let start = self.rows.last().map_or(0, |end| *end as usize);
        self.cells_in(start..self.cells.len()).find(|(number, _)| *number == column).map(|(_, text)| text)
    }

    /// A row has one text in a column, or a look-up and a policy could each see another.
    pub(super) fn push_cell(&mut self, column: u16, text: &str) -> Result<(), ReadError> {
        if let Some(earlier) = self.open_cell(column) {
            let name = self.columns.get(usize::from(column)).map_or("", |name| name);
            if !name.is_empty() && !text.is_empty() && text != earlier {
                let (name, row) = (excerpt(name, 60), self.len() + 1);
                let cause = || format!("has two fields that count as `{name}` in record {row}");
                self.ambiguous.entry(column).or_insert_with(cause);
            }
        } else if !text.is_empty() {
            self.open_width = self.open_width.max(column + 1);
            self.text.push_str(text);
            let end = u32::try_from(self.text.len()).map_err(|_| ReadError::TooLarge("4 GiB of text"))?;
            self.cells.push((column, end));
        }
        Ok(())
    }

    pub(super) fn end_row(&mut self) {
        self.rows.push(self.cells.len() as u32);
        self.open_width = 0;
    }

    pub(super) fn end_line(&mut self, line: u32) {
        self.lines.push(line);
        self.end_row();
    }

    pub(super) fn note(&mut self, severity: Severity, note: String) {
        self.notes.add(severity, note);
    }

    /// How a person finds the row.
    pub(super) fn row_name(&self, row: u32) -> String {
        let id = ID_HEADERS.iter().find_map(|name| self.cell(row, self.position(name)?));
        match (self.lines.get(row as usize), id) {
            (Some(line), _) => format!("line {line}"),
            (None, Some(id)) => format!("record {} (`{}`)", row + 1, excerpt(id, 60)),
            (None, None) => format!("record {}", row + 1),
        }
    }

    pub(super) fn rows(&self) -> Range<u32> {
        0..self.len() as u32
    }

    pub(super) fn columns(&self) -> impl Iterator<Item = (u16, &str)> {
        (0..).zip(self.columns.iter().map(|name| &**name))
    }

    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn position(&self, name: &str) -> Option<u16> {
        self.columns.iter().position(|column| **column == *name).map(|position| position as u16)
    }

    fn cells(&self, row: u32) -> impl Iterator<Item = (u16, &str)> {
        let end_of =
            |row: Option<u32>| row.and_then(|row| self.rows.get(row as usize)).map_or(0, |end| *end as usize);
        self.cells_in(end_of(row.checked_sub(1))..end_of(Some(row)))
    }

    fn cells_in(&self, cells: Range<usize>) -> impl Iterator<Item = (u16, &str)> {
        cells.filter_map(|cell| {
            let start =
                cell.checked_sub(1).and_then(|before| self.cells.get(before)).map_or(0, |(_, end)| *end);
            let (column, end) = self.cells.get(cell)?;
            Some((*column, self.text.get(start as usize..*end as usize)?))
        })
    }

    pub(super) fn cell(&self, row: u32, column: u16) -> Option<&str> {
        self.cells(row).find(|(number, _)| *number == column).map(|(_, text)| text)
    }

    fn hash(&self, key: &str) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    pub(super) fn is_indexed(&self, column: u16, normalize: Normalize) -> bool {
        self.indexes.try_lock().is_ok_and(|indexes| indexes.contains_key(&(column, normalize)))
    }

    /// The rows whose cell has the same [`cell::search_key`] as `key`.
    pub(super) fn find(&self, column: u16, normalize: Normalize, key: &str, on_deny_list: bool) -> Vec<u32> {
        let normal = |row| cell::search_key(self.cell(row, column)?, normalize, on_deny_list);
        let key = &*cell::search_key(key, normalize, on_deny_list).unwrap_or(key.into());
        let index = Arc::clone(host::lock(&self.indexes).entry((column, normalize)).or_insert_with(|| {
            let mut hashes: Vec<_> =
                (0..self.len() as u32).filter_map(|row| Some((self.hash(&normal(row)?), row))).collect();
            hashes.sort_unstable();
            hashes.into()
        }));
        let hash = self.hash(key);
        let candidates = index.iter().skip(index.partition_point(|(other, _)| *other < hash));
        let candidates = candidates.take_while(|(other, _)| *other == hash).map(|(_, row)| *row);
        candidates.filter(|row| normal(*row).is_some_and(|text| text == key)).collect()
    }

    pub(super) fn record(&self, row: u32, registry: &Registry) -> Record {
        let text_of = |column| Some(self.cell(row, self.locate(&column, registry).ok()??)?.to_owned());
        let field = |(column, text): (u16, &str)| {
            let name = self.columns.get(column as usize)?;
            // The decision compares a deny list's further keys itself, so it gets them in their normal form.
            let key = registry.deny_keys().iter().find(|key| *key.column == **name);
            let text =
                key.and_then(|key| cell::denied_entry(text, key).ok()).unwrap_or_else(|| text.to_owned());
            let is_usable = !cell::is_null(&text) && !self.ambiguous.contains_key(&column);
            is_usable.then(|| (Arc::clone(name), text))
        };
        Record {
            id: text_of(Column::Id),
            value: text_of(Column::Value),
            fields: self.cells(row).filter_map(field).collect(),
            added: false,
        }
    }

    /// Checks that the columns which the config or its pack names are there, once each.
    pub(super) fn check_columns(&self, registry: &Registry) -> Result<(), ReadError> {
        let owners = [&registry.tenant, &registry.principal];
        for column in registry.needs.iter().chain(owners).filter_map(|name| self.position(name)) {
            self.unambiguous(column)?;
        }
        // JSON may leave a field out, but without its owner a record would pass for the config's own.
        let is_owner = |name: &String| self.len() > 0 && owners.contains(&name);
        let mut needed = registry.needs.iter().filter(|name| self.has_header || is_owner(name));
        needed.try_for_each(|name| self.named(name).map(drop))
    }

    pub(super) fn unambiguous(&self, column: u16) -> Result<u16, ReadError> {
        match self.ambiguous.get(&column) {
            Some(cause) => Err(ReadError::AmbiguousColumn(cause.clone())),
            None => Ok(column),
        }
    }

    fn named(&self, name: &str) -> Result<u16, ReadError> {
        self.position(name)
            .ok_or_else(|| ReadError::NoColumn { name: name.to_owned(), columns: self.headers() })
    }

    fn headers(&self) -> String {
        excerpt(&self.columns.join(", "), 300)
    }

    /// `None` when the source has no ids, or no records at all.
    pub(super) fn locate(&self, column: &Column, registry: &Registry) -> Result<Option<u16>, ReadError> {
        let found = match column {
            _ if self.columns.is_empty() => None,
            Column::Any => None,
            // A bare list, or `{"id": value}`, has one value to a record, whatever a pack calls it.
            Column::Named(name) if Some(name) == registry.value.as_ref() => {
                Some(self.value_column(registry)?)
            }
            Column::Named(name) => Some(self.named(name)?),
            Column::Value => Some(self.value_column(registry)?),
            Column::Id => {
                let beside_the_value = || self.only_column_beside(self.value_column(registry).ok(), registry);
                self.id_column(registry).or_else(beside_the_value)
            }
        };
        found.map(|column| self.unambiguous(column)).transpose()
    }

    fn id_column(&self, registry: &Registry) -> Option<u16> {
        let mut names = registry.id.as_deref().into_iter().chain(ID_HEADERS.iter().copied());
        names.find_map(|name| self.position(name))
    }

    fn value_column(&self, registry: &Registry) -> Result<u16, ReadError> {
        if let Some(name) = &registry.value {
            let bare_values = self.position(VALUE_HEADER).filter(|_| !self.has_header);
            return self.named(name).or_else(|error| bare_values.ok_or(error));
        }
        value_headers(registry)
            .find_map(|name| self.position(name))
            .or_else(|| self.only_column_beside(Some(self.id_column(registry)?), registry))
            .ok_or_else(|| ReadError::NoValueColumn { columns: self.headers() })
    }

    /// The one named column that is neither `other` nor says whose a record is.
    fn only_column_beside(&self, other: Option<u16>, registry: &Registry) -> Option<u16> {
        let is_plain = |name: &str| !name.is_empty() && name != registry.tenant && name != registry.principal;
        let mut plain = self.columns().filter(|(column, name)| is_plain(name) && Some(*column) != other);
        let (column, _) = plain.next()?;
        plain.next().is_none().then_some(column)
    }
}

/// Headers under which the trusted value is looked for when the config names no column.
pub(super) fn value_headers(registry: &Registry) -> impl Iterator<Item = &'static str> {
    let by_kind: &[&str] = match registry.compared_as {
        Normalize::Iban => &["iban"],
        Normalize::Email => &["email", "e_mail", "email_address", "e_mail_address"],
        _ => &[],
    };
    [VALUE_HEADER].into_iter().chain(by_kind.iter().copied())
}

/// Whether a row of headers names the columns that `registry` is read by.
pub(super) fn is_header_for(registry: &Registry, headers: &[String]) -> bool {
    let has = |name: &str| headers.iter().any(|header| header == name);
    let mut named = registry.needs.iter().chain(&registry.value).peekable();
    match named.peek() {
        Some(_) => named.all(|name| has(name)),
        None => value_headers(registry).chain(ID_HEADERS.iter().copied()).any(has),
    }
}
