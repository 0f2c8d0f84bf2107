//! Collects a bundle's libraries from the dependency graphs of its programs.

use std::collections::BTreeSet;
use std::path::Path;

use cudascout_base::{Error, ErrorKind, Os, Result, Version, Via, distinct};
use cudascout_binary::graph::{Graph, Need, Node};
use cudascout_binary::{Candidate, is_stub, loader_name};
use cudascout_catalog::{self as catalog, Entry, Group, Kind, Tie, identify_library};
use cudascout_engine::Found;
use cudascout_inspect::Opener;

use super::{Contents, Library, Program, exposed, symbols, warnings};
use crate::majors::Majors;
use crate::resolver::BundleResolver;

pub struct Gatherer<'a> {
    pub contents: Contents,
    pub opener: &'a Opener<BundleResolver<'a>>,
    pub majors: Majors,
}

impl Gatherer<'_> {
    pub fn finish(mut self) -> Result<Contents> {
        let (opener, resolver) = (self.opener, &self.opener.loader);
        let mut extra_libraries = Vec::new();
        for entry in &resolver.inputs.with {
            let found =
                resolver.toolkit.clone().and_then(|toolkit| toolkit.locate_entry(*entry))?;
            let file = Candidate { path: found.path().to_owned(), via: Via::Caller };
            extra_libraries.push(Graph::of_part(*entry, file, opener));
        }
        extra_libraries
            .extend(resolver.inputs.own.iter().map(|(_, path)| Graph::of_file(path, opener)));
        let programs = Vec::from_iter(
            resolver.inputs.programs.iter().map(|path| Graph::of_file(path, opener)),
        );
        extra_libraries.iter().chain(&programs).try_for_each(|graph| self.add(graph))?;

        let Self { mut contents, majors, .. } = self;
        for (source, graph) in resolver.inputs.programs.iter().zip(&programs) {
            let must_link = distinct(
                extra_libraries
                    .iter()
                    .chain([graph])
                    .flat_map(|graph| exposed::names(&contents, graph)),
            );
            contents.programs.push(Program { source: source.clone(), must_link });
        }
        for graph in
            extra_libraries.iter().chain(&programs).filter(|graph| graph.nodes[0].cuda.is_none())
        {
            contents.warnings.extend(warnings::about(graph, &contents, resolver)?);
        }
        contents.others.retain(|name| !contents.libraries.contains_key(name));
        let runtime = majors
            .has_static_runtime
            .then(|| resolver.pick(catalog::entry(Kind::Static, "cudart_static")));
        Ok(Contents {
            major: majors.only(),
            static_runtime: runtime.flatten(),
            warnings: distinct(contents.warnings),
            ..contents
        })
    }

    fn add(&mut self, graph: &Graph) -> Result<()> {
        for node in &graph.nodes {
            let (need, asker) = (graph.need_for(node), graph.parent_of(node));
            let is_companion = matches!(need, Some(Need::Companion(_)));
            let companion_of = if is_companion { asker.cuda } else { None };
            let entry = node.cuda.or(companion_of).map(|name| name.entry);
            let is_own =
                self.opener.loader.inputs.own.iter().any(|(_, own)| Some(&**own) == node.path());
            if let Some((path, defect)) = node.path().zip(node.defect.as_ref()) {
                return Err(Error::new(ErrorKind::Load, format!("{} {defect}", path.display())));
            }
            match (&node.module, entry) {
                (Some(module), _) if entry.is_some() || is_own => {
                    self.add_library(node, &module.real, entry, asker)?
                }
                (None, Some(entry)) => self.handle_missing(node, entry, graph)?,
                _ => {}
            }
            let is_direct_dependency =
                asker.needed_by.is_none() || self.contents.name_of(asker).is_some();
            if need.is_some() && entry.is_none() && is_direct_dependency {
                self.contents.others.insert(node.name.clone());
            }
        }
        graph.nodes.iter().try_for_each(|node| symbols::check(&self.contents, graph, node))
    }

    fn add_library(
        &mut self,
        node: &Node,
        real: &Path,
        entry: Option<Entry>,
        asker: &Node,
    ) -> Result<()> {
        let (os, path) = (self.contents.platform.os(), node.path().unwrap_or(real));
        let is_driver = entry.is_some_and(|entry| entry.tie == Tie::Driver);
        if is_driver || entry.is_some() && is_stub(real) {
            return Err(Error::invalid(format!(
                "{} is the driver or a stub, which are never bundled",
                path.display()
            )));
        }
        if node.name.contains('/') {
            let message = format!(
                "{} links {} by its path, which a bundle cannot change",
                asker.name, node.name
            );
            return Err(Error::unsupported(message));
        }
        let name = loader_name(path);
        let found = node.cuda.and_then(|known| self.opener.loader.identify(known.entry, path));
        let by_name = identify_library(&name, os).and_then(|name| name.cuda());
        if let Some(major) = by_name.or_else(|| Some(found.as_ref()?.cuda()?.major())) {
            self.majors.add(major, &name)?;
        }
        let library = self.contents.libraries.entry(name.clone());
        let library = library.or_insert(Library {
            source: real.to_owned(),
            entry,
            found,
            aliases: BTreeSet::new(),
        });
        if library.source != real {
            let message = format!(
                "the programs find two copies of {name}: {} and {}",
                library.source.display(),
                real.display()
            );
            return Err(Error::invalid(message).with_help("choose one with `--toolkit`".to_owned()));
        }
        if os == Os::Linux {
            let names = other_names(node, &name, library);
            library.aliases.extend(names.into_iter().filter(|alias| *alias != name));
        }
        Ok(())
    }

    /// Handles a CUDA library that was not found. That is an error, unless the library is optional
    /// and only opened at run time.
    fn handle_missing(&mut self, node: &Node, entry: Entry, graph: &Graph) -> Result<()> {
        let resolver = &self.opener.loader;
        let (name, asker) = (&node.name, &graph.parent_of(node).name);
        match graph.need_for(node) {
            Some(Need::Opened(_)) if entry.component.is_optional() => {
                self.contents
                    .warnings
                    .push(format!("{asker} may open {name}, which is not here, and is left out"));
                Ok(())
            }
            Some(Need::Opened(_)) => {
                let error = resolver.not_found_error(&format!("{asker} opens {name}"), entry);
                let add = error.help().map(|help| format!("{help}; or "));
                Err(error.with_help(format!(
                    "{}leave it out with `--without {entry}`",
                    add.unwrap_or_default()
                )))
            }
            _ => Err(resolver.not_found_error(&format!("{asker} needs {name}"), entry)),
        }
    }
}

/// Returns the names by which a Linux library with the soname `name` may be opened.
fn other_names(node: &Node, name: &str, library: &Library) -> Vec<String> {
    let version = library.found.as_ref().and_then(Found::version);
    let asked = node.name.clone();
    match (library.entry, version.as_ref().map(Version::numbers)) {
        // Programs that build a library's name at run time often try the unversioned name first.
        (Some(entry), _) if node.needed_by.is_none() => entry.file_names(Os::Linux),
        // cuDNN first tries to open a sub-library by its full version.
        (Some(entry), Some([_, minor, patch, ..]))
            if entry.companions.is_none() && entry.group() == Some(Group::Cudnn) =>
        {
            vec![asked, format!("{name}.{minor}.{patch}")]
        }
        _ => vec![asked],
    }
}
