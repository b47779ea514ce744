//! A registry in a file, read again whenever the file changes.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::formats;
use super::table::Table;
use crate::config::{Registry, decode, read_limited};
use crate::host;

const MAX_FILE_BYTES: u64 = 1024 * 1024 * 1024;
/// A file changed this recently could change again without its time showing it.
const CLOCK_TICK_MS: i64 = 20;
const COARSE_CLOCK_TICK_MS: i64 = 2_000;
/// A CSV file with no final line end may be cut short, so it must first stand still for this long.
const SETTLE_MS: i64 = 250;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stamp {
    inode: (u64, u64),
    length: u64,
    /// No program can set this time, as it can the modification time.
    changed: (i64, i64),
}

impl Stamp {
    fn of(path: &Path) -> std::io::Result<Self> {
        let file = path.metadata()?;
        Ok(Self {
            inode: (file.dev(), file.ino()),
            length: file.len(),
            changed: (file.ctime(), file.ctime_nsec()),
        })
    }

    fn age_ms(self) -> i64 {
        host::now_ms()
            .saturating_sub(self.changed.0.saturating_mul(1000))
            .saturating_sub(self.changed.1 / 1_000_000)
    }

    /// Waits until the change is `age_ms` old.
    fn let_age(self, age_ms: i64) {
        std::thread::sleep(Duration::from_millis(
            age_ms.saturating_sub(self.age_ms()).clamp(0, age_ms).unsigned_abs(),
        ));
    }
}

#[derive(Default)]
pub(super) struct FileCache(Mutex<Option<(Stamp, Arc<Table>)>>);

impl FileCache {
    /// The table, if it is at hand and the file has not changed. Never waits.
    pub(super) fn current(&self, path: &Path) -> Option<Arc<Table>> {
        let cached = self.0.try_lock().ok()?;
        cached
            .as_ref()
            .filter(|(stamp, _)| Stamp::of(path).ok() == Some(*stamp))
            .map(|(_, table)| Arc::clone(table))
    }

    pub(super) fn load(&self, path: &Path, registry: &Registry) -> Result<Arc<Table>, String> {
        let mut cached = host::lock(&self.0);
        let stamp = Stamp::of(path).map_err(|error| error.to_string())?;
        if let Some((_, table)) = cached.as_ref().filter(|(known, _)| *known == stamp) {
            return Ok(Arc::clone(table));
        }
        *cached = None;
        stamp.let_age(CLOCK_TICK_MS);
        let table = Arc::new(read(path, registry, stamp)?);
        if Stamp::of(path).ok() != Some(stamp) {
            return Err("is being written".to_owned());
        }
        if stamp.changed.1 != 0 || stamp.age_ms() > COARSE_CLOCK_TICK_MS {
            *cached = Some((stamp, Arc::clone(&table)));
        }
        Ok(table)
    }
}

fn read(path: &Path, registry: &Registry, stamp: Stamp) -> Result<Table, String> {
    let bytes = read_limited(path, MAX_FILE_BYTES).map_err(|error| error.to_string())?;
    if bytes.starts_with(b"PK\x03\x04") {
        return Err("is a workbook; export it as CSV".to_owned());
    }
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let opens_as_json =
        bytes.iter().find(|byte| byte.is_ascii_graphic()).is_some_and(|byte| b"{[".contains(byte));
    if extension == "json" || (opens_as_json && extension != "csv" && extension != "tsv") {
        return formats::from_json_text(&decode(bytes)?, registry);
    }
    let text = match encoding_rs::Encoding::for_bom(&bytes).is_none() && !is_utf8_but_for_its_end(&bytes) {
        // What Excel's plain "CSV" is in western Europe and the Americas.
        true => encoding_rs::WINDOWS_1252.decode_without_bom_handling(&bytes).0.into_owned(),
        false => decode(bytes)?,
    };
    if !text.ends_with(['\n', '\r']) {
        stamp.let_age(SETTLE_MS);
    }
    formats::from_csv(&text, registry)
}

fn is_utf8_but_for_its_end(bytes: &[u8]) -> bool {
    std::str::from_utf8(bytes).err().is_none_or(|error| error.error_len().is_none())
}
