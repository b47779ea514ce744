//! Fitting an operation into a client's dialog, which cuts off what does not fit.
//!
//! Every line of values starts with our own text: `[ORIGIN]` for trusted values, and `> [ORIGIN]` for the others.

/// What Claude Code shows of a line in a terminal of 80 columns. Codex shows two more.
pub(super) const LINE_COLUMNS: usize = 74;
/// The same for a form field's title, and for its value beside the longest title.
const TITLE_COLUMNS: usize = 47;
const FIELD_COLUMNS: usize = 40;
const ORIGIN_COLUMNS: usize = 44;
const SHORT_MESSAGE_LINES: usize = 4;
/// The person goes through the fields one by one.
const MAX_VALUE_FIELDS: usize = 24;
const MAX_REASON_FIELDS: usize = 5;
/// What Codex shows in a terminal of 24 rows.
const WINDOW_LINES: usize = 14;
const MAX_REASON_LINES: usize = 3;

/// How much of a question a client shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Dialog {
    /// The caller shows the whole message itself.
    #[default]
    Whole,
    /// An MCP client of which nothing is known.
    Unknown,
    /// Four lines, and a row for each form field.
    FourLines,
    /// As many lines as the window has.
    Window,
}

/// A row of the form that only shows something.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Field {
    pub(crate) title: String,
    pub(crate) text: String,
}

/// One value of the call. All three texts are printable.
pub(super) struct Entry {
    pub(super) argument: String,
    /// As JSON.
    pub(super) value: String,
    pub(super) origin: String,
    pub(super) trusted: bool,
}

/// What is to be shown, with the values that matter most first.
pub(super) struct Content {
    pub(super) heading: String,
    pub(super) entries: Vec<Entry>,
    pub(super) reason: String,
}

/// A line of values that have one origin.
struct Line {
    text: String,
    /// Indexes into the entries.
    entries: Vec<usize>,
}

impl Entry {
    fn mark(&self) -> &'static str {
        if self.trusted { "  " } else { "> " }
    }

    fn prefix(&self) -> String {
        format!("{}[{}] ", self.mark().trim_start(), cut(&self.origin, ORIGIN_COLUMNS))
    }

    /// A list's later items go by their index alone.
    fn after(&self, before: &Self) -> String {
        let split =
            |name: &'_ str| name.rsplit_once('[').map(|(list, index)| (list.to_owned(), index.to_owned()));
        match (split(&before.argument), split(&self.argument)) {
            (Some((same, _)), Some((list, index))) if same == list => format!("; [{index} = {}", self.value),
            _ => format!("; {} = {}", self.argument, self.value),
        }
    }

    fn fields(&self) -> Vec<Field> {
        let title = format!("{}{}", self.prefix(), self.argument);
        match columns(&title) <= TITLE_COLUMNS {
            true => fields(&title, self.mark(), &self.value),
            false => {
                let text = format!("{} = {}", self.argument, self.value);
                fields(&cut(self.prefix().trim_end(), TITLE_COLUMNS), self.mark(), &text)
            }
        }
    }
}

impl Content {
    /// Lines that may be too long, but only if they hold a single value.
    fn lines(&self) -> Vec<Line> {
        let mut lines = Vec::<Line>::new();
        for (index, entry) in self.entries.iter().enumerate() {
            // Only the last lines are tried, so that a call with very many values takes no long time.
            let continued = lines.iter_mut().rev().take(WINDOW_LINES).filter_map(|line| {
                let before = self.entries.get(*line.entries.last()?)?;
                let is_alike = (&before.origin, before.trusted) == (&entry.origin, entry.trusted);
                let more = is_alike.then(|| entry.after(before))?;
                (columns(&line.text) + columns(&more) <= LINE_COLUMNS).then_some((line, more))
            });
            match continued.last() {
                Some((line, more)) => {
                    line.text.push_str(&more);
                    line.entries.push(index);
                }
                None => lines.push(Line {
                    text: format!("{}{} = {}", entry.prefix(), entry.argument, entry.value),
                    entries: vec![index],
                }),
            }
        }
        lines
    }

    fn entries_of<'a>(&'a self, line: &'a Line) -> impl Iterator<Item = &'a Entry> {
        line.entries.iter().filter_map(|index| self.entries.get(*index))
    }

    fn wrapped(&self, line: &Line) -> Vec<String> {
        let mark = self.entries_of(line).next().map_or("> ", Entry::mark);
        let (first, rest) = split_at_column(&line.text, LINE_COLUMNS);
        let rest = pieces(rest, LINE_COLUMNS - 4).map(|piece| format!("{mark}  {piece}"));
        [first.to_owned()].into_iter().chain(rest).collect()
    }

    fn reason_lines(&self, most: usize) -> Vec<String> {
        let (lines, rest) = words(&self.reason, LINE_COLUMNS - "Why: ".len(), most);
        let last = lines.len().saturating_sub(1);
        let line = |(index, text): (usize, &str)| {
            let end = if index == last && !rest.is_empty() { "…" } else { "" };
            format!("{} {text}{end}", if index == 0 { "Why:" } else { "   …" })
        };
        lines.into_iter().enumerate().map(line).collect()
    }

    /// A cheap test that spares laying out megabytes.
    fn is_far_too_long(&self) -> bool {
        let bytes = self.entries.iter().map(|entry| entry.argument.len() + entry.value.len());
        bytes.sum::<usize>() > 4 * LINE_COLUMNS * (MAX_VALUE_FIELDS + SHORT_MESSAGE_LINES)
    }

    /// The whole in one window, if it fits.
    pub(super) fn in_window(&self) -> Option<String> {
        if self.is_far_too_long() {
            return None;
        }
        let mut lines: Vec<_> = pieces(&self.heading, LINE_COLUMNS).map(str::to_owned).collect();
        lines.extend(self.lines().iter().flat_map(|line| self.wrapped(line)));
        let room = WINDOW_LINES.checked_sub(lines.len()).filter(|room| *room > 0)?;
        lines.extend(self.reason_lines(room.min(MAX_REASON_LINES)));
        Some(lines.join("\n"))
    }

    /// Four lines, and fields for all that they leave out, if that fits.
    pub(super) fn in_four_lines(&self) -> Option<(String, Vec<Field>)> {
        if self.is_far_too_long() {
            return None;
        }
        let (mut message, mut rest) = (vec![cut(&self.heading, LINE_COLUMNS)], Vec::new());
        if columns(&self.heading) > LINE_COLUMNS {
            rest.extend(fields("Call", "", &self.heading));
        }
        for line in self.lines() {
            // The last line is for the reason.
            let (room, wrapped) = (SHORT_MESSAGE_LINES - 1 - message.len(), self.wrapped(&line));
            if wrapped.len() <= room {
                message.extend(wrapped);
                continue;
            }
            message.extend((room > 0).then(|| cut(&line.text, LINE_COLUMNS)));
            rest.extend(self.entries_of(&line).flat_map(Entry::fields));
        }
        if rest.len() > MAX_VALUE_FIELDS {
            return None;
        }
        let room = SHORT_MESSAGE_LINES - message.len();
        message.extend(self.reason_lines(room));
        let (_, unsaid) = words(&self.reason, LINE_COLUMNS - "Why: ".len(), room);
        let (rows, beyond) = words(unsaid, FIELD_COLUMNS, MAX_REASON_FIELDS);
        let last = rows.len().saturating_sub(1);
        let reason = rows.into_iter().enumerate().map(|(index, text)| Field {
            title: "Why, continued".to_owned(),
            text: format!("{text}{}", if index == last && !beyond.is_empty() { "…" } else { "" }),
        });
        Some((message.join("\n"), reason.chain(rest).collect()))
    }

    /// The start of the value that matters most.
    pub(super) fn first_value(&self) -> Option<String> {
        let entry = self.entries.first()?;
        let value = crate::text::head(&entry.value, 4 * LINE_COLUMNS);
        Some(cut(&format!("{}{} = {value}", entry.prefix(), entry.argument), LINE_COLUMNS))
    }
}

/// `text` in as many fields as it takes.
pub(super) fn fields(title: &str, mark: &str, text: &str) -> Vec<Field> {
    let field = |(index, piece): (usize, &str)| Field {
        title: if index == 0 { title.to_owned() } else { format!("{}continued", mark.trim_start()) },
        text: piece.to_owned(),
    };
    pieces(text, FIELD_COLUMNS).enumerate().map(field).collect()
}

/// Never less than any terminal gives it. Only the alphabets before Armenian are sure to take one column.
fn width(c: char) -> usize {
    if c < '\u{530}' || c == '…' { 1 } else { 2 }
}

pub(super) fn columns(text: &str) -> usize {
    text.chars().map(width).sum()
}

fn split_at_column(text: &str, most: usize) -> (&str, &str) {
    let mut used = 0;
    let beyond = text.char_indices().find(|(_, c)| {
        used += width(*c);
        used > most
    });
    text.split_at_checked(beyond.map_or(text.len(), |(at, _)| at)).unwrap_or((text, ""))
}

fn pieces(mut text: &str, most: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (piece, rest) = split_at_column(text, most);
        text = rest;
        Some(piece).filter(|piece| !piece.is_empty())
    })
}

/// At most `count` lines, broken between words and with room for an ellipsis, and the text that is left.
fn words(mut text: &str, most: usize, count: usize) -> (Vec<&str>, &str) {
    let mut lines = Vec::new();
    while !text.is_empty() && lines.len() < count {
        let (start, rest) = split_at_column(text, most - 1);
        let at_space = start.rfind(' ').filter(|at| !rest.is_empty() && *at > start.len() / 2);
        let (line, rest) = at_space.and_then(|at| text.split_at_checked(at)).unwrap_or((start, rest));
        lines.push(line);
        text = rest.trim_start();
    }
    (lines, text)
}

pub(super) fn cut(text: &str, most: usize) -> String {
    match split_at_column(text, most) {
        (whole, "") => whole.to_owned(),
        _ => format!("{}…", split_at_column(text, most - 1).0),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::json::Json;
    use crate::text::printable;

    fn entry(argument: &str, value: &str, trusted: bool) -> Entry {
        let value = printable(&Json::from(value).to_string()).into_owned();
        let origin = if trusted { "registry:payees/acme" } else { "agent" }.to_owned();
        Entry { argument: argument.to_owned(), value, origin, trusted }
    }

    fn content(entries: Vec<Entry>) -> Content {
        Content { heading: "intentplane: allow s.t?".to_owned(), entries, reason: "it deletes".to_owned() }
    }

    #[test]
    fn a_short_call_needs_no_fields() {
        let names =
            [entry("names[0]", "Ada", false), entry("names[1]", "Bo", false), entry("to", "DE89", true)];
        let expected = "intentplane: allow s.t?\n> [agent] names[0] = \"Ada\"; [1] = \"Bo\"\n\
                        [registry:payees/acme] to = \"DE89\"\nWhy: it deletes";
        let content = content(names.into());
        assert_eq!(content.in_four_lines(), Some((expected.to_owned(), Vec::new())));
        assert_eq!(content.in_window().as_deref(), Some(expected));
    }

    #[test]
    fn what_cannot_be_shown_whole_is_not_shown_in_part() {
        let content = content(vec![entry("body", &"x".repeat(1000), false)]);
        assert_eq!((content.in_four_lines(), content.in_window()), (None, None));
    }

    proptest! {
        #[test]
        fn every_value_is_whole_and_within_the_dialog(
            values in prop::collection::vec(("[a-z]{1,60}", "[ a-z漢😀é\\n\\[\\]\u{202e}]{0,120}", any::<bool>()), 0..6),
        ) {
            let content = content(values.iter().map(|(name, value, trusted)| entry(name, value, *trusted)).collect());
            let mut layouts = Vec::from_iter(content.in_window().map(|message| (message, Vec::new(), WINDOW_LINES)));
            layouts.extend(content.in_four_lines().map(|(message, fields)| (message, fields, SHORT_MESSAGE_LINES)));
            for (message, fields, most_lines) in layouts {
                let real_width = |text: &str| text.chars().map(|c| if "漢😀".contains(c) { 2 } else { 1 }).sum::<usize>();
                prop_assert!(message.lines().count() <= most_lines && message.ends_with("\nWhy: it deletes"));
                let mut shown = String::new();
                for line in message.lines() {
                    prop_assert!(real_width(line) <= LINE_COLUMNS, "{line}");
                    let starts = ["intentplane: ", "> ", "[registry:payees/acme] ", "    ", "Why: "];
                    prop_assert!(starts.iter().any(|start| line.starts_with(start)), "{line}");
                    shown += line.strip_prefix(">   ").or(line.strip_prefix("    ")).unwrap_or(line);
                }
                for Field { title, text } in &fields {
                    prop_assert!(real_width(title) <= TITLE_COLUMNS && real_width(text) <= FIELD_COLUMNS);
                    shown += text;
                }
                for entry in &content.entries {
                    prop_assert!(shown.contains(&entry.value), "{} is not in {shown}", entry.value);
                }
            }
        }
    }
}
