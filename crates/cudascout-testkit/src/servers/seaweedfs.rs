//! SeaweedFS: an S3 server that checks signatures.

use std::fs;
use std::process::Command;

use super::{Process, Server, Variables, free_ports};
use crate::fixtures::SEAWEEDFS;
use crate::{Run, bare_command, scratch, write};

const BUCKET: &str = "cache";
const KEY: &str = "hush-key";
const SECRET: &str = "hush-secret";

pub struct SeaweedFs {
    process: Process,
    /// The port of the S3 API.
    pub port: u16,
    /// The port of SeaweedFS's own file API, which needs no login.
    filer_port: u16,
}

impl SeaweedFs {
    pub fn start() -> Self {
        let (folder, ports) = (scratch(), free_ports::<8>());
        let login =
            format!(r#""credentials": [{{"accessKey": "{KEY}", "secretKey": "{SECRET}"}}]"#);
        let identities = format!(
            r#"{{"identities": [{{"name": "me", {login}, "actions": ["Read", "Write", "List"]}}]}}"#
        );
        write(folder.path().join("logins.json"), identities);

        let mut weed = bare_command(SEAWEEDFS.prefix().join("bin/weed"));
        weed.args(["-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]);
        weed.args(["-master.telemetry=false", "-master.electionTimeout=1s"]);
        weed.args(["-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=0"]);
        weed.args(["-s3", "-s3.config=logins.json", "-s3.port.iceberg=0"]);
        weed.args(["-s3.localSocket=s3.socket", "-filer.localSocket=filer.socket"]);
        for (service, pair) in ["s3", "filer", "master", "volume"].iter().zip(ports.chunks(2)) {
            weed.args([
                format!("-{service}.port={}", pair[0]),
                format!("-{service}.port.grpc={}", pair[1]),
            ]);
        }
        let server = Self {
            process: Process::start(&mut weed, folder, ports[0]),
            port: ports[0],
            filer_port: ports[2],
        };
        // The upload creates the bucket, and succeeds once the server can store files.
        let store_file = || Run::of(server.curl("ready").args(["--upload-file", "logins.json"]));
        server.process.wait_until(|| store_file().status == Some(0));
        // The S3 gateway connects on its own, and may stall or refuse writes for another 20 seconds.
        server.process.wait_until(|| server.stores_through_s3());
        server
    }

    fn stores_through_s3(&self) -> bool {
        let mut curl = bare_command("curl");
        curl.args(["--silent", "--fail", "--aws-sigv4", "aws:amz:us-east-1:s3"]);
        curl.args(["--user", &format!("{KEY}:{SECRET}")]);
        curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--upload-file"]);
        curl.arg(self.process.path("logins.json"));
        curl.arg(format!("http://127.0.0.1:{}/{BUCKET}/ready", self.port));
        Run::of(&mut curl).status == Some(0)
    }

    /// Returns a curl command for a file in the bucket.
    fn curl(&self, path: &str) -> Command {
        let mut curl = bare_command("curl");
        curl.args(["--silent", "--fail"]).current_dir(self.process.path(""));
        curl.arg(format!("http://127.0.0.1:{}/buckets/{BUCKET}/{path}", self.filer_port));
        curl
    }
}

impl Server for SeaweedFs {
    fn variables(&self, name: &str) -> Variables {
        vec![
            ("CUDASCOUT_REMOTE", format!("s3://{BUCKET}/{name}")),
            ("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{}", self.port)),
            ("AWS_ACCESS_KEY_ID", KEY.to_owned()),
            ("AWS_SECRET_ACCESS_KEY", SECRET.to_owned()),
        ]
    }

    fn process(&self) -> &Process {
        &self.process
    }

    /// Changes only the archives of the cache called `first`.
    fn change_archives(&self, change: &dyn Fn(Vec<u8>) -> Option<Vec<u8>>) {
        const ARCHIVES: &str = "first/cudascout-v1/cas/";
        let listing = Run::ok(self.curl(ARCHIVES).args(["--header", "Accept: application/json"]));
        let file = self.process.path("archive");
        for rest in listing.split(ARCHIVES).skip(1) {
            let path = format!("{ARCHIVES}{}", &rest[..64]);
            Run::ok(self.curl(&path).arg("--output").arg(&file));
            match change(fs::read(&file).unwrap()) {
                Some(changed) => {
                    fs::write(&file, changed).unwrap();
                    Run::ok(self.curl(&path).arg("--upload-file").arg(&file));
                }
                None => _ = Run::ok(self.curl(&path).args(["--request", "DELETE"])),
            }
        }
    }
}
