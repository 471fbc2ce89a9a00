//! Finds and reads the manifests.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, anyhow};
use cellwise_guardrails::{Located, MAX_INPUT_BYTES, Object};

const STANDARD_INPUT: &str = "-";
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Where an object begins.
pub struct Place {
    pub file: Rc<str>,
    pub line: usize,
}

#[derive(Default)]
pub struct Manifests {
    pub objects: Vec<Object>,
    /// One for each object.
    pub places: Vec<Place>,
}

impl Manifests {
    /// Fails with one error for each input that is unreadable.
    pub fn read(paths: &[PathBuf], namespace: &str) -> Result<Self, Vec<anyhow::Error>> {
        let mut files = Vec::new();
        let mut errors = Vec::new();
        for path in paths {
            if path != Path::new(STANDARD_INPUT) && path.is_dir() {
                errors.extend(walk(path, &mut files).err());
            } else {
                files.push(path.clone());
            }
        }
        let mut manifests = Self::default();
        errors.extend(files.iter().filter_map(|file| manifests.add(file, namespace).err()));
        if errors.is_empty() { Ok(manifests) } else { Err(errors) }
    }

    fn add(&mut self, path: &Path, namespace: &str) -> anyhow::Result<()> {
        let (file, bytes) = if path == Path::new(STANDARD_INPUT) {
            (Rc::from("stdin"), read_bounded(io::stdin()))
        } else {
            (Rc::<str>::from(path.to_string_lossy()), File::open(path).and_then(read_bounded))
        };
        let bytes = bytes.with_context(|| file.to_string())?;
        let found = cellwise_guardrails::read(&bytes, namespace)
            .map_err(|error| anyhow!("{file}:{}: {}", error.line, error.reason))?;
        for Located { line, object } in found {
            self.objects.push(object);
            self.places.push(Place { file: Rc::clone(&file), line });
        }
        Ok(())
    }
}

/// Stops one byte past the limit, which is enough for the input to be refused.
fn read_bounded(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_INPUT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Leaves out what is hidden, and links to folders, which could form a loop.
fn walk(folder: &Path, files: &mut Vec<PathBuf>) -> anyhow::Result<()> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut entries = entries.with_context(|| folder.display().to_string())?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        let extension = path.extension().unwrap_or_default();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            walk(&path, files)?;
        } else if EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
            files.push(path);
        }
    }
    Ok(())
}
