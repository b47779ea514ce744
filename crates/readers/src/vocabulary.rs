//! The word lists of `policies/infer/words.toml`, and splitting names and texts into words.

use std::collections::HashSet;
use std::sync::LazyLock;

use serde::Deserialize;

/// From here on, scripts are written without spaces, so each character is a word.
const FIRST_UNSPACED: char = '\u{2E80}';

/// The shipped lists.
#[expect(clippy::expect_used, reason = "the file is compiled in, and every test of inference reads it")]
pub static WORDS: LazyLock<Vocabulary> =
    LazyLock::new(|| toml::from_str(include_str!("../../../policies/infer/words.toml")).expect("words.toml"));

#[derive(Debug, Deserialize)]
#[serde(from = "String")]
pub struct List(HashSet<String>);

impl From<String> for List {
    fn from(text: String) -> Self {
        Self(text.split_whitespace().map(str::to_owned).collect())
    }
}

impl List {
    pub fn has(&self, word: &str) -> bool {
        self.0.contains(word)
    }

    /// In the singular or the plural.
    pub fn has_noun(&self, word: &str) -> bool {
        self.has(word) || self.has(&singular(word))
    }

    pub fn has_any(&self, words: &[String]) -> bool {
        words.iter().any(|word| self.has_noun(word))
    }
}

macro_rules! lists {
    ($($group:ident { $($list:ident)+ })+) => {$(
        /// The file says what each list is for.
        #[derive(Debug, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $group {
            $(pub $list: List),+
        }
    )+};
}

lists! {
    Verbs { read open write create send spend destroy grant execute nouns neutral sign_in give }
    Asking { send spend destroy grant execute }
    Objects { browser carts versions money bills access passes people messages slight documents web links sql programs prepositions }
    Arguments {
        recipient address person account url id path code credential amount number minor_units source grants destroys action options
    }
    Fields { text title sender id secret own folder }
    Values { adverbs references own articles paying changes possessives id_markers account_markers shared_hosts plain_hidden system_folders }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Vocabulary {
    pub common: List,
    related: Vec<String>,
    pub verbs: Verbs,
    pub asking: Asking,
    pub objects: Objects,
    pub arguments: Arguments,
    pub fields: Fields,
    pub values: Values,
}

impl Vocabulary {
    /// A word of a tool's name in the singular, and the words that people use for the same thing.
    pub fn related_to(&self, word: &str) -> Vec<String> {
        let word = singular(word);
        let groups = self.related.iter().filter_map(|group| group.split_once(':'));
        let own = groups.filter(|(of_tools, _)| of_tools.split_whitespace().any(|listed| listed == word));
        let others =
            own.flat_map(|(of_tools, more)| of_tools.split_whitespace().chain(more.split_whitespace()));
        others.map(singular).chain([word.clone()]).collect()
    }

    /// Whether it is a verb that does more than read.
    pub fn is_act(&self, word: &str) -> bool {
        let Verbs { write, send, spend, destroy, grant, execute, neutral, .. } = &self.verbs;
        [write, send, spend, destroy, grant, execute, neutral].iter().any(|verbs| verbs.has(word))
    }

    /// Whether tools and their arguments are called so. Any text about the same tools has such words.
    pub fn is_of_tools(&self, word: &str) -> bool {
        let Arguments { recipient, address, person, path, .. } = &self.arguments;
        let lists = [
            recipient,
            address,
            person,
            path,
            &self.objects.documents,
            &self.fields.text,
            &self.fields.title,
        ];
        let is_a_tool_s = |group: &String| {
            group.split(':').next().is_some_and(|words| words.split(' ').any(|it| it == singular(word)))
        };
        !self.objects.bills.has_noun(word)
            && (lists.iter().any(|list| list.has_noun(word)) || self.related.iter().any(is_a_tool_s))
    }

    /// Whether a word says what a text is about, which verbs and the words for links and mail do not.
    pub fn is_topic(&self, word: &str) -> bool {
        let is_general =
            [&self.common, &self.objects.links, &self.objects.messages, &self.values.account_markers]
                .iter()
                .any(|list| list.has_noun(word));
        let is_verb = self.is_act(word) || self.verbs.read.has(word) || self.verbs.open.has(word);
        word.len() >= 3 && word.contains(char::is_alphabetic) && !is_general && !is_verb
    }
}

pub fn singular(word: &str) -> String {
    if let Some(stem) = word.strip_suffix("ies").filter(|stem| stem.len() > 1) {
        return format!("{stem}y");
    }
    let after_hiss =
        word.strip_suffix("es").filter(|stem| ["ss", "sh", "ch", "x"].iter().any(|end| stem.ends_with(end)));
    let plain = word.strip_suffix('s').filter(|stem| stem.len() > 1 && !stem.ends_with(['s', 'u']));
    after_hiss.or(plain).unwrap_or(word).to_owned()
}

/// The words of a name such as `listPaymentIntents` or `save_path`, in lower case.
pub fn name_words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for c in name.chars() {
        if c.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(c);
    }
    spaced
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

/// The words of a text in lower case. An id, an address and a number each stay whole.
pub fn tokens(text: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            _ if c >= FIRST_UNSPACED && c.is_alphanumeric() => spaced.extend([' ', c, ' ']),
            _ if c.is_alphanumeric() || "_-.@+".contains(c) => spaced.extend(c.to_lowercase()),
            _ => spaced.push(' '),
        }
    }
    let trimmed = spaced.split(' ').map(|token| token.trim_matches(|c: char| !c.is_alphanumeric()));
    trimmed.filter(|token| !token.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_and_addresses_stay_whole() {
        assert_eq!(
            tokens("Refund 'pi_3X', to A.b@c.example. 请付9"),
            ["refund", "pi_3x", "to", "a.b@c.example", "请", "付", "9"]
        );
        assert_eq!(name_words("listPaymentIntents_v2"), ["list", "payment", "intents", "v2"]);
    }

    #[test]
    fn nouns_match_in_the_plural() {
        let plurals = ["addresses", "entities", "branches", "files", "status", "access", "ids"];
        assert_eq!(plurals.map(singular), ["address", "entity", "branch", "file", "status", "access", "id"]);
        assert!(WORDS.related_to("payments").contains(&"pay".to_owned()));
        assert!(!WORDS.related_to("refund").contains(&"pay".to_owned()));
    }
}
