//! The host compiler, through the cache.
//!
//! fatbinary writes the GPU code into a header, as lines of assembly, and the host code includes
//! that. So under nvcc the host code is compiled last, and again after any change to the GPU code.
//! Here it is compiled to assembly with a marker in place of those lines, which needs no GPU code.
//! The lines then replace the marker, and only the assembler is left to run.
//!
//! If anything is not as expected, nvcc's own line is run instead.

use std::fs;
use std::path::Path;

use cudascout_base::files;
use cudascout_store::Digest;

use super::runner::{Origin, Runner};
use super::script::{Kind, Step, TEMPORARY};
use crate::cache::{Entry, Mask, Printed, holds, program_stamp};
use crate::memory::Finished;
use crate::toolchain::is_gcc_itself;

const MARKER: &str = ".quad cudascout_gpu_code\n";
/// The stub's function that registers the kernels. It comes after all of the user's code.
const CALLBACK: &str = "__nv_cudaEntityRegisterCallback(";
/// Sections that describe the compile itself, and would tell of the marker or the changed flags.
const SELF_DESCRIBING: [&str; 4] =
    [".debug_info", ".gnu.lto_", ".gnu.offload_lto_", ".GCC.command.line"];

/// The steps that put the GPU code into an object.
pub struct Host<'a> {
    runner: &'a Runner<'a>,
    pack: &'a Step,
    pub compile: &'a Step,
    /// What cudafe++ left for the host compiler.
    source: &'a str,
    /// The name of the file beside it, which cicc wrote for it to launch kernels with.
    stub: &'a str,
    /// What fatbinary writes.
    header: &'a str,
}

/// The host code, with the marker.
pub struct Assembly {
    /// fatbinary's header, with the marker in place of the GPU code. The real one must differ in nothing else.
    frame: String,
    entry: Entry,
    origin: Origin,
}

impl<'a> Host<'a> {
    /// `None` unless the host compiler is gcc itself, which goes through assembly anyway. The object of
    /// clang might differ, and a wrapper may act on the flags that are changed here.
    pub fn of(runner: &'a Runner<'a>) -> Option<Self> {
        let only = |kind| {
            let mut steps = runner.script.of(kind);
            steps.next().filter(|_| steps.next().is_none())
        };
        let (front_end, pack) = (only(Kind::HostFrontEnd)?, only(Kind::Pack)?);
        Some(Self {
            runner,
            pack,
            compile: only(Kind::Host).filter(|step| is_gcc_itself(&step.program, runner.cache))?,
            source: front_end.value("--gen_c_file_name")?,
            stub: front_end.value("--stub_file_name")?,
            header: pack.joined_value("--embedded-fatbin=")?,
        })
    }

    /// Needs the front ends' results, and not those of ptxas. `tools` is the hash of the compilers.
    pub fn compile_ahead(&self, tools: Digest) -> Option<Assembly> {
        let frame = self.write_frame()?;
        let (cache, mask) = (self.runner.cache, self.mask()?);
        let text = self.run("cpp", &self.line("-E", &self.beside_source("ii")))?;
        let is_keyed = |word: &&String| {
            // The text shows all that these macros do.
            !word.starts_with("-D__CUDA_ARCH")
                && ![Some(self.source), self.compile.output()].contains(&Some(word))
        };
        let tools = tools.text(program_stamp(&self.compile.program).hex());
        let key = self.compile.words.iter().filter(is_keyed).fold(tools, Digest::text);
        let parameter = self.numbered_parameter()?;
        let source = fs::read(self.beside_source("ii")).ok()?;
        let (users, generated) =
            source.split_at(memchr::memmem::rfind(&source, CALLBACK.as_bytes())?);
        let key = key
            .bytes(&mask.hide(users))
            .bytes(&mask.clone().with("parameter", &parameter).hide(generated));
        // A warning quotes the source with its comments, which the key does not cover. So it is not reused.
        let is_silent = |entry: &Entry| entry.printed == Printed::default();
        if let Some(hidden) = cache.get_step(&key).filter(|_| is_silent(&text)) {
            let entry = hidden.map(|bytes| mask.reveal(bytes));
            return Some(Assembly { frame, entry, origin: Origin::Reused });
        }

        let file = self.beside_source("s");
        let mut entry = self.run(files::name_of(&self.compile.program), &self.line("-S", &file))?;
        let code = fs::read(file).ok()?;
        let is_plain = memchr::memmem::find_iter(&code, MARKER).count() == 1
            && !SELF_DESCRIBING.iter().any(|section| holds(&code, section))
            && !holds(&entry.printed.stderr, self.header);
        entry.files.push(code);
        let hidden = entry.map(|bytes| mask.hide(bytes));
        let is_nameless = ![TEMPORARY, &parameter].iter().any(|name| holds(&hidden.files[0], name));
        if is_plain && is_silent(&entry) && is_nameless {
            cache.put_step(&key, &hidden);
        }
        is_plain.then_some(Assembly { frame, entry, origin: Origin::Ran })
    }

    /// Makes the object, once fatbinary has run.
    pub fn finish(&self, Assembly { frame, entry, origin }: &Assembly) -> Option<()> {
        let (_, gpu_code) = self.read_header().filter(|(real, _)| real == frame)?;
        let code = &entry.files[0];
        let marker = memchr::memmem::find(code, MARKER.as_bytes())?;
        let file = self.beside_source("s");
        fs::write(
            &file,
            [&code[..marker], gpu_code.as_bytes(), &code[marker + MARKER.len()..]].concat(),
        )
        .ok()?;

        let as_assembly = |word: &'a String| match word == self.source {
            true => vec!["-x", "assembler", &file],
            false => vec![word.as_str()],
        };
        let words: Vec<_> = self.compile.words.iter().flat_map(as_assembly).collect();
        (self.run("as", &words)?.printed == Printed::default())
            .then(|| self.runner.record(self.compile, entry, *origin))
    }

    /// Has fatbinary write its header for no GPU code, and puts the marker in.
    fn write_frame(&self) -> Option<String> {
        let words = self.pack.words.iter().map(String::as_str);
        self.run("fatbinary", &Vec::from_iter(words.filter(|word| !word.starts_with("--image"))))?;
        let (frame, _) = self.read_header()?;
        fs::write(self.header, &frame).ok().map(|()| frame)
    }

    fn read_header(&self) -> Option<(String, String)> {
        take_gpu_code(&fs::read_to_string(self.header).ok()?)
    }

    /// nvcc's line, with another flag for `-c` and another output.
    fn line<'w>(&'w self, mode: &'w str, output: &'w str) -> Vec<&'w str> {
        let changed = |word: &'w String| match word.as_str() {
            "-c" => mode,
            word if Some(word) == self.compile.output() => output,
            word => word,
        };
        self.compile.words.iter().map(changed).collect()
    }

    /// `None` unless it succeeds.
    fn run(&self, program: &str, words: &[&str]) -> Option<Entry> {
        let line = shlex::try_join(words.iter().copied()).ok()?;
        let Finished { output, seconds } = self.runner.run_aside(program, &line).ok()?;
        let printed = Printed { stdout: output.stdout, stderr: output.stderr };
        output.status.success().then_some(Entry { seconds, printed, files: Vec::new() })
    }

    fn beside_source(&self, extension: &str) -> String {
        format!("{}.{extension}", self.source)
    }

    /// The stub has one parameter with a name such as `__T12`. cicc counts the GPU code's temporaries
    /// for it, so the number changes with an edit to a kernel, or with the newest architecture.
    fn numbered_parameter(&self) -> Option<String> {
        let stub = files::read_text(&Path::new(self.source).with_file_name(self.stub))?;
        let (_, rest) = stub.rsplit_once(CALLBACK)?;
        let (declaration, _) = rest.split_once(')')?;
        Some(declaration[declaration.find("__T")?..].to_owned())
    }

    /// Hides the temporary files' names, which change with the list of architectures.
    fn mask(&self) -> Option<Mask> {
        let name = |path| files::name_of(Path::new(path));
        let mask = Mask::default()
            .with("folder", Path::new(self.source).parent()?.to_str()?)
            .with("source", name(self.source))
            // gcc may name the function that runs a file's constructors after the file.
            .with("symbol", format!("_I_{}", name(self.source).replace('-', "_")))
            .with("stub", name(self.stub))
            .with("header", name(self.header));
        Some(mask)
    }
}

/// Splits fatbinary's header into its frame, which has the marker and no size, and its assembly.
fn take_gpu_code(header: &str) -> Option<(String, String)> {
    let (mut frame, mut code) = (String::new(), String::new());
    for line in header.lines() {
        let numbers = line.strip_prefix("\".quad ").and_then(|rest| rest.strip_suffix("\\n\""));
        if let Some(numbers) = numbers {
            if code.is_empty() {
                frame += &format!("{MARKER:?}\n");
            }
            code.extend([".quad ", numbers, "\n"]);
        } else if let Some((start, _size)) = line.split_once(" fatbinData[") {
            frame.extend([start, " fatbinData[];\n"]);
        } else {
            frame.extend([line, "\n"]);
        }
    }
    (!code.is_empty()).then_some((frame, code))
}
