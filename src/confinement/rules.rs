//! Which paths a confined server may read and write.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use crate::host;

/// Linux's own limit.
const MAX_LINKS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Access {
    Hidden,
    Read,
    Write,
}

/// The rule for the nearest folder above a path decides. No path in here has a link before its last part.
pub(super) struct Rules {
    pub(super) paths: BTreeMap<PathBuf, Access>,
    /// The links on the way to what was granted, with their targets.
    pub(super) links: BTreeMap<PathBuf, PathBuf>,
}

impl Rules {
    pub(super) fn new(everywhere: Access) -> Self {
        Self { paths: [("/".into(), everywhere)].into(), links: BTreeMap::new() }
    }

    pub(super) fn access(&self, path: &Path) -> Access {
        path.ancestors().find_map(|above| self.paths.get(above).copied()).unwrap_or(Access::Hidden)
    }

    /// The access to the folder that holds `path`.
    pub(super) fn around(&self, path: &Path) -> Access {
        path.parent().map_or(Access::Hidden, |folder| self.access(folder))
    }

    /// Raises the access to a path that exists. Rules for what lies in it stay.
    pub(super) fn grant(&mut self, path: &Path, access: Access) {
        let Ok(real) = path.canonicalize() else { return };
        self.note_links(path, MAX_LINKS);
        if self.access(&real) < access {
            self.paths.insert(real, access);
        }
    }

    fn note_links(&mut self, path: &Path, links_left: usize) {
        let mut real = PathBuf::new();
        for part in path.components() {
            if part == Component::ParentDir {
                real.pop();
                continue;
            }
            let next = real.join(part);
            match next.read_link() {
                Ok(target) if links_left > 0 => {
                    if self.links.insert(next.clone(), target.clone()).is_none() {
                        self.note_links(&real.join(target), links_left - 1);
                    }
                    real = next.canonicalize().unwrap_or(next);
                }
                _ => real = next,
            }
        }
    }

    /// Lowers the access to a path, which need not exist, and to all that lies in it. A link is limited at both ends.
    pub(super) fn limit(&mut self, path: &Path, most: Access) {
        let mut ends = Vec::from_iter(host::real_path(path));
        // A link on the way could be replaced by one that leads elsewhere.
        for link in path.ancestors().filter(|above| above.is_symlink()) {
            let place = link.parent().and_then(host::real_path).zip(link.file_name());
            if let Some(link) = place.map(|(folder, name)| folder.join(name))
                && self.access(&link) == Access::Write
            {
                self.paths.insert(link, Access::Read);
            }
        }
        ends.retain(|end| end.parent().is_some());
        for end in ends {
            for (_, access) in
                self.paths.range_mut(end.clone()..).take_while(|(inner, _)| inner.starts_with(&end))
            {
                *access = most.min(*access);
            }
            if self.access(&end) > most {
                self.paths.insert(end, most);
            }
        }
    }

    /// The paths that allow less than the folder around them.
    pub(super) fn limits(&self) -> impl Iterator<Item = &Path> {
        self.paths
            .iter()
            .filter(|(path, access)| **access < self.around(path))
            .map(|(path, _)| path.as_path())
    }
}

#[cfg(test)]
mod tests {
    use super::Access::*;
    use super::*;

    #[test]
    fn a_limit_holds_against_an_earlier_grant_inside_it_and_a_later_one_around_it() {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        std::fs::create_dir_all(home.join("keys/inner")).unwrap();
        std::os::unix::fs::symlink("keys", home.join("link")).unwrap();
        let mut rules = Rules::new(Hidden);
        rules.grant(&home, Read);
        rules.grant(&home.join("link/inner"), Write);
        assert_eq!(rules.access(&home.join("keys/inner/a")), Write);
        rules.limit(&home.join("link"), Hidden);
        rules.grant(&home, Write);
        assert_eq!(rules.access(&home.join("keys/inner/a")), Hidden);
        assert_eq!(rules.access(&home.join("keys-2")), Write);
        assert_eq!(rules.links[&home.join("link")], Path::new("keys"));
    }
}
