//! Joining the requests of a conversation's turns into one.

use std::collections::HashSet;

use super::{Doubt, Mention, Request, RequestKind};

/// How many values and sentences of a conversation count. The latest are kept.
const MAX_MENTIONS: usize = 4_000;

impl Mention {
    fn is_value(&self) -> bool {
        !matches!(self.kind, RequestKind::Phrase | RequestKind::Question)
    }

    fn key(&self) -> (&'static str, String, Option<String>) {
        let letters = self.value.split_whitespace().collect::<String>().to_lowercase();
        (self.kind.name(), letters, self.noun.clone())
    }
}

impl Request {
    /// `turns` begin with the oldest. The last turn that names a value says how it may be used. A turn that may take
    /// something back ("no, don't") leaves the earlier values typed, but none of them ordered.
    pub fn of_conversation(turns: impl DoubleEndedIterator<Item = Self>) -> Option<Self> {
        let mut turns = turns.rev();
        let mut whole = turns.next()?;
        for turn in turns {
            let named_later: HashSet<_> = whole.mentions.iter().map(Mention::key).collect();
            if named_later.len() + turn.mentions.len() > MAX_MENTIONS {
                break;
            }
            for mut mention in turn.mentions.into_iter().filter(|it| !named_later.contains(&it.key())) {
                if let Some(quote) = &whole.retraction {
                    if !mention.is_value() {
                        continue;
                    }
                    mention.order.clear();
                    if mention.kind.can_be_recipient() {
                        mention.doubt = Some(Doubt { quote: quote.clone(), negated: true });
                    }
                }
                whole.mentions.push(Mention { turn: Some(turn.id.clone()), ..mention });
            }
            whole.retraction = turn.retraction.or(whole.retraction);
        }
        Some(whole)
    }

    /// The id of the turn in which `value` was last typed, so that a later turn does not renew its cap.
    pub fn id_for(&self, value: &str) -> &str {
        let typed = self.mentions.iter().find(|mention| mention.is_value() && mention.value == value);
        let typed = typed.or_else(|| self.mentions.iter().find(|mention| mention.value.contains(value)));
        typed.and_then(|mention| mention.turn.as_deref()).unwrap_or(&self.id)
    }
}

#[cfg(test)]
mod tests {
    use super::super::Usage;
    use super::*;

    const ANN: &str = "ann@acme.example";

    fn conversation(turns: &[&str]) -> Request {
        let read = |(number, text): (usize, &&str)| Request::read(format!("turn {number}"), text);
        Request::of_conversation(turns.iter().enumerate().map(read)).unwrap()
    }

    #[test]
    fn a_recipient_stays_ordered_until_a_later_turn_may_take_that_back() {
        let is_ordered = |turns: &[&str]| {
            let (whole, usage) = (conversation(turns), Usage::default());
            assert_eq!(whole.candidates(RequestKind::Email, &usage, ANN).first(), Some(&ANN));
            whole.doubt_about(ANN, &usage).is_none()
        };
        let order = "Email ann@acme.example the report.";
        for later in ["Yes, go ahead.", "The one from March", "Thanks! What is the weather?", ""] {
            assert!(is_ordered(&[order, later]), "{later}");
        }
        for later in
            ["No.", "Wait, don't.", "Stop", "Never mind", "Cancel that", "Is ann@acme.example right?"]
        {
            assert!(!is_ordered(&[order, later]), "{later}");
            assert!(!is_ordered(&[order, later, "Thanks"]), "{later}");
            assert!(is_ordered(&[order, later, order]), "{later}");
        }
    }

    #[test]
    fn an_order_to_delete_is_taken_back_too() {
        let usage = Usage { nouns: Vec::new(), act: vec!["delete".to_owned()] };
        let state = |turns: &[&str]| {
            let whole = conversation(turns);
            (whole.candidates(RequestKind::Path, &usage, "").len(), whole.asks_for(&usage.act))
        };
        assert_eq!(state(&["Delete notes.md", "Yes"]), (1, true));
        assert_eq!(state(&["Delete notes.md", "No, leave it"]), (0, false));
    }

    #[test]
    fn a_value_belongs_to_the_turn_that_last_typed_it() {
        let whole = conversation(&["Email ann@acme.example", "Email bob@acme.example", "Go on"]);
        assert_eq!([ANN, "bob@acme.example"].map(|value| whole.id_for(value)), ["turn 0", "turn 1"]);
    }
}
