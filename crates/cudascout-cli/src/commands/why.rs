use std::fmt::Write;
use std::path::Path;

use cudascout_base::Result;
use cudascout_doctor::{Dependency, Explanation, FileReport, Machine};
use cudascout_engine::Request;
use serde_json::{Value, json};

use crate::args::AssumedHardware;
use crate::output::{BAD, FAILURE, FAINT, GOOD, Output};
use crate::process::Process;
use crate::{findings, json};

pub fn run(
    request: &Request,
    path: &Path,
    assumed: &AssumedHardware,
    process: &Process,
    output: &Output,
) -> Result<u8> {
    let request = &cudascout_doctor::for_platform_of(request, path)?;
    let machine = process.examine(request, assumed)?;
    let is_name = |name: &&str| !name.contains(['/', '\\']) && path.symlink_metadata().is_err();
    let package = path.to_str().filter(is_name);
    let explanation = match package {
        Some(name) => cudascout_doctor::why_package(&machine, name)?,
        None => cudascout_doctor::why(&machine, path)?,
    };
    if output.is_json {
        output.json(to_json(&machine, &explanation)?)?;
    } else {
        let is_only_file = explanation.files.len() == 1;
        let shown = explanation.files.iter().filter(|file| {
            is_only_file || !file.gpu_code.is_empty() || children(file, None).next().is_some()
        });
        let mut trees: Vec<_> = shown.map(|file| (lacks_cuda(file), tree(file))).collect();
        // The files of a package tend to fail in the same way, so show only the shortest tree,
        // preferring one with a missing CUDA library.
        if package.is_some() && findings::status(&explanation.findings) == FAILURE {
            trees.sort_by_key(|(lacks, tree)| (!lacks, tree.lines().count()));
            trees.truncate(1);
        }
        let trees: String = trees.into_iter().map(|(_, tree)| tree).collect();
        output.text(trees + &findings::to_text(&machine, &explanation.findings))?;
    }
    Ok(findings::status(&explanation.findings))
}

fn lacks_cuda(file: &FileReport) -> bool {
    file.libraries.iter().any(|library| library.is_cuda && library.path.is_none())
}

/// Returns the dependencies of `parent` that the tree shows: CUDA libraries, missing libraries, and
/// any library that leads to one of those.
fn children(
    file: &FileReport,
    parent: Option<usize>,
) -> impl Iterator<Item = (usize, &Dependency)> {
    fn is_shown(file: &FileReport, index: usize) -> bool {
        let node = &file.libraries[index];
        node.is_cuda || node.path.is_none() || children(file, Some(index)).next().is_some()
    }
    file.libraries
        .iter()
        .enumerate()
        .filter(move |(index, node)| node.parent == parent && is_shown(file, *index))
}

fn tree(file: &FileReport) -> String {
    let mut text = format!("{}\n", file.path.display());
    if !file.gpu_code.is_empty() {
        let images: Vec<_> = file.gpu_code.iter().map(ToString::to_string).collect();
        _ = writeln!(text, "GPU code: {}", images.join(", "));
    }
    if children(file, None).next().is_none() {
        text += "loads no CUDA library\n";
    }
    write_branches(file, None, "", &mut text);
    text
}

fn write_branches(file: &FileReport, parent: Option<usize>, indent: &str, text: &mut String) {
    let mut children = children(file, parent).peekable();
    while let Some((index, node)) = children.next() {
        let (branch, below) =
            if children.peek().is_some() { ("├─", "│  ") } else { ("└─", "   ") };
        let (name, late) = (&node.name, if node.is_lazy { ", on first use" } else { "" });
        _ = match node.path.as_ref().zip(node.via.as_ref()) {
            Some((path, via)) => writeln!(
                text,
                "{indent}{branch} {GOOD}{name}{GOOD:#}  {}  {FAINT}by {via}{late}{FAINT:#}",
                path.display()
            ),
            None => writeln!(text, "{indent}{branch} {BAD}{name}{BAD:#}  not found{late}"),
        };
        for (path, via) in &node.shadowed {
            _ = writeln!(text, "{indent}{below}{FAINT}hides {}  by {via}{FAINT:#}", path.display());
        }
        write_branches(file, Some(index), &format!("{indent}{below}"), text);
    }
}

fn to_json(machine: &Machine, explanation: &Explanation) -> Result<Value> {
    let (mut libraries, mut files) = (Vec::new(), Vec::new());
    for file in &explanation.files {
        let root = json::path(&file.path)?;
        for node in &file.libraries {
            let hidden = node.shadowed.iter().map(|(path, via)| {
                Ok(json!({ "path": json::path(path)?, "via": via.to_string() }))
            });
            libraries.push(json!({
                "name": node.name,
                "path": node.path.as_deref().map(json::path).transpose()?,
                "needed_by": node.needed_by,
                "via": node.via.as_ref().map(ToString::to_string),
                "is_cuda": node.is_cuda,
                "late": node.is_lazy,
                "hides": hidden.collect::<Result<Value>>()?,
                "file": root,
            }));
        }
        let images = file.gpu_code.iter().map(|image| json!({ "arch": format!("sm_{}", image.arch), "ptx_version": json::version(image.ptx) }));
        files.push(json!({ "path": root, "gpu_code": images.collect::<Value>(), "undefined": file.undefined }));
    }
    Ok(json!({
    "libraries": libraries,
    "files": files,
    "findings": findings::to_json(machine, &explanation.findings),
    "causes": findings::causes_to_json(machine, &explanation.findings),
    }))
}
