//! The installed Python distributions, and the files that each says it installed.

use std::path::{Path, PathBuf};

use cudascout_base::files;
use cudascout_catalog as catalog;
use cudascout_engine::prelude::*;
use cudascout_engine::{RecordedFile, WheelRecord};

use crate::Machine;

pub struct Distribution {
    /// As pip writes it: `nvidia-cublas-cu12`.
    pub name: String,
    pub version: String,
    pub site: PathBuf,
    record: WheelRecord,
}

impl Distribution {
    pub fn files(&self) -> impl Iterator<Item = RecordedFile<'_>> {
        self.record.files()
    }

    pub fn is_nvidias(&self) -> bool {
        let stem = self.name.split("-cu1").next().unwrap_or(&self.name);
        let is_known = |component: &catalog::Component| {
            component.wheels.iter().any(|wheel| wheel.trim_end_matches("-libs") == stem)
        };
        self.name.starts_with("nvidia-") || stem != self.name && catalog::components().any(is_known)
    }
}

pub fn installed(machine: &Machine) -> Vec<Distribution> {
    let in_site = |site: &Path| {
        let records = files::names(site, |name| name.ends_with(".dist-info")).unwrap_or_default();
        let read = |folder: &String| {
            let (name, version) = folder.trim_end_matches(".dist-info").split_once('-')?;
            let record = WheelRecord::read(&site.join(folder));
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
