//! cicc and cudafe++, through the cache.

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use cudascout_base::files;
use cudascout_store::Digest;

use super::fp8;
use super::names::{Names, Reach, command_key, temporaries};
use super::runner::{Runner, Stop};
use super::script::{Kind, MAKES_MODULE_ID, Step};
use super::texts::Texts;
use crate::cache::{Entry, Mask, Pins, Roots, holds, program_stamp};
use crate::call::{Role, Uncached};

/// From one text, cicc makes the same PTX for all of these, but for its `.target`.
const ALIKE: [&str; 3] = ["compute_80", "compute_86", "compute_89"];
/// The releases for which the tests show that.
const SHOWN_ALIKE: RangeInclusive<(u32, u32)> = (12, 0)..=(13, 5);
/// The exceptions are `sinpif`, `cospif` and `tgammaf`, which the maths library computes in another
/// way after sm_80. These coefficients in the PTX give them away.
const SIGNS_OF_DIFFERENCE: [&str; 3] = ["0f40233590", "0f4081E0CF", "0fBF17ACC9"];
/// With a step's key, it names the note that its result cannot be shared.
const DIFFERS: &str = "differs by architecture";

pub struct FrontEnds<'a> {
    pub runner: &'a Runner<'a>,
    pub roots: &'a Roots,
    /// The roots that the GPU code depends on.
    pub pins: &'a Pins,
    pub texts: &'a Texts<'a>,
}

/// The runs of cicc that have one result.
struct Group<'a> {
    steps: Vec<&'a Step>,
    /// Whether its result is to serve other architectures too.
    is_shared: bool,
    key: Digest,
    /// For a result that needed none of the FP8 conversions which its text has.
    key_without_fp8: Option<Digest>,
    /// A result that holds neither the module's ID nor a path, and so serves anywhere.
    nameless: Option<Entry>,
    served: OnceLock<Result<(), Stop>>,
}

/// The runs of cicc in a call. Each is done by the first thread that needs it, and others wait for that.
pub struct Runs<'a> {
    front_ends: &'a FrontEnds<'a>,
    groups: Vec<Group<'a>>,
    /// `None` if no output has it, or if cicc does not tell it.
    module_id: Option<String>,
    /// The step that made the ID and its result, if it had to run for that.
    made: Option<(&'a Step, Entry)>,
}

impl<'a> Runs<'a> {
    pub fn names(&self) -> Names<'_> {
        Names { roots: self.front_ends.roots, module_id: self.module_id.as_deref() }
    }

    /// One step of each group.
    pub fn steps(&self) -> impl Iterator<Item = &'a Step> {
        self.groups.iter().map(|group| group.steps[0])
    }

    /// Whether `complete` would return at once.
    pub fn is_complete(&self, step: &Step) -> bool {
        self.needed_by(step).all(|group| group.served.get().is_some())
    }

    /// Returns once the outputs that a step needs are in place.
    pub fn complete(&self, step: &Step) -> Result<(), Stop> {
        self.needed_by(step).try_for_each(|group| {
            let is_member = |(maker, _): &&(&Step, Entry)| {
                group.steps.iter().any(|member| member.index == maker.index)
            };
            let made = self.made.as_ref().filter(is_member);
            group.served.get_or_init(|| self.front_ends.serve(group, &self.names(), made)).clone()
        })
    }

    /// cicc needs its own group, ptxas that of its PTX, and the host compiler all.
    fn needed_by(&self, step: &Step) -> impl Iterator<Item = &Group<'a>> {
        let is_needed = move |member: &&Step| match step.kind {
            Kind::FrontEnd => member.index == step.index,
            Kind::Assemble => member.output() == step.input(),
            _ => true,
        };
        self.groups.iter().filter(move |group| group.steps.iter().any(is_needed))
    }
}

impl FrontEnds<'_> {
    /// Makes the module's ID, which the other steps read, and gives the runs that are left.
    pub fn start(&self) -> Result<Runs<'_>, Stop> {
        let script = self.runner.script;
        let groups = self.groups();
        let maker =
            script.steps.iter().find(|step| step.makes_module_id()).ok_or(Uncached::Steps)?;
        // cicc writes the ID only beside a stub. `-ptx` has none, and asking for one would rename symbols.
        let needs_id = maker.value("--stub_file_name").is_some()
            && (script.has_host_code() || groups.iter().any(|group| group.nameless.is_none()));
        let (module_id, made) = needs_id.then(|| self.make_module_id(maker)).transpose()?.unzip();
        let made = made.flatten().map(|entry| (maker, entry));
        Ok(Runs { front_ends: self, groups, module_id, made })
    }

    fn groups(&self) -> Vec<Group<'_>> {
        let mut groups: Vec<Group<'_>> = Vec::new();
        for step in self.runner.script.of(Kind::FrontEnd) {
            let group = self.group_of(step, self.is_shared(step));
            match groups.iter_mut().find(|known| known.key.hex() == group.key.hex()) {
                Some(known) => known.steps.push(step),
                None => groups.push(group),
            }
        }
        groups
    }

    fn group_of<'s>(&self, step: &'s Step, is_shared: bool) -> Group<'s> {
        let served = if is_shared { "alike" } else { step.value("-arch").unwrap_or_default() };
        let key = self.key(step).text(served);
        let has_fp8 = self.texts.read_by(step).is_some_and(|text| text.fp8_digest.is_some());
        let key_without_fp8 =
            (is_shared && has_fp8).then(|| self.key_without_fp8(step).text(served));
        let nameless =
            key_without_fp8.iter().chain([&key]).find_map(|key| self.runner.cache.get_step(key));
        let (steps, served) = (vec![step], OnceLock::new());
        Group { steps, is_shared, key, key_without_fp8, nameless, served }
    }

    fn is_shared(&self, step: &Step) -> bool {
        let release = self
            .runner
            .script
            .release()
            .and_then(|release| Some((release.major(), release.minor()?)));
        step.value("-arch").is_some_and(|arch| ALIKE.contains(&arch))
            && release.is_some_and(|release| SHOWN_ALIKE.contains(&release))
            && !self.runner.call.has(Role::DeviceDebug)
            && self.texts.read_by(step).is_some_and(|text| !text.asks_for_architecture)
            && self.runner.cache.get_step(&self.key(step).text(DIFFERS)).is_none()
    }

    fn run_step(&self, step: &Step, line: &str, files: &[&str]) -> Result<Entry, Stop> {
        self.texts.write_for(step)?;
        self.runner.run(step, line, files)
    }

    fn key(&self, step: &Step) -> Digest {
        let fp8 = self.texts.read_by(step).and_then(|text| text.fp8_digest.as_deref());
        self.key_without_fp8(step).text(fp8.unwrap_or_default())
    }

    fn key_without_fp8(&self, step: &Step) -> Digest {
        command_key(step)
            .text(self.texts.read_by(step).map_or("", |text| &text.digest))
            .text(self.runner.script.front_end_version())
            .text(self.roots.describe(self.pins))
            .text(program_stamp(&self.runner.script.libdevice()).hex())
            .text(self.outputs(step).len().to_string())
    }

    /// A key that serves in this place alone.
    fn here(&self, key: Digest) -> Digest {
        key.text(self.roots.describe(&self.roots.all()))
            .text(files::real_or_same(self.runner.call.source()))
    }

    /// A key for the calls that a result of this reach serves.
    fn within(&self, reach: Reach, key: &Digest, names: &Names<'_>) -> Digest {
        let key = key.clone();
        match reach {
            Reach::Anywhere => key,
            Reach::IdOfThisLength => names.with_lengths(key, true, &Pins::new()),
            Reach::PathsOfTheseLengths => names.with_lengths(key, true, &self.roots.all()),
            Reach::Here => self.here(key).text(names.module_id.unwrap_or_default()),
        }
    }

    /// The files of a step that later steps read.
    fn outputs<'s>(&self, step: &'s Step) -> Vec<&'s str> {
        let flags: &[_] = match step.kind {
            Kind::HostFrontEnd => &["--gen_c_file_name"],
            _ if self.runner.script.has_host_code() => &["-o", "--stub_file_name"],
            _ => &["-o"],
        };
        flags.iter().filter_map(|flag| step.value(flag)).collect()
    }

    /// Gives the ID and, if the step had to run for it, the step's result.
    fn make_module_id(&self, step: &Step) -> Result<(String, Option<Entry>), Stop> {
        let id_file = step.value("--module_id_file_name").ok_or(Uncached::Steps)?;
        let files = [vec![id_file], self.outputs(step)].concat();
        let (key, mask) =
            (self.here(self.key(step).text(MAKES_MODULE_ID)), temporaries(step, Mask::default()));
        let cached =
            self.runner.cache.get_step(&key).map(|entry| entry.map(|bytes| mask.reveal(bytes)));
        let (mut entry, has_run) = match cached {
            Some(entry) => self.runner.restore(step, &entry, &files).map(|()| (entry, false))?,
            None => (self.run_step(step, &step.line, &files)?, true),
        };
        if has_run {
            let mut kept = entry.map(|bytes| mask.hide(bytes));
            // cicc's own outputs are kept with its group's.
            kept.files.truncate(if step.kind == Kind::FrontEnd { 1 } else { files.len() });
            self.runner.cache.put_step(&key, &kept);
        }
        let id = String::from_utf8(entry.files.remove(0)).ok().filter(|id| !id.trim().is_empty());
        Ok((id.ok_or(Uncached::Steps)?.trim().to_owned(), has_run.then_some(entry)))
    }

    /// Gives each step of a group its result. `made` is that of one which has run already.
    fn serve(
        &self,
        group: &Group<'_>,
        names: &Names<'_>,
        made: Option<&(&Step, Entry)>,
    ) -> Result<(), Stop> {
        let cache = self.runner.cache;
        let cached = || {
            let keys = group.key_without_fp8.iter().chain([&group.key]);
            let mut keys =
                keys.flat_map(|key| Reach::ALL.map(|reach| self.within(reach, key, names)));
            group.nameless.clone().or_else(|| keys.find_map(|key| cache.get_step(&key)))
        };
        let (source, hidden) = match made.is_none().then(cached).flatten() {
            Some(hidden) => (None, hidden),
            None => {
                let first = group.steps[0];
                let run = || {
                    let line = match names.module_id {
                        Some(_) => first.line.replace(MAKES_MODULE_ID, ""),
                        None => first.line.clone(),
                    };
                    self.run_step(first, &line, &self.outputs(first)).map(|entry| (first, entry))
                };
                let (step, entry) = made.cloned().map_or_else(run, Ok)?;
                if group.is_shared
                    && SIGNS_OF_DIFFERENCE.iter().any(|sign| holds(&entry.files[0], sign))
                {
                    return self.serve_apart(group, names, &(step, entry));
                }
                let mask = self.mask(step, names);
                let hidden = entry.map(|bytes| mask.hide(bytes));
                let key =
                    group.key_without_fp8.as_ref().filter(|_| fp8::was_unneeded(step, &entry));
                let reach = Reach::of(&entry, &hidden, names);
                cache.put_step(&self.within(reach, key.unwrap_or(&group.key), names), &hidden);
                (Some(step.index), hidden)
            }
        };
        for step in group.steps.iter().filter(|step| Some(step.index) != source) {
            let mask = self.mask(step, names);
            self.runner.restore(
                step,
                &hidden.map(|bytes| mask.reveal(bytes)),
                &self.outputs(step),
            )?;
        }
        Ok(())
    }

    /// For a group whose first result shows that each architecture needs its own.
    fn serve_apart(
        &self,
        group: &Group<'_>,
        names: &Names<'_>,
        made: &(&Step, Entry),
    ) -> Result<(), Stop> {
        self.runner.cache.put_step(&self.key(made.0).text(DIFFERS), &Entry::default());
        group.steps.iter().try_for_each(|step| {
            self.serve(
                &self.group_of(step, false),
                names,
                (step.index == made.0.index).then_some(made),
            )
        })
    }

    fn mask(&self, step: &Step, names: &Names<'_>) -> Mask {
        let target = step.value("-arch").unwrap_or_default().replace("compute", ".target sm");
        names.in_ptx(temporaries(step, self.roots.mask())).with("target", target)
    }
}
