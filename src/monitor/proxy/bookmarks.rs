//! Skipping the part of a request that the last one had too.
//!
//! A conversation only grows, so comparing bytes, which is many times faster than parsing them, leaves
//! a few messages to read. A request that starts differently is read whole.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;

use bytes::Bytes;

use super::api::Api;
use super::history::Place;
use crate::host;

/// How many requests are kept to compare with, and how large they may be in all.
const MAX_BOOKMARKS: usize = 32;
const MAX_BYTES: usize = 16 * 1024 * 1024;

/// What, besides its bytes, makes a request part of the same conversation.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Sender {
    pub(super) api: Api,
    pub(super) session: Option<String>,
    pub(super) agent: Option<String>,
    pub(super) cwd: Option<String>,
    pub(super) is_claude_code: bool,
}

pub(super) struct Bookmark {
    pub(super) sender: Sender,
    pub(super) session_id: String,
    pub(super) body: Bytes,
    /// Whole messages at the start of the history, all logged already.
    pub(super) read: Range<usize>,
    /// Where the conversation stands after them.
    pub(super) place: Place,
}

impl Bookmark {
    /// A request that starts like this one, without the messages that have been read.
    pub(super) fn shorten(&self, body: &[u8]) -> Option<String> {
        String::from_utf8([body.get(..self.read.start)?, body.get(self.read.end..)?].concat()).ok()
    }
}

/// The latest last.
#[derive(Default)]
pub(super) struct Bookmarks(Mutex<VecDeque<Bookmark>>);

impl Bookmarks {
    pub(super) fn take(&self, sender: &Sender, body: &[u8]) -> Option<Bookmark> {
        let mut bookmarks = host::lock(&self.0);
        let fits = |mark: &Bookmark| {
            mark.sender == *sender
                && mark.body.get(..mark.read.end).is_some_and(|start| body.starts_with(start))
        };
        let index = bookmarks.iter().rposition(fits)?;
        bookmarks.remove(index)
    }

    pub(super) fn keep(&self, bookmark: Bookmark) {
        let mut bookmarks = host::lock(&self.0);
        // A conversation has one history, so an earlier bookmark in it is of no more use.
        bookmarks.retain(|old| old.sender != bookmark.sender || old.session_id != bookmark.session_id);
        bookmarks.push_back(bookmark);
        while bookmarks.len() > MAX_BOOKMARKS
            || bookmarks.iter().map(|mark| mark.body.len()).sum::<usize>() > MAX_BYTES
        {
            bookmarks.pop_front();
        }
    }
}
