//! Tests that a failing remote cache never breaks a build: whatever happens to the server, every
//! object file is correct.

use cudascout_testkit::assert_says;
use cudascout_testkit::servers::{Buildbox, Nginx, SeaweedFs, Server};

use super::{Account, warnings};

/// Builds while `server` serves damaged data, loses files, stalls and dies. The server is dead
/// afterwards.
fn builds_survive_each_fault_of(server: &dyn Server) {
    let reader = || Account::new(server.variables("first"));
    let fill = || {
        let said = reader().writing().run("", "compile 0 1 2 3 4 5");
        assert!(!said.contains("uploaded"), "{said}");
    };
    // Runs a build that may warn at most once. Returns its standard error, and the number of remote
    // hits.
    let build = |account: Account, script: &str| {
        let said = account.run("", script);
        let [hits, errors] = account.take_counts(["remote_hits", "remote_errors"]);
        assert!(
            warnings(&said).len() <= 1 && (errors > 0) != said.is_empty(),
            "{errors} errors\n{said}"
        );
        (said, hits)
    };
    fill();
    assert_eq!(build(reader(), "compile 0 1 2"), (String::new(), 3));
    assert_eq!(build(Account::new(server.variables("second")), "compile 0"), (String::new(), 0));

    server.change_archives(&|mut bytes| {
        *bytes.last_mut().unwrap() ^= 1;
        Some(bytes)
    });
    let (said, hits) = build(reader(), "compile 0 1 2 3 4 5");
    assert!(hits == 0 && said.contains("sent damaged data"), "{said}");

    // An evicted archive is an ordinary miss, and causes no warning.
    server.change_archives(&|_| None);
    assert_eq!(build(reader(), "compile 0 1"), (String::new(), 0));
    fill();

    let midway = |signal: &str| {
        format!("compile 0; kill -{signal} -- -{}; compile 1 2 3", server.process().group())
    };
    let (said, hits) = build(reader().with("CUDASCOUT_REMOTE_TIMEOUT", 5), &midway("STOP"));
    assert!(hits == 1 && said.contains("did not answer in time"), "{said}");
    server.process().signal(libc::SIGCONT);

    let (said, hits) = build(reader(), &midway("KILL"));
    assert!(hits == 1 && said.contains("cannot be reached"), "{said}");
    let said = reader().writing().run("", "compile 0 1");
    assert_eq!(warnings(&said)[1..], ["2 results were not uploaded to the remote cache"], "{said}");
}

mod full {
    use super::*;

    #[test]
    #[ignore = "needs nginx"]
    fn builds_survive_each_fault_of_an_http_server() {
        builds_survive_each_fault_of(&Nginx::start(None));
    }

    #[test]
    #[ignore = "fetches SeaweedFS"]
    fn builds_survive_each_fault_of_an_s3_server() {
        let server = SeaweedFs::start();
        for (name, value, expected) in [
            ("AWS_SECRET_ACCESS_KEY", "hush-wrong", "s3://cache/first denied access"),
            ("CUDASCOUT_REMOTE", "s3://other", "NoSuchBucket"),
        ] {
            let said =
                Account::new(server.variables("first")).with(name, value).run("-vv", "compile 0");
            assert!(said.contains(expected) && !said.contains("hush"), "{said}");
        }
        builds_survive_each_fault_of(&server);
    }

    #[test]
    #[ignore = "fetches buildbox"]
    fn builds_survive_each_fault_of_a_grpc_server() {
        builds_survive_each_fault_of(&Buildbox::start(0));
    }

    #[test]
    #[ignore = "needs nginx"]
    fn a_server_that_refuses_is_named_once_and_then_left_alone() {
        let server = Nginx::start(None);
        for (name, problem, most_requests) in [
            ("private", "denied access; compiling locally", 4),
            ("rubbish", "sent damaged data; compiling locally", 13),
            ("moved", "answered with an error (307 Temporary Redirect); compiling locally", 4),
            ("full", "is full, or the result is too large for it; results are not uploaded", 12),
            ("read-only", "denied access; results are not uploaded", 12),
        ] {
            let before = server.requests().len();
            let said =
                Account::new(server.variables(name)).writing().run("", "compile 0 1 2 3 4 5");
            let [first, second] = warnings(&said)[..] else { panic!("{said}") };
            assert_says(first, &format!("/{name} {problem}"));
            assert_says(second, "results were not uploaded to the remote cache");
            // A healthy server would get 25 requests: one probe, and two reads and two writes for
            // each of the six files.
            let requests = &server.requests()[before..];
            assert!(requests.len() <= most_requests, "{requests:?}");
            assert!(requests.iter().all(|request| request.contains(name)), "{requests:?}");
        }
    }

    #[test]
    #[ignore = "needs nginx"]
    fn a_server_need_not_state_the_length_of_a_file() {
        let server = Nginx::start(None);
        Account::new(server.variables("chunked")).writing().run("", "compile 0");
        let reader = Account::new(server.variables("chunked"));
        assert_eq!(
            (reader.run("", "compile 0"), reader.take_counts(["remote_hits"])),
            (String::new(), [1])
        );
    }

    #[test]
    #[ignore = "needs nginx"]
    fn a_remote_that_comes_back_is_used_again() {
        let server = Nginx::start(None);
        Account::new(server.variables("first")).writing().run("", "compile 0 1");
        let account = Account::new(server.variables("first")).with("CUDASCOUT_REMOTE_TIMEOUT", 2);
        server.process().signal(libc::SIGSTOP);
        let script = format!(
            "compile 0; kill -CONT {}; for try in $(seq 1200); do grep -q 'is back' log && break; sleep 0.1; done; compile 1",
            server.process().group()
        );
        let account = account.with("CUDASCOUT_LOG_FILE", "log");
        assert_eq!(warnings(&account.run("", &script)).len(), 1);
        assert_eq!(account.take_counts(["misses", "remote_hits"]), [1, 1]);
    }
}
