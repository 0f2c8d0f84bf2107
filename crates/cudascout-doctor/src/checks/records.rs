//! The installed Python distributions, and the files that each says it installed.

use std::path::{Path, PathBuf};

use cudascout_base::files;
use cudascout_catalog as catalog;
use cudascout_engine::prelude::*;

use crate::Machine;

const LARGEST_RECORD: u64 = 64 << 20;

pub struct Distribution {
    /// As pip writes it: `nvidia-cublas-cu12`.
    pub name: String,
    pub version: String,
    pub site: PathBuf,
    record: String,
}

pub struct Recorded<'a> {
    pub path: &'a str,
    pub hash: &'a str,
    pub size: Option<u64>,
}

impl Distribution {
    pub fn files(&self) -> impl Iterator<Item = Recorded<'_>> {
        self.record.lines().filter_map(|line| {
            let mut fields = line.rsplitn(3, ',');
            let (size, hash, path) = (fields.next()?, fields.next()?, fields.next()?);
            Some(Recorded { path: path.trim_matches('"'), hash, size: size.parse().ok() })
        })
    }

    pub fn is_nvidias(&self) -> bool {
        let stem = self.name.split("-cu1").next().unwrap_or(&self.name);
        let is_known = |component: &catalog::Component| {
            component.wheels.iter().any(|wheel| wheel.trim_end_matches("-libs") == stem)
        };
        self.name.starts_with("nvidia-") || stem != self.name && catalog::components().any(is_known)
    }

    /// What asks pip for this very release.
    pub fn pin(&self) -> String {
        format!("{}=={}", self.name, self.version)
    }
}

pub fn installed(machine: &Machine) -> Vec<Distribution> {
    let in_site = |site: &Path| {
        let records = files::names(site, |name| name.ends_with(".dist-info")).unwrap_or_default();
        let read = |folder: &String| {
            let (name, version) = folder.trim_end_matches(".dist-info").split_once('-')?;
            let record = files::read_text(&site.join(folder).join("RECORD"), LARGEST_RECORD)
                .unwrap_or_default();
            Some(Distribution {
                name: name.to_lowercase().replace('_', "-"),
                version: version.to_owned(),
                site: site.to_owned(),
                record,
            })
        };
        records.iter().filter_map(read).collect::<Vec<_>>()
    };
    machine.survey.site_packages().iter().flat_map(|site| in_site(site)).collect()
}
