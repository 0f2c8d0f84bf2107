//! Which CUDA major a wheel is for. That decides the names and the folders of NVIDIA's wheels.

use cudascout_base::{Result, distinct};
use cudascout_engine::Request;
use cudascout_inspect::{WheelBinaries, provided_by};
use cudascout_wheel::Wheel;

use super::build_toolkit::BuildToolkit;
use super::torch::TorchUse;
use crate::majors::Majors;

/// Returns the CUDA major of a wheel, from the best evidence that there is. Some sonames, such as
/// `libcurand.so.10`, are the same in several majors.
pub fn cuda_major(
    request: &Request,
    wheel: &Wheel,
    binaries: &WheelBinaries,
    as_built: &WheelBinaries,
    of_opened_names: impl Iterator<Item = u32>,
    torch: Option<&TorchUse>,
) -> Result<Option<u32>> {
    let mut majors = Majors::default();
    binaries.all.iter().try_for_each(|binary| majors.add_file(&binary.path))?;
    if majors.only().is_some() {
        return Ok(majors.only());
    }
    let toolkit = BuildToolkit::new(request, as_built, None)?;
    let of_linked_copies = (as_built.all.iter().flat_map(|binary| &binary.module.links.needed))
        .filter_map(|soname| {
            toolkit.linked_copy(as_built.outside_cuda_library(soname)?.entry, Some(soname))
        })
        .filter_map(|copy| Some(copy.cuda()?.major()));
    let declared = wheel.requirements(request.machine()?.target())?;
    let of_requirements = declared
        .iter()
        .flat_map(|(requirement, _)| provided_by(requirement))
        .filter_map(|it| it.major);
    let if_unanimous = |majors: Vec<u32>| (majors.len() == 1).then(|| majors[0]);
    Ok(if_unanimous(distinct(of_linked_copies))
        .or(if_unanimous(distinct(of_opened_names)))
        .or(if_unanimous(distinct(of_requirements)))
        .or(torch.and_then(TorchUse::cuda_major))
        .or(toolkit.major()))
}
