//! Reading what Python's `repr` writes: dicts, lists, tuples and objects such as `Item(id='7')`.
//!
//! YAML's flow style looks the same, but ends a string at `\'`, which would let a text pose as fields.

use crate::json::Json;

const MAX_DEPTH: usize = 64;

/// `None` unless the whole text is one container, or the `key=value` pairs of one object.
pub(super) fn read(text: &str) -> Option<Json> {
    let mut reader = Reader { rest: text.trim() };
    let value = if reader.keyword().is_some() { reader.items(None, 0)? } else { reader.value(0)? };
    (reader.rest.trim().is_empty() && matches!(value, Json::List(_) | Json::Object(_))).then_some(value)
}

struct Reader<'a> {
    rest: &'a str,
}

impl<'a> Reader<'a> {
    fn eat(&mut self, sign: char) -> bool {
        self.rest.trim_start().strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    /// The `name` of a `name=` that comes next, and what follows it.
    fn keyword(&self) -> Option<(&'a str, &'a str)> {
        let rest = self.rest.trim_start();
        let (name, after) =
            rest.split_at_checked(rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?)?;
        Some((name, after.strip_prefix('=')?)).filter(|_| !name.is_empty())
    }

    fn value(&mut self, depth: usize) -> Option<Json> {
        if depth > MAX_DEPTH {
            return None;
        }
        for (open, close) in [('{', '}'), ('[', ']'), ('(', ')')] {
            if self.eat(open) {
                return self.items(Some(close), depth + 1);
            }
        }
        for quote in ['\'', '"'] {
            if self.eat(quote) {
                return self.string(quote);
            }
        }
        // An enum's member, such as `<Status.paid: 'paid'>`.
        if self.eat('<') {
            let member = self.items(Some('>'), depth + 1)?;
            return member.members().first().map(|(_, value)| value.clone());
        }
        let rest = self.rest.trim_start();
        let end =
            rest.find(|c: char| !c.is_ascii_alphanumeric() && !"_.+-".contains(c)).unwrap_or(rest.len());
        let (word, after) = rest.split_at_checked(end).filter(|(word, _)| !word.is_empty())?;
        self.rest = after;
        if after.starts_with('(') && self.eat('(') {
            let arguments = self.items(Some(')'), depth + 1)?;
            // The numbers of a date are no ids.
            return Some(if word.starts_with("datetime") { Json::Null } else { arguments });
        }
        match word {
            _ if crate::decide::Decimal::parse(word).is_some() => Some(Json::Number(word.to_owned())),
            "None" | "True" | "False" | "nan" | "inf" => Some(Json::Null),
            _ => (depth > 0 && word.contains('.')).then_some(Json::Null),
        }
    }

    fn items(&mut self, close: Option<char>, depth: usize) -> Option<Json> {
        let (mut items, mut members) = (Vec::new(), Vec::new());
        while !close
            .map_or(self.rest.trim_start().is_empty(), |close| self.rest.trim_start().starts_with(close))
        {
            if let Some((name, after)) = self.keyword() {
                self.rest = after;
                members.push((name.to_owned(), self.value(depth)?));
            } else {
                let first = self.value(depth)?;
                if self.eat(':') {
                    members.push((first.scalar_text().unwrap_or_default().to_owned(), self.value(depth)?));
                } else {
                    items.push(first);
                }
            }
            self.eat(',');
        }
        close.map(|close| self.eat(close));
        match (items.is_empty(), members.is_empty()) {
            (_, true) => Some(Json::List(items)),
            (true, false) => Some(Json::Object(members)),
            (false, false) => Some(Json::List(items.into_iter().chain([Json::Object(members)]).collect())),
        }
    }

    fn string(&mut self, quote: char) -> Option<Json> {
        let (mut text, mut characters) = (String::new(), self.rest.chars());
        loop {
            match characters.next()? {
                c if c == quote => break,
                '\n' => return None,
                '\\' => text.push(match characters.next()? {
                    'n' | 'r' => '\n',
                    't' => '\t',
                    escaped => escaped,
                }),
                c => text.push(c),
            }
        }
        self.rest = characters.as_str();
        Some(Json::String(text))
    }
}
