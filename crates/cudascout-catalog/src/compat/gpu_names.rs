//! Maps GPU names, as users type them and as the driver reports them, to compute capabilities.

use cudascout_base::{Error, Result, Version, distinct};

use super::gpus::{CAPABILITIES, capability, current_number};
use super::releases::{RELEASES, release};
use crate::arch::{self, Item};

/// Words in a GPU's name that are ignored, since they never affect its compute capability.
const FILLERS: &str = "NVIDIA GEFORCE TESLA GPU TI SUPER D LAPTOP MOBILE MAX Q WITH DESIGN GENERATION EDITION SERVER \
    WORKSTATION SFF PCIE PCI HGX GRID AC NVGPU DEVELOPER KIT EMBEDDED OEM LC ACTIVE V2";
/// Words in a GPU's name that are ignored together with the number attached to them, as in `80GB`
/// and `SXM4`.
const NUMBERED_FILLERS: [&str; 4] = ["GB", "SXM", "HBM", "NVL"];
/// Words that so many products share that they do not identify a GPU on their own.
const BRANDS: [&str; 7] = ["QUADRO", "PRO", "BLACK", "V", "X", "XP", "Z"];
/// The first `sm_` number that is not accepted as a future architecture. `sm_750` is more likely a
/// mistake for the GeForce GTX 750.
const FIRST_IMPLAUSIBLE_SM: u32 = 200;

/// Returns the compute capabilities of the GPUs in a list such as `V100`, `RTX 5090, 8.6` or
/// `sm_80;hopper`.
pub fn parse_gpus(list: &str) -> Result<Vec<u32>> {
    // Try the whole list before splitting it, since nvcc's `arch=compute_80,code=sm_80` has a comma
    // within one entry.
    if let Some(numbers) = parse_architectures(list) {
        return Ok(numbers);
    }
    let mut numbers = Vec::new();
    for entry in list.split([',', ';', '\n']).filter(|entry| !entry.trim().is_empty()) {
        numbers.extend(
            parse_architectures(entry).map_or_else(|| gpu_named(entry).map(|gpu| vec![gpu]), Ok)?,
        );
    }
    if numbers.is_empty() { Err(unknown_gpu_error(list)) } else { Ok(distinct(numbers)) }
}

/// Returns the compute capability of a product, such as `Tesla V100-SXM2-16GB` or `rtx4090`.
pub fn gpu_named(name: &str) -> Result<u32> {
    let products: Vec<_> = CAPABILITIES
        .iter()
        .flat_map(|row| expand_products(row.products).map(|product| (product, row.number)))
        .collect();
    let has =
        |product: &str, word: &str| product.split(' ').any(|own| own.eq_ignore_ascii_case(word));
    let is_known = |word: &str| products.iter().any(|(product, _)| has(product, word));
    let mut words = identifying_words(name, &is_known)
        .filter(|words| !words.iter().all(|word| BRANDS.contains(&word.as_str())))
        .ok_or_else(|| unknown_gpu_error(name))?;
    // Many workstation cards are named Quadro, but the word only tells products apart next to
    // `RTX`.
    if !words.iter().any(|word| word == "RTX") && words.len() > 1 {
        words.retain(|word| word != "QUADRO");
    }

    let mut matches: Vec<_> = products
        .iter()
        .filter(|(product, _)| words.iter().all(|word| has(product, word)))
        .collect();
    // Prefer an exact match: "Jetson Nano" is a product of its own, though "Jetson Orin Nano" has
    // both words.
    if let Some(exact) =
        matches.iter().find(|(product, _)| product.split(' ').count() == words.len())
    {
        return Ok(exact.1);
    }
    matches.dedup_by_key(|(_, number)| *number);
    match matches[..] {
        [] => Err(unknown_gpu_error(name)),
        [(_, number)] => Ok(*number),
        _ => {
            let candidates: Vec<_> = matches
                .iter()
                .map(|(product, number)| format!("{product} (sm_{number})"))
                .collect();
            Err(Error::invalid(format!("`{}` could be several GPUs", name.trim()))
                .with_help(format!("name one, such as {}", candidates.join(", "))))
        }
    }
}

/// Returns whether the GPU that the driver calls `name` is a data-centre model. A T1000 or an RTX
/// A6000 is not.
pub fn is_for_data_centres(name: &str) -> bool {
    const MODELS: &str = "TESLA GRID SERVER T4 T4G A2 A10 A10G A10M A16 A30 A40 A100 A800 AX800 PG506 PG509 \
        L2 L4 L20 L40 L40S H20 H100 H200 H800 GH200 B100 B200 B300 GB200 GB300 VR200";
    let mut words = name.split(|c: char| !c.is_alphanumeric());
    words.any(|word| MODELS.split_whitespace().any(|model| model.eq_ignore_ascii_case(word)))
}

/// Returns the words of a GPU's name that identify the product, without fillers such as `NVIDIA`
/// and `80GB`. Returns `None` if a remaining word is in no known product's name.
fn identifying_words(name: &str, is_known: &dyn Fn(&str) -> bool) -> Option<Vec<String>> {
    let is_filler = |word: &str| FILLERS.split_whitespace().any(|filler| filler == word);
    let name = name.to_ascii_uppercase().replace("RTXA", "RTX A");
    // Text after ` MIG ` or ` DC-` names a slice of the GPU, as in `MIG 1g.5gb` and `DC-1-4Q`.
    let product = name.split(" MIG ").next()?.split(" DC-").next()?;
    // A number after a dash is a board's revision or a virtual GPU's share, as in `PG509-210` and
    // `A100D-7-80C`.
    let words = product.split_whitespace().flat_map(|group| {
        let is_detail = |at: usize, part: &str| {
            at > 0 && part.len() <= 3 && part.parse::<u32>().is_ok() && !is_known(part)
        };
        group
            .split('-')
            .enumerate()
            .filter(move |(at, part)| !is_detail(*at, part))
            .map(|(_, part)| part)
    });
    let mut identifying = Vec::new();
    for word in words
        .flat_map(|word| word.split(|c: char| !c.is_alphanumeric()))
        .filter(|word| !word.is_empty())
    {
        // Split the word into runs of letters and runs of digits, as in `RTX4090TI`, `SXM4` and
        // `80GB`.
        let runs = word.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        let runs: Vec<_> = runs.map(String::from_utf8_lossy).collect();
        let letters = || runs.iter().filter(|run| !run.starts_with(|c: char| c.is_ascii_digit()));
        let is_size_or_socket = letters().any(|run| NUMBERED_FILLERS.contains(&run.as_ref()));
        // After the model, `80G` is its memory, `24Q` a virtual GPU's profile, and `3e` its HBM.
        let is_variant = !identifying.is_empty()
            && matches!(&runs[..], [number, letter] if number.len() <= 3 && number.parse::<u32>().is_ok() && "ABCEGQ".contains(&**letter));
        if is_known(word) {
            identifying.push(word.to_owned());
        } else if !is_size_or_socket && !is_variant && !is_filler(word) {
            identifying
                .extend(runs.iter().filter(|run| !is_filler(run)).map(|run| run.to_string()));
        }
    }
    identifying.iter().all(|word| is_known(word)).then(|| distinct(identifying))
}

/// Expands a product list from the GPU table into single names: `GTX 750/950` gives `GTX 750` and
/// `GTX 950`.
fn expand_products(products: &str) -> impl Iterator<Item = String> {
    products.split(',').map(str::trim).flat_map(|pattern| {
        let alternatives = pattern.split(' ').find(|word| word.contains('/')).unwrap_or(pattern);
        alternatives.split('/').map(move |word| pattern.replace(alternatives, word))
    })
}

/// Parses a list of architectures into compute capabilities. Returns `None` unless each is one that
/// some CUDA release builds for, or is newer than the GPU table.
fn parse_architectures(list: &str) -> Option<Vec<u32>> {
    let mut numbers = Vec::new();
    for item in arch::parse(list).ok()? {
        match item {
            Item::Code(code) => {
                numbers.push(current_number(code.gpu.unwrap_or(code.compute).number))
            }
            Item::Generation(generation) => numbers.extend(generation),
            _ => return None,
        }
    }
    let newest = CAPABILITIES.last()?.number;
    let is_built_for =
        |number: &u32| RELEASES.iter().any(|release| release.target_for(*number).is_some());
    // Without `sm_`, `12.8` is more likely a CUDA release than a GPU that is not out yet.
    let is_newer =
        |number: &u32| list.contains("sm_") && (newest..FIRST_IMPLAUSIBLE_SM).contains(number);
    let is_real = |number: &u32| is_built_for(number) || is_newer(number);
    numbers.iter().all(is_real).then(|| distinct(numbers))
}

fn unknown_gpu_error(name: &str) -> Error {
    let name = name.trim();
    let help = match name
        .parse::<u32>()
        .ok()
        .filter(|major| capability(major.saturating_mul(10)).is_some())
    {
        Some(major) => format!("for compute capability {major}.0, write {major}.0 or sm_{major}0"),
        None if Version::parse_exact(name).and_then(release).is_some() => {
            format!("{name} is a CUDA release, which --cuda or --driver takes")
        }
        None => {
            "write it like V100, 'RTX 5090', 8.6 or sm_86, with commas between several".to_owned()
        }
    };
    Error::invalid(format!("`{name}` names no GPU that is known")).with_help(help)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_is_read_as_people_type_it_and_as_the_driver_names_it() {
        for (typed, numbers) in [
            ("V100", &[70][..]),
            ("RTX 5090", &[120]),
            ("rtx4090", &[89]),
            ("3070Ti", &[86]),
            ("4090D", &[89]),
            ("980", &[52]),
            ("8.6", &[86]),
            ("sm_101", &[110]),
            ("sm_130", &[130]),
            ("NVIDIA GH200 144G HBM3e", &[90]),
            ("NVIDIA H20-3e", &[90]),
            ("NVIDIA A10-24Q", &[86]),
            ("GRID A100D-40C", &[80]),
            ("A100 80G", &[80]),
            ("NVIDIA A100-PCIE-40GB MIG 1g.5gb", &[80]),
            ("NVIDIA RTX PRO 6000 Blackwell Server Edition MIG 2g.48gb", &[120]),
            ("GRID T4-1Q", &[75]),
            ("GRID A100D-7-80C", &[80]),
            ("GRID A100DX-20C", &[80]),
            ("NVIDIA H100XM-80C", &[90]),
            ("NVIDIA RTXA6000-24C", &[86]),
            ("NVIDIA RTX Pro 6000 Blackwell DC-1-4Q", &[120]),
            ("NVIDIA A100-PG509-200", &[80]),
            ("NVIDIA PG506-232", &[80]),
            ("NVIDIA A800 40GB Active", &[80]),
            ("NVIDIA CMP 50HX", &[75]),
            ("NVIDIA GeForce RTX 3050", &[86]),
            ("NVIDIA GeForce RTX 3050 A Laptop GPU", &[89]),
            ("NVIDIA GeForce RTX 5090 D v2", &[120]),
            ("NVIDIA RTX 2000 Ada Generation Embedded GPU", &[89]),
            ("Tesla K40m", &[35]),
            ("Quadro M2000M", &[50]),
            ("ampere", &[80, 86]),
            ("t4, 'A100'; 9.0", &[75, 80, 90]),
            ("Tesla V100-SXM2-16GB", &[70]),
            ("NVIDIA H100 80GB HBM3", &[90]),
            ("NVIDIA A10G", &[86]),
            ("NVIDIA GeForce RTX 2050", &[86]),
            ("NVIDIA GeForce GTX 1660 SUPER", &[75]),
            ("NVIDIA GeForce RTX 4070 Laptop GPU", &[89]),
            ("NVIDIA RTX 6000 Ada Generation", &[89]),
            ("NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", &[120]),
            ("Quadro P4000", &[61]),
            ("A6000", &[86]),
            ("Orin (nvgpu)", &[87]),
            ("Jetson Orin Nano", &[87]),
            ("Jetson Nano", &[53]),
            ("DGX Spark", &[121]),
        ] {
            assert_eq!(parse_gpus(typed).unwrap(), numbers, "{typed}");
        }
    }

    #[test]
    fn what_is_ambiguous_or_unknown_gets_a_message() {
        for (typed, words) in [
            (
                "RTX 6000",
                "Quadro RTX 6000 (sm_75), RTX 6000 Ada (sm_89), RTX PRO 6000 Blackwell (sm_120)",
            ),
            ("Titan X", "could be several"),
            ("Jetson", "could be several"),
            ("12", "write 12.0 or sm_120"),
            ("8", "write 8.0 or sm_80"),
            ("sm_12", "names no GPU"),
            ("8.5", "names no GPU"),
            ("12.8", "is a CUDA release"),
            ("150", "names no GPU"),
            ("Quadro", "names no GPU"),
            ("RTX 6090", "names no GPU"),
            ("V100 A100", "with commas"),
            ("NVIDIA", "names no GPU"),
            ("native", "names no GPU"),
            ("", "names no GPU"),
        ] {
            let error = parse_gpus(typed).unwrap_err().to_string();
            assert!(error.contains(words), "{typed}: {error}");
        }
    }

    #[test]
    fn a_workstations_gpu_is_not_for_data_centres() {
        let names =
            ["Tesla T4", "NVIDIA A100-SXM4-80GB", "NVIDIA L4", "NVIDIA T1000", "NVIDIA RTX A6000"];
        assert_eq!(names.map(is_for_data_centres), [true, true, true, false, false]);
    }

    #[test]
    fn every_product_is_read_as_itself() {
        for row in CAPABILITIES {
            for product in expand_products(row.products) {
                assert_eq!(gpu_named(&product).unwrap(), row.number, "{product}");
            }
        }
    }
}
