//! Reading a bundle: a checkpoint, the keys' successions, then every receipt up to the checkpoint, one to a line.
//!
//! A bundle of some of a chain's receipts has a selection in the checkpoint's place.

use std::error::Error;
use std::io::{BufRead, Read};

use super::Chain;
use crate::json::Members;

/// The longest line of a bundle or a mirror that is read.
pub(crate) const MAX_LINE_BYTES: u64 = 256 * 1024 * 1024;

impl Chain {
    pub(crate) fn push_bundle(&mut self, mut bundle: impl BufRead) -> Result<(), String> {
        let mut line = Vec::new();
        for number in 1_u64.. {
            line.clear();
            let mut take = || -> Result<bool, Box<dyn Error>> {
                if bundle.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line)? as u64
                    > MAX_LINE_BYTES
                {
                    return Err(format!("longer than the limit of {} MiB", MAX_LINE_BYTES >> 20).into());
                }
                match str::from_utf8(&line)?.trim_start_matches('\u{feff}').trim() {
                    "" => {}
                    text if self.seal.is_none() && self.selection.is_none() => {
                        if Members::parse(text)?.get("selection").is_some() {
                            self.selection = Some(serde_json::from_str(text)?);
                        } else {
                            self.seal = Some(serde_json::from_str(text)?);
                        }
                    }
                    text => match serde_json::from_str(text).ok().filter(|_| self.head.is_none()) {
                        Some(succession) => self.succeed(&succession),
                        None => self.push(&serde_json::from_str(text)?)?,
                    },
                }
                Ok(!line.is_empty())
            };
            if !take().map_err(|fault| format!("line {number}: {fault}"))? {
                break;
            }
        }
        if self.seal.is_none() && self.selection.is_none() { Err("is empty".to_owned()) } else { Ok(()) }
    }
}
