//! The JSON forms that several commands share. `docs/cli.md` lists the fields.

use std::path::{Path, PathBuf};

use cudascout_base::{Error, Result, Trail, Version};
use cudascout_engine::Found;
use serde_json::{Value, json};

/// Returns a path as a string. A path that is not UTF-8 is an error, because a program could not
/// use a lossy copy.
pub fn path(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| {
        Error::unsupported(format!("JSON cannot express {}: it is not UTF-8", path.display()))
    })
}

pub fn paths(paths: &[PathBuf]) -> Result<Value> {
    paths.iter().map(|each| path(each)).collect()
}

pub fn version(version: Option<Version>) -> Value {
    json!(version.map(|version| version.to_string()))
}

pub fn found(found: &Found) -> Result<Value> {
    Ok(json!({
        "kind": found.kind().as_str(),
        "name": found.name(),
        "path": path(found.path())?,
        "version": version(found.version()),
        "cuda": version(found.cuda()),
        "source": found.source().as_str(),
        "via": found.via(),
        "borrowed": found.is_borrowed(),
    }))
}

pub fn trail(trail: &Trail) -> Value {
    let steps = trail.steps().iter().map(|step| {
        json!({
            "verdict": step.verdict().to_string(),
            "source": step.source().as_str(),
            "path": step.path().map(Path::to_string_lossy),
            "cuda": version(step.cuda()),
            "reason": step.reason(),
        })
    });
    steps.collect()
}

pub fn error(error: &Error) -> Value {
    json!({ "kind": error.kind().as_str(), "message": error.message(), "help": error.help(), "trail": trail(error.trail()) })
}

/// Returns `first` with the fields of `second` added.
pub fn merge(mut first: Value, second: Value) -> Value {
    if let (Some(first), Value::Object(second)) = (first.as_object_mut(), second) {
        first.extend(second);
    }
    first
}
