//! Measures what a remote cache on a real S3 server saves, compared with sccache, and what it
//! costs.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use cudascout_testkit::fixtures::WHEELS_13;
use cudascout_testkit::servers::{SeaweedFs, Server, Variables, free_ports};
use cudascout_testkit::{Run, bare_command, write};

use super::cache::{Bench, FOUR, ONE, Tool, cpu, wall};
use super::measure::{Cost, Spread, once, side_by_side};
use crate::Result;

const ROUND_TRIP: Duration = Duration::from_millis(30);
const ROUNDS: usize = 5;
/// The environment variable that names an earlier cudascout binary, to compare local hits and
/// lookups with.
const EARLIER: &str = "EARLIER_CUDASCOUT";

pub fn run() -> Result {
    let (server, bench) = (&SeaweedFs::start(), &mut Bench::new()?);
    downloads(server, bench)?;
    uploads(server, bench)?;
    dead_remotes(server, bench)?;
    local_work(server, bench)
}

/// Returns the variables that point both cudascout and sccache at the server on `port`.
fn variables(server: &SeaweedFs, port: u16, prefix: &str) -> Variables {
    let endpoint = format!("http://127.0.0.1:{port}");
    let more = [
        ("AWS_ENDPOINT_URL", &*endpoint),
        ("CUDASCOUT_REMOTE_WRITE", "1"),
        ("SCCACHE_ENDPOINT", &endpoint),
        ("SCCACHE_BUCKET", "cache"),
        ("SCCACHE_REGION", "us-east-1"),
        ("SCCACHE_S3_KEY_PREFIX", "sccache"),
    ];
    [server.variables(prefix), more.map(|(name, value)| (name, value.to_owned())).into()].concat()
}

/// Measures builds that hit only in the remote cache. All use the first build's folder, which suits
/// sccache best.
fn downloads(server: &SeaweedFs, bench: &mut Bench) -> Result {
    let build = |bench: &Bench, tool| {
        bench.with_empty_caches(|| Ok(wall(&bench.build(tool, "first", FOUR)?)))
    };
    let plain = build(bench, Tool::Nvcc(1))?;
    bench.variables = variables(server, server.port, "downloads");
    build(bench, Tool::Cudascout)?;
    build(bench, Tool::Sccache)?;

    println!("| Round trip | Plain nvcc | sccache | cudascout | Times nvcc | Times sccache |");
    println!("|---|--:|--:|--:|--:|--:|");
    for (title, port) in [("None", server.port), ("30 ms", delayed(server.port)?)] {
        bench.variables = variables(server, port, "downloads");
        let median = |tool, rounds| -> Result<f64> {
            Ok((0..rounds).map(|_| build(bench, tool)).collect::<Result<Spread>>()?.median)
        };
        let (theirs, ours) = (median(Tool::Sccache, 3)?, median(Tool::Cudascout, ROUNDS)?);
        let (of_nvcc, of_sccache) = (plain / ours, theirs / ours);
        println!(
            "| {title} | {plain:.1} s | {theirs:.1} s | {ours:.2} s | {of_nvcc:.0} | {of_sccache:.0} |"
        );
    }
    Ok(())
}

/// Measures what uploads add to a cold build for one architecture, where their share is largest.
/// The server shares the machine's cores.
fn uploads(server: &SeaweedFs, bench: &mut Bench) -> Result {
    let mut rounds = Vec::new();
    for round in 0..ROUNDS {
        let mut build = |variables| {
            bench.variables = variables;
            bench.with_empty_caches(|| bench.build(Tool::Cudascout, "first", ONE))
        };
        rounds.push([
            build(Vec::new())?,
            build(variables(server, server.port, &format!("uploads-{round}")))?,
        ]);
    }
    println!("\n| A cold build that uploads | Ratio | Range |\n|---|--:|--:|");
    for (title, seconds) in [("Clock", wall as fn(&Cost) -> f64), ("CPU", cpu)] {
        let Spread { least, median, most } =
            rounds.iter().map(|[without, with]| seconds(with) / seconds(without)).collect();
        println!("| {title} | {median:.2} | {least:.2} to {most:.2} |");
    }
    Ok(())
}

/// Measures what an unreachable remote adds. The build has small C files, so that the delay is not
/// lost in the noise of long compiles.
fn dead_remotes(server: &SeaweedFs, bench: &mut Bench) -> Result {
    let folder = bench.work.path().join("small");
    (0..20)
        .for_each(|number| write(folder.join(format!("{number}.c")), format!("int n = {number};")));
    let mut seconds = |variables| -> Result<f64> {
        bench.variables = variables;
        let build = |_| {
            _ = std::fs::remove_dir_all(bench.work.path().join("data/kernels-v3"));
            let mut command = bench.under_run(Tool::Cudascout);
            Ok(wall(&once(
                command.args(["sh", "-ec", "for c in *.c; do cc -c $c; done"]).current_dir(&folder),
                0,
            )?))
        };
        Ok((0..ROUNDS).map(build).collect::<Result<Spread>>()?.median)
    };
    let (without, [closed]) = (seconds(Vec::new())?, free_ports());
    println!("\n| A dead remote | Adds to a build of twenty files |\n|---|--:|");
    println!(
        "| Refuses connections | {:.2} s |",
        seconds(variables(server, closed, "dead"))? - without
    );
    server.process().signal(libc::SIGSTOP);
    let stalled = seconds(variables(server, server.port, "dead"));
    server.process().signal(libc::SIGCONT);
    println!("| Never answers | {:.2} s |", stalled? - without);
    Ok(())
}

#[expect(
    clippy::disallowed_methods,
    reason = "it is an input of the benchmark, and not of the product"
)]
fn local_work(server: &SeaweedFs, bench: &Bench) -> Result {
    let earlier = std::env::var_os(EARLIER).map(PathBuf::from);
    let nvcc = WHEELS_13.site_packages().join("nvidia/cu13/bin/nvcc").display().to_string();
    let hit = ["wrap", &nvcc, "-c", "affine.cu", "-arch=sm_80", "-std=c++17"];
    println!("\n| Local | Earlier | Now | Now, as a remote's writer |\n|---|--:|--:|--:|");
    for (title, arguments) in
        [("A hit", &hit[..]), ("`find lib cudart`", &["find", "lib", "cudart"])]
    {
        let command = |program: &PathBuf, data: &str, variables: Variables| {
            let mut command: Command = bare_command(program);
            command.args(arguments).current_dir(bench.work.path().join("first")).envs(variables);
            command
                .env("CUDASCOUT_DIR", bench.work.path().join(data))
                .env("VIRTUAL_ENV", WHEELS_13.prefix());
            Run::ok(&mut command);
            command
        };
        let [before, now, with_remote] = side_by_side(
            40,
            [
                (
                    &mut command(
                        earlier.as_ref().unwrap_or(&bench.cudascout),
                        "earlier",
                        Vec::new(),
                    ),
                    0,
                ),
                (&mut command(&bench.cudascout, "now", Vec::new()), 0),
                (&mut command(&bench.cudascout, "now", variables(server, server.port, "local")), 0),
            ],
        )?
        .map(|cost| format!("{:.1} ms", cost.millis()));
        let before = if earlier.is_some() { before } else { format!("set {EARLIER}") };
        println!("| {title} | {before} | {now} | {with_remote} |");
    }
    Ok(())
}

/// Starts a proxy for `port` that adds [`ROUND_TRIP`] to each response and each new connection.
/// Returns the proxy's port.
fn delayed(port: u16) -> io::Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let own_port = listener.local_addr()?.port();
    let serve = move |client: TcpStream| {
        thread::sleep(ROUND_TRIP);
        let server = TcpStream::connect(("127.0.0.1", port))?;
        forward_with_delay(client.try_clone()?, server.try_clone()?)?;
        forward_with_delay(server, client)
    };
    thread::spawn(move || {
        listener.incoming().flatten().for_each(|client| _ = thread::spawn(move || serve(client)))
    });
    Ok(own_port)
}

/// Forwards data, delaying each chunk by half a round trip without holding up the chunks behind it.
fn forward_with_delay(mut from: TcpStream, mut to: TcpStream) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (sender, pieces) = mpsc::channel();
    thread::spawn(move || {
        let mut piece = [0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut piece) {
            _ = sender.send((Instant::now() + ROUND_TRIP / 2, piece[..length].to_vec()));
        }
    });
    thread::spawn(move || {
        for (due, piece) in pieces {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            _ = to.write_all(&piece);
        }
        _ = to.shutdown(Shutdown::Write);
    });
    Ok(())
}
