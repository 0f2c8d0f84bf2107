//! Editing a project's `cudascout.toml`, while keeping the user's comments and formatting.

use std::path::{Path, PathBuf};

use cudascout_base::Context;
use cudascout_base::{Error, Result, System, files};
use cudascout_engine::{Need, Needs, Project};
use cudascout_store::disk;
use toml_edit::{Array, DocumentMut, Item, RawString, Value};

const BOM: &str = "\u{feff}";

/// A change to a project's `cudascout.toml`.
#[derive(Default)]
pub struct ProjectEdit {
    /// A new value for `cuda`.
    pub cuda: Option<String>,
    /// A new value for `arch`. The caller has validated its items.
    pub arch: Option<Vec<String>>,
    /// The entries to add to the `need` list, such as `cudnn>=9.8`. If the list has one already,
    /// only its version bounds are replaced.
    pub add: Vec<Need>,
    /// The entries to remove from the `need` list.
    pub remove: Vec<Need>,
}

impl ProjectEdit {
    /// Applies the change to the `cudascout.toml` in `folder`, creating the file if necessary.
    /// Returns the file's path.
    pub fn write(&self, folder: &Path, system: &System) -> Result<PathBuf> {
        let file = folder.join(Project::FILE);
        let (old, needs) = if file.exists() {
            let needs = Project::read(folder, system)?.needs;
            (files::read(&file).cannot("read", &file)?, needs)
        } else {
            Default::default()
        };
        let old = String::from_utf8_lossy(&old);
        let mut document: DocumentMut = old.parse().map_err(|error| {
            Error::invalid(format!("{} is not valid TOML", file.display())).caused_by(error)
        })?;
        // In a file with no keys, toml_edit treats the comments as trailing text, and would put new
        // keys above them.
        let heading = if document.is_empty() {
            std::mem::take(&mut document).to_string()
        } else {
            String::new()
        };

        if let Some(cuda) = &self.cuda {
            replace(&mut document["cuda"], cuda.into());
        }
        let wanted = self.applied_to(&needs)?;
        if wanted != needs {
            set_needs(&mut document["need"], &wanted, &self.add)?;
        }
        if let Some(arch) = &self.arch {
            replace(&mut document["arch"], Array::from_iter(arch).into());
        }

        let line_end = if heading.is_empty() || heading.ends_with('\n') { "" } else { "\n" };
        let text = format!("{heading}{line_end}{document}").replace("\r\n", "\n");
        let text = if old.contains("\r\n") { text.replace('\n', "\r\n") } else { text };
        let bom = if old.starts_with(BOM) { BOM } else { "" };
        disk::replace_users_file(&file, format!("{bom}{}", text.trim_start_matches(BOM)).as_bytes())
            .map(|()| file)
    }

    /// Returns `needs` with this change applied. Fails if a need to remove is not listed.
    pub(crate) fn applied_to(&self, needs: &Needs) -> Result<Needs> {
        let mut changed = needs.clone();
        let is_cuda_itself = |need: &&Need| {
            need.part.is_some_and(|part| ["cudart", "nvcc"].contains(&part.component.name))
        };
        if let Some(need) =
            self.add.iter().filter(is_cuda_itself).find(|need| !need.versions.is_any())
        {
            return Err(Error::invalid(format!(
                "`{}` cannot have version bounds of its own: its version is the CUDA release",
                need.name()
            ))
            .with_help("choose the release with `cudascout pin`".to_owned()));
        }
        if let Some(absent) = self.remove.iter().find(|need| !needs.clone().remove(need)) {
            let listed = needs.to_strings().join(", ");
            let state =
                if listed.is_empty() { "is empty".to_owned() } else { format!("has {listed}") };
            return Err(Error::not_found(format!("the project does not list `{}`", absent.name()))
                .with_help(format!("the project's `need` list {state}")));
        }
        self.remove.iter().for_each(|need| _ = changed.remove(need));
        self.add.iter().for_each(|need| changed.add(need.clone()));
        Ok(changed)
    }
}

/// Replaces a TOML value, and keeps the comments around it.
fn replace(item: &mut Item, mut value: Value) {
    if let Some(old) = item.as_value() {
        *value.decor_mut() = old.decor().clone();
    }
    *item = value.into();
}

/// Rewrites the `need` list to `wanted`, changing only the items that differ. New needs go last, in
/// the order of `added`.
fn set_needs(item: &mut Item, wanted: &Needs, added: &[Need]) -> Result<()> {
    if !item.is_array() {
        replace(item, Array::from_iter(item.as_str()).into());
    }
    let Some(list) = item.as_array_mut() else { return Ok(()) };
    let as_wanted =
        |need: &Need| wanted.all().find(|wanted_need| wanted_need.name() == need.name());
    let mut listed = Vec::new();
    for index in (0..list.len()).rev() {
        // One string may list several needs, as in "nvcc, cublas".
        let old = Need::parse_list(list.get(index).and_then(Value::as_str).unwrap_or_default())?;
        let new = Vec::from_iter(old.iter().filter_map(as_wanted));
        listed.extend(new.iter().map(Need::name));
        if new.is_empty() {
            remove_item(list, index);
        } else if new != old {
            list.replace(index, Vec::from_iter(new.iter().map(Need::to_string)).join(" "));
        }
    }
    for need in added.iter().filter_map(as_wanted) {
        if !listed.contains(&need.name()) {
            listed.push(need.name());
            append(list, need.to_string());
        }
    }
    Ok(())
}

/// Removes an item from a TOML array. The comments before it move to the next item, since they may
/// be about the item on the line above.
fn remove_item(list: &mut Array, index: usize) {
    let removed = list.remove(index);
    let around = raw_text(removed.decor().prefix()) + &raw_text(removed.decor().suffix());
    let comments = if around.contains('#') {
        &around[..around.rfind('\n').map_or(0, |end| end + 1)]
    } else {
        ""
    };
    match list.get_mut(index) {
        Some(next) => {
            let prefix = raw_text(next.decor().prefix());
            let is_first_on_one_line = index == 0 && prefix == " ";
            next.decor_mut().set_prefix(if is_first_on_one_line {
                comments.to_owned()
            } else {
                comments.to_owned() + &prefix
            });
        }
        None => list.set_trailing(comments.to_owned() + &raw_text(Some(list.trailing()))),
    }
}

/// Appends an item to a TOML array. If the array has one item on each line, the new item gets its
/// own line, below any comment on the last item.
fn append(list: &mut Array, item: String) {
    let last = list.iter().last().map(|last| last.decor().clone()).unwrap_or_default();
    let end = raw_text(last.suffix()) + &raw_text(Some(list.trailing()));
    let Some((comments, before_bracket)) = end.rsplit_once('\n') else { return list.push(item) };
    let indent = raw_text(last.prefix()).rsplit('\n').next().unwrap_or_default().to_owned();
    list.iter_mut().last().into_iter().for_each(|last| last.decor_mut().set_suffix(""));
    list.push_formatted(Value::from(item).decorated(format!("{comments}\n{indent}"), ""));
    list.set_trailing(format!("\n{before_bracket}"));
}

fn raw_text(raw: Option<&RawString>) -> String {
    raw.and_then(RawString::as_str).unwrap_or_default().to_owned()
}
