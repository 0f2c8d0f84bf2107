//! nginx as a WebDAV HTTP cache, and as an authenticating TLS proxy for that cache and for a gRPC
//! server.

use std::process::Command;

use super::{Process, Server, Variables, change_archives_below, free_ports};
use crate::{Run, bare_command, scratch, write};

/// The password of the user `me`.
pub const PASSWORD: &str = "hush-password";
pub const TOKEN: &str = "hush-token";

/// A script that creates a certificate authority, and signs a server and a client certificate with
/// it.
const CERTIFICATES: &str = "
new() { name=$1; shift; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$name \
    -keyout $name.key -out $name.pem \"$@\"; }
new authority
for name in server client; do
    new $name -CA authority.pem -CAkey authority.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1
done";

pub struct Nginx {
    process: Process,
    /// The plain HTTP port. Some top-level paths misbehave on purpose; see `nginx.conf`.
    pub port: u16,
    /// The port for HTTPS and gRPC over TLS, which need the client certificate and [`TOKEN`].
    pub tls_port: u16,
}

impl Nginx {
    /// Starts nginx. Its TLS port forwards gRPC requests to `grpc_port`.
    pub fn start(grpc_port: Option<u16>) -> Self {
        let (folder, [port, tls_port, unused]) = (scratch(), free_ports());
        Run::ok(Command::new("sh").args(["-ec", CERTIFICATES]).current_dir(folder.path()));
        let configuration = include_str!("nginx.conf")
            .replace("PLAIN_PORT", &port.to_string())
            .replace("TLS_PORT", &tls_port.to_string())
            .replace("GRPC_PORT", &grpc_port.unwrap_or(unused).to_string())
            .replace("TOKEN", TOKEN);
        write(folder.path().join("nginx.conf"), configuration);
        write(folder.path().join("passwords"), format!("me:{{PLAIN}}{PASSWORD}"));
        write(folder.path().join("data/empty"), "");
        let mut nginx = bare_command("/usr/sbin/nginx");
        nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
        Self { process: Process::start(&mut nginx, folder, port), port, tls_port }
    }

    /// Returns the method and the path of each request so far.
    pub fn requests(&self) -> Vec<String> {
        let log = std::fs::read_to_string(self.process.path("requests")).unwrap();
        log.lines().map(str::to_owned).collect()
    }
}

impl Server for Nginx {
    fn variables(&self, name: &str) -> Variables {
        vec![("CUDASCOUT_REMOTE", format!("http://127.0.0.1:{}/{name}", self.port))]
    }

    fn process(&self) -> &Process {
        &self.process
    }

    fn change_archives(&self, change: &dyn Fn(Vec<u8>) -> Option<Vec<u8>>) {
        change_archives_below(&self.process.path("data"), change);
    }
}
