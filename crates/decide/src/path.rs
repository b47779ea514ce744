//! Where a parameter sits among a call's arguments.

use std::fmt;

use intentplane_readers::json::Json;
use intentplane_readers::text;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum PathSegment {
    Key(String),
    EachItem,
}

/// A text that is not a path, or one that could lead to no value.
#[derive(Debug, thiserror::Error)]
pub enum PathError {
    #[error(
        "`{0}` is not a path; write it like `payee.iban` or `payments[].iban`, with any unusual key in double quotes"
    )]
    Syntax(String),
    #[error(
        "`{0}` is not a path: a list's item cannot be picked by its number. `[]` stands for every item, as in \
         `payments[].iban`; a key that is a number goes in double quotes"
    )]
    Index(String),
    #[error(
        "`{0}` is not a path here: it starts inside the structured content, so leave out `structuredContent`"
    )]
    Envelope(String),
}

/// A pattern of places, written `payee.iban` or `payments[].iban`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArgPath(pub(super) Vec<PathSegment>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum PlaceSegment {
    Key(String),
    Item(usize),
}

/// One place, such as `payments[2].iban`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place(pub(super) Vec<PlaceSegment>);

/// What a path leads to in one call.
#[derive(Default)]
pub struct Found<'a> {
    pub values: Vec<(Place, &'a Json)>,
    /// The first place at which a value is absent or null.
    pub(super) missing: Option<Place>,
    /// The first list on the path that has no items.
    pub(super) empty: Option<Place>,
}

impl ArgPath {
    /// A top-level argument, whatever characters its name has.
    pub fn key(name: &str) -> Self {
        Self(vec![PathSegment::Key(name.to_owned())])
    }

    /// Reads keys joined by `.`, each followed by a `[]` for every list. A key may stand in double quotes.
    pub fn parse(text: &str) -> Result<Self, PathError> {
        let (mut steps, mut rest) = (Vec::new(), text);
        loop {
            let (key, after) = match rest.strip_prefix('"') {
                Some(quoted) => quoted.split_once('"').ok_or_else(|| PathError::Syntax(text.to_owned()))?,
                None => {
                    let (key, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
                    check_bare_key(key, steps.is_empty(), text)?;
                    (key, after)
                }
            };
            steps.push(PathSegment::Key(key.to_owned()));
            rest = after.trim_start_matches("[]");
            steps.extend(std::iter::repeat_n(PathSegment::EachItem, (after.len() - rest.len()) / 2));
            match rest.strip_prefix('.') {
                Some(next) => rest = next,
                None if rest.is_empty() => return Ok(Self(steps)),
                None => return Err(PathError::Syntax(text.to_owned())),
            }
        }
    }

    /// A path into a result's structured content, which unlike a call's arguments may be a list.
    pub fn parse_in_result(text: &str) -> Result<Self, PathError> {
        match text.split(['.', '[']).next() {
            Some(first) if first.parse::<i64>().is_ok() => Err(PathError::Index(text.to_owned())),
            Some("structuredContent") => Err(PathError::Envelope(text.to_owned())),
            Some("") if text.starts_with("[]") => {
                let Self(steps) =
                    Self::parse(&format!("list{text}")).map_err(|_| PathError::Syntax(text.to_owned()))?;
                Ok(Self(steps.into_iter().skip(1).collect()))
            }
            _ => Self::parse(text),
        }
    }

    pub fn each_item(mut self) -> Self {
        self.0.push(PathSegment::EachItem);
        self
    }

    /// The same parameter under a tool's own name. A list stays a list unless the new path has its own `[]`.
    pub fn renamed(&self, text: &str) -> Result<Self, PathError> {
        let path = Self::parse(text)?;
        Ok(if self.is_plural() && !path.is_plural() { path.each_item() } else { path })
    }

    /// The top-level key that it starts with.
    pub fn first_key(&self) -> &str {
        if let Some(PathSegment::Key(key)) = self.0.first() { key } else { "" }
    }

    /// Every value that it leads to; `None` if it leads nowhere.
    pub fn values_in<'a>(&self, json: &'a Json) -> Option<Vec<&'a Json>> {
        let found = self.find(json).ok().filter(|found| {
            found
                .missing
                .as_ref()
                .is_none_or(|place| place.0.iter().any(|segment| matches!(segment, PlaceSegment::Item(_))))
        })?;
        Some(found.values.into_iter().map(|(_, value)| value).collect())
    }

    /// Whether some item of a list on the way lacks the rest of the path.
    pub fn misses_an_item(&self, json: &Json) -> bool {
        self.find(json).is_ok_and(|found| found.missing.is_some())
    }

    /// Whether it can lead to more than one value.
    pub fn is_plural(&self) -> bool {
        self.0.contains(&PathSegment::EachItem)
    }

    /// How many lists it goes through.
    pub fn depth(&self) -> usize {
        self.0.iter().filter(|step| **step == PathSegment::EachItem).count()
    }

    /// The path to the first list on the way, or else all of it.
    pub fn outer_list(&self) -> Self {
        Self(self.0.iter().take_while(|step| **step != PathSegment::EachItem).cloned().collect())
    }

    /// `inner`, starting from each item of the list that this leads to.
    pub fn in_each_item(&self, inner: &Self) -> Self {
        Self([self.0.as_slice(), &[PathSegment::EachItem], &inner.0].concat())
    }

    /// The same path in another list, if it goes through `from`.
    pub fn moved(&self, from: &Self, to: &Self) -> Option<Self> {
        Some(Self([to.0.as_slice(), self.0.strip_prefix(from.0.as_slice())?].concat()))
    }

    /// The one place that it leads to, unless it goes through a list.
    pub(super) fn place(&self) -> Option<Place> {
        let segment = |step: &PathSegment| {
            if let PathSegment::Key(key) = step { Some(PlaceSegment::Key(key.clone())) } else { None }
        };
        self.0.iter().map(segment).collect::<Option<_>>().map(Place)
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0) || other.0.starts_with(&self.0)
    }

    /// Fails with the place that holds the wrong kind of container, and the kind that belongs there.
    pub fn find<'a>(&self, arguments: &'a Json) -> Result<Found<'a>, (Place, &'static str)> {
        let mut found = Found::default();
        descend(&self.0, Some(arguments), Place::default(), &mut found)?;
        Ok(found)
    }
}

/// Refuses the notations of other tools (`a.0`, `a.*`, `$.a`, `/a/b`), which would be read as keys that never occur.
fn check_bare_key(key: &str, is_first: bool, path: &str) -> Result<(), PathError> {
    if !is_first && key.parse::<i64>().is_ok() {
        return Err(PathError::Index(path.to_owned()));
    }
    let is_foreign = key == "$" || key.starts_with('/') || key.contains([']', '"', '*', ',']);
    if key.is_empty() || is_foreign || key.trim() != key || key.contains(text::is_deceptive) {
        return Err(PathError::Syntax(path.to_owned()));
    }
    Ok(())
}

impl fmt::Display for ArgPath {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                PathSegment::Key(key) if position == 0 => formatter.write_str(key)?,
                PathSegment::Key(key) => write!(formatter, ".{key}")?,
                PathSegment::EachItem => formatter.write_str("[]")?,
            }
        }
        Ok(())
    }
}

fn descend<'a>(
    steps: &[PathSegment],
    value: Option<&'a Json>,
    place: Place,
    found: &mut Found<'a>,
) -> Result<(), (Place, &'static str)> {
    match (steps.split_first(), value) {
        // A null item is a value of the wrong type, where a null member is merely absent.
        (None, Some(null @ Json::Null)) if matches!(place.0.last(), Some(PlaceSegment::Item(_))) => {
            found.values.push((place, null));
        }
        (_, None | Some(Json::Null)) => drop(found.missing.get_or_insert(place)),
        (None, Some(value)) => found.values.push((place, value)),
        (Some((PathSegment::Key(key), rest)), Some(object @ Json::Object(_))) => {
            descend(rest, object.get(key), place.member(key), found)?;
        }
        (Some((PathSegment::EachItem, rest)), Some(Json::List(items))) => {
            if items.is_empty() {
                found.empty.get_or_insert_with(|| place.clone());
            }
            for (index, item) in items.iter().enumerate() {
                descend(rest, Some(item), place.item(index), found)?;
            }
        }
        (Some((PathSegment::Key(_), _)), _) => return Err((place, "an object")),
        (Some((PathSegment::EachItem, _)), _) => return Err((place, "a list")),
    }
    Ok(())
}

impl Place {
    pub(super) fn member(&self, key: &str) -> Self {
        self.then(PlaceSegment::Key(key.to_owned()))
    }

    pub(super) fn item(&self, index: usize) -> Self {
        self.then(PlaceSegment::Item(index))
    }

    fn then(&self, segment: PlaceSegment) -> Self {
        Self(self.0.iter().cloned().chain([segment]).collect())
    }

    /// Its position in the first list on the way here.
    pub(super) fn position(&self) -> Option<usize> {
        self.0.iter().find_map(|segment| if let PlaceSegment::Item(at) = segment { Some(*at) } else { None })
    }

    /// The innermost key on the way here.
    pub(super) fn last_key(&self) -> &str {
        let key = self
            .0
            .iter()
            .rev()
            .find_map(|segment| if let PlaceSegment::Key(key) = segment { Some(key) } else { None });
        key.map_or("", String::as_str)
    }

    pub fn value_mut<'a>(&self, arguments: &'a mut Json) -> Option<&'a mut Json> {
        self.0.iter().try_fold(arguments, |value, segment| match (value, segment) {
            (Json::Object(members), PlaceSegment::Key(key)) => {
                members.iter_mut().find(|(name, _)| name == key).map(|(_, member)| member)
            }
            (Json::List(items), PlaceSegment::Item(index)) => items.get_mut(*index),
            _ => None,
        })
    }
}

/// Keys come from the agent, so any but a plain word is quoted.
impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let plain =
            |key: &str| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        for (position, segment) in self.0.iter().enumerate() {
            let dot = if position == 0 { "" } else { "." };
            match segment {
                PlaceSegment::Key(key) if plain(key) => write!(formatter, "{dot}{key}")?,
                PlaceSegment::Key(key) => {
                    write!(formatter, "{dot}{}", text::printable(&Json::from(key.as_str()).to_string()))?
                }
                PlaceSegment::Item(index) => write!(formatter, "[{index}]")?,
            }
        }
        Ok(())
    }
}
