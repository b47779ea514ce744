//! Small JSON files that several processes read and change. They are not flushed, so a power cut may lose one.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::host;

/// A note that is missing or damaged is an empty one.
pub(crate) fn read<T: DeserializeOwned + Default>(path: &Path) -> io::Result<T> {
    match File::open(path) {
        Ok(file) => file.lock_shared().and_then(|()| parse(&file)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(T::default()),
        Err(error) => Err(error),
    }
}

/// Changes a note while no other process can, and gives it as it then is.
pub(crate) fn update<T: Serialize + DeserializeOwned + Default>(
    path: &Path,
    change: impl FnOnce(&mut T),
) -> io::Result<T> {
    path.parent().map(host::create_private_dir).transpose()?;
    let file = host::private_file().read(true).write(true).create(true).truncate(false).open(path)?;
    file.lock()?;
    let mut note = parse(&file)?;
    change(&mut note);
    let json = serde_json::to_vec(&note)?;
    file.write_all_at(&json, 0)?;
    file.set_len(json.len() as u64)?;
    Ok(note)
}

fn parse<T: DeserializeOwned + Default>(file: &File) -> io::Result<T> {
    Ok(serde_json::from_str(&io::read_to_string(file)?).unwrap_or_default())
}
