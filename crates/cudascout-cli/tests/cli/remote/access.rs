//! Tests of TLS, logins, and `doctor`'s check of a remote. No credential may be printed or stored.

use cudascout_testkit::servers::{Buildbox, Nginx, PASSWORD, Server, TOKEN};
use cudascout_testkit::{Machine, Run, assert_says, files_below};

use super::{Account, warnings};
use crate::json;

/// Every password and token in these tests contains this string.
const SECRET: &str = "hush";

fn assert_no_file_has_a_secret(account: &Account) {
    for path in files_below(&account.bench.path(""))
        .iter()
        .filter(|path| path.is_file() && !path.is_symlink())
    {
        let text = String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned();
        assert!(!text.contains(SECRET), "{}", path.display());
    }
}

/// Runs `doctor`, and returns the lines of its report that mention the remote.
fn checkup(account: &Account) -> String {
    let run = Run::of(&mut account.cudascout("doctor --quick"));
    assert!(!run.stdout.contains(SECRET), "{}", run.stdout);
    run.stdout.lines().filter(|line| line.contains("remote")).collect()
}

#[test]
fn doctor_names_a_mistake_in_the_variables_and_does_not_quote_the_password() {
    let machine = Machine::linux().toolkit("/usr/local/cuda", "12.8");
    let mut doctor = machine.command(crate::CUDASCOUT);
    doctor.args(["doctor", "--quick", "--json"]).env("CUDASCOUT_REMOTE", "ftp://me:hush@host");
    let findings = json(&Run::of(&mut doctor))["findings"].to_string();
    assert!(
        findings.contains("it must start with file://") && !findings.contains(SECRET),
        "{findings}"
    );
    assert!(!json(&Run::of(doctor.arg("--offline")))["findings"].to_string().contains("REMOTE"));
}

mod full {
    use super::*;

    #[test]
    #[ignore = "needs nginx, and fetches buildbox"]
    fn tls_needs_a_trusted_server_and_takes_a_certificate_and_a_token() {
        let grpc = Buildbox::start(0);
        let server = Nginx::start(Some(grpc.port));
        let file = |name| server.process().path(name).display().to_string();
        for scheme in ["https", "grpcs"] {
            let url = format!("{scheme}://127.0.0.1:{}/first", server.tls_port);
            let account = || {
                Account::new(vec![
                    ("CUDASCOUT_REMOTE", url.clone()),
                    ("CUDASCOUT_REMOTE_CA", file("authority.pem")),
                    ("CUDASCOUT_REMOTE_CERTIFICATE", file("client.pem")),
                    ("CUDASCOUT_REMOTE_KEY", file("client.key")),
                ])
            };
            let writer = account().with("CUDASCOUT_REMOTE_TOKEN", TOKEN).writing();
            assert_eq!(warnings(&writer.run("", "compile 0")), [""; 0]);
            assert_says(checkup(&writer), " ms, accepts uploads");

            let reader =
                account().with("CUDASCOUT_REMOTE_HEADERS", format!("Authorization=Bearer {TOKEN}"));
            let reader = reader.with("CUDASCOUT_LOG_FILE", "log");
            reader.run("-vv --timings page.html", "compile 0");
            assert_eq!(reader.take_counts(["remote_hits"]), [1]);
            assert_no_file_has_a_secret(&reader);

            // nginx rejects the request with a plain HTTP 401, which is not a valid gRPC response.
            let refusal = if scheme == "https" { "denied access" } else { "401 Unauthorized" };
            assert_says(checkup(&account()), refusal);
            assert_says(checkup(&writer.with("CUDASCOUT_REMOTE_CA", "")), "UnknownIssuer");
        }
    }

    #[test]
    #[ignore = "needs nginx"]
    fn a_password_in_the_url_logs_in_and_is_never_shown() {
        let server = Nginx::start(None);
        let account = |name: &str| {
            let url = format!("http://me:{PASSWORD}@127.0.0.1:{}/{name}", server.port);
            Account::new(vec![("CUDASCOUT_REMOTE", url)])
        };
        account("private").writing().run("", "compile 0");
        for (name, hits) in [("private", 1), ("echo", 0)] {
            let reader = account(name);
            let said = reader.run("-vv --timings page.html", "compile 0");
            // `bWU6` is `me:` in base64, the start of the `Authorization` header's value.
            assert!(!said.contains(SECRET) && !said.contains("bWU6"), "{said}");
            assert_eq!(reader.take_counts(["remote_hits"]), [hits]);
            assert!(
                !Run::of(&mut reader.cudascout("doctor --quick --report")).stdout.contains(SECRET)
            );
            assert!(!Run::ok(&mut reader.cudascout("env")).contains(SECRET));
            assert_no_file_has_a_secret(&reader);
        }
    }
}
