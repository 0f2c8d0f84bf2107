//! A host's nvidia-smi, as a shell script that needs no other program.
//!
//! Like the real one, it ignores `CUDA_VISIBLE_DEVICES`, and prints errors on standard output
//! (<https://github.com/CoHDI/composable-resource-operator/issues/37>). The failures that cite no
//! source are from memory.

use super::{Host, Module};

/// The first driver branch whose nvidia-smi has `compute_cap`. Branch 470 is known to lack it; the
/// number 510 is from memory.
const FIRST_WITH_COMPUTE_CAP: u32 = 510;

/// The middle of the fake nvidia-smi's shell script. [`script`] puts a line that sets `known`
/// before it, and a call of `row` for each GPU after it.
const BODY: &str = r#"fail() { printf '%s\n\n' "$1"; exit 2; }
for word; do
    case $word in
        --query-gpu=*) fields=${word#*=};;
        --format=csv*) format=${word#*=};;
        *) fail "ERROR: Option $word is not recognized. Please run 'nvidia-smi -h'.";;
    esac
done
[ "$fields" ] && [ "$format" ] || fail 'This mock answers only --query-gpu with --format=csv.'
IFS=,
for field in $fields; do
    case " $known " in
        *" $field "*) header=${header:+$header, }$field;;
        *) fail "Field \"$field\" is not a valid field to query.";;
    esac
done
case $format in *noheader*) ;; *) echo "$header";; esac
row() {
    line=
    for field in $fields; do
        case $field in
            index) value=$1;;
            name | gpu_name) value=$2;;
            uuid | gpu_uuid) value=$3;;
            compute_cap) value=$4;;
            driver_version) value=$5;;
        esac
        line=${line:+$line, }$value
    done
    echo "$line"
}
"#;

pub fn script(host: &Host) -> String {
    let fail = |message: &str, status: u32| format!("echo \"{message}\"; exit {status}");
    let is_stale = |module: &str| module != host.driver.version && module.contains('.');
    if matches!(host.module, Module::Absent | Module::Nouveau) {
        return fail(
            "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.",
            9,
        );
    } else if host.module_version.is_some_and(is_stale) {
        // https://github.com/NixOS/nixpkgs/issues/255070
        return fail("Failed to initialize NVML: Driver/library version mismatch", 18);
    } else if host.gpus.is_empty() {
        return fail("No devices were found", 6);
    }

    let newer = if host.driver.branch() >= FIRST_WITH_COMPUTE_CAP { "compute_cap" } else { "" };
    let mut script =
        format!("known='index name gpu_name uuid gpu_uuid driver_version {newer}'\n{BODY}");
    for (index, gpu) in host.gpus.iter().enumerate() {
        let (mut name, mut uuid) = (gpu.name.to_owned(), gpu.uuid());
        let mut capability = format!("{}.{}", gpu.sm / 10, gpu.sm % 10);
        let mut version = host.driver.version;
        if host.module == Module::Nvgpu {
            // As in NVIDIA/nvidia-container-toolkit, `internal/info/additional_info.go`.
            name += " (nvgpu)";
            uuid = uuid.replace("GPU-", "");
            // JetPack 6.0 reports no driver version. We assume that it reports no compute
            // capability either.
            if host.driver.cuda < 12060 {
                (capability, version) = ("[N/A]".to_owned(), "[N/A]");
            }
        }
        script += &format!("row {index} '{name}' '{uuid}' '{capability}' '{version}'\n");
    }
    script
}
