//! Checks that there is a toolkit, that its files are intact, and that its libraries load with the
//! current loader settings.

use std::path::{Path, PathBuf};

use cudascout_base::{Defect, ErrorKind, Reason, Source, Verdict, files, storage};
use cudascout_catalog::{self as catalog, Kind, Tie};
use cudascout_engine::{Lock, Resolution};
use cudascout_home::host_compiler::ManagedGcc;
use cudascout_install::{DigestCache, Layer};

use crate::Machine;
use crate::demands::{Demands, Subject};
use crate::finding::{Code, Finding, short_list};
use crate::fix::Fix;
use crate::severity::Severity;
use crate::why::Reader;

pub fn check(machine: &Machine, demands: &mut Demands) -> Vec<Finding> {
    let trail = machine.survey.trail();
    let damaged = trail.steps().iter().filter(|step| match step.cause() {
        Reason::Defect(Defect::Stub | Defect::Foreign(_)) => false,
        Reason::Defect(_) => step.verdict() == Verdict::Skipped,
        _ => false,
    });
    let damaged = damaged.filter(|step| step.source() != Source::Managed).filter_map(|step| {
        Some(
            Code::FileDamaged
                .warning(format!("{} {}", step.path()?.display(), step.reason()))
                .advice("reinstall the package that this file came from"),
        )
    });
    let mut findings: Vec<_> = damaged.chain(damaged_toolkits(machine)).collect();

    let toolkit = match machine.survey.toolkit() {
        Ok(toolkit) => toolkit,
        Err(error) => {
            // A project's lock file allows no other toolkit, so with a lock this is an error.
            let has_lock = machine
                .survey
                .options()
                .project
                .is_some_and(|folder| folder.join(Lock::FILE).exists());
            let finding = Code::ToolkitMissing.error(error.message());
            let finding = match (has_lock, error.kind()) {
                (true, ErrorKind::InvalidInput) => finding.advice(Lock::UNREADABLE_HELP),
                (true, _) => finding.fix(install_what_was_asked_for(machine)),
                (false, _) => {
                    finding.fix(install_what_was_asked_for(machine)).at_most(Severity::Warning)
                }
            };
            return [findings, vec![finding]].concat();
        }
    };
    let libraries =
        catalog::entries().filter(|entry| entry.kind == Kind::Lib && entry.tie != Tie::Driver);
    let with_dependencies =
        libraries.filter(|entry| !entry.needs.is_empty() || entry.companions.is_some());
    let roots: Vec<_> = with_dependencies
        .filter_map(|entry| Some(toolkit.pick(entry)?.path().to_owned()))
        .collect();
    let mut reader = Reader::new(machine);
    reader.lists_gpu_code = false;
    reader.read_many(&roots, &[]);
    demands.merge(reader.take_demands(), &Subject::Toolkit);
    toolkit.cuda().inspect(|release| demands.add(release.major(), Subject::Toolkit));
    // NVIDIA's libraries expect the program that uses them to make their dependencies findable, so
    // a dependency that is only off the search path is not a fault.
    let is_fault = |finding: &Finding| match finding.code {
        Code::LibraryUnreachable => false,
        Code::LibraryMissing => finding.fix.is_some(),
        _ => true,
    };
    findings.extend(reader.take_findings().into_iter().filter(is_fault));
    findings
}

/// Reports the toolkits and compilers from `cudascout install` whose files are missing or differ
/// from the recorded checksums.
fn damaged_toolkits(machine: &Machine) -> Vec<Finding> {
    let toolkit = machine.survey.toolkit().ok();
    let is_in_use = |folder: &Path| {
        toolkit.is_none_or(|toolkit| {
            let Resolution { anchor, lenders, .. } = toolkit.resolution();
            [anchor].iter().chain(&lenders).any(|origin| origin.root == folder)
        })
    };
    let releases = storage::toolkits(&machine.system).map(|folder| files::versioned(&folder, ""));
    let releases =
        releases.unwrap_or_default().into_iter().map(|(root, release)| (root, Some(release)));
    let locked = machine.survey.locked_root().map(|root| (root, None));
    let toolkits =
        releases.chain(locked).map(|(root, release)| (Layer::all_in(&root), root, release));
    let compilers = ManagedGcc::all(&machine.system)
        .into_iter()
        .map(|gcc| (vec![Layer(gcc.folder.clone())], gcc.folder, None));
    let digest_cache = DigestCache::of_user(&machine.system);
    let finding = |(layers, root, release): (Vec<Layer>, PathBuf, _)| {
        let files: Vec<_> =
            layers.iter().flat_map(|layer| layer.damaged_files(&digest_cache)).collect();
        let names: Vec<_> = files.iter().map(|file| files::name_of(file)).collect();
        let message = format!(
            "{} is damaged; these of its files are gone or changed: {}",
            root.display(),
            short_list(&names)
        );
        (!files.is_empty()).then(|| {
            let max_severity = if is_in_use(&root) { Severity::Error } else { Severity::Warning };
            Code::FileDamaged
                .error(message)
                .at_most(max_severity)
                .fix(Fix::InstallToolkit { release, with: Vec::new() })
        })
    };
    toolkits.chain(compilers).filter_map(finding).collect()
}

/// Returns the `cudascout install` that meets the project's requirements, or else the options'.
fn install_what_was_asked_for(machine: &Machine) -> Fix {
    let options = machine.survey.options();
    if options.project.is_some() {
        return Fix::InstallToolkit { release: None, with: Vec::new() };
    }
    let needs = options.need.iter().flat_map(|name| catalog::lookup_need(name));
    Fix::InstallToolkit {
        release: options.cuda.exact_if_unrestricted(),
        with: needs
            .map(|need| catalog::install_name(need).unwrap_or(need.component.name))
            .collect(),
    }
}
