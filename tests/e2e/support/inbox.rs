//! Where alerts arrive: a Slack-shaped webhook with a monitor beside it, and a real mail server.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    sync::{Arc, Mutex},
};

use hyper::Response;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::{Process, Steward, Value, receiver};

pub const HOOK_PATH: &str = "/services/the-secret-part";

#[derive(Default)]
pub struct Seen {
    pub is_down: bool,
    pub refused: usize,
    pub pulses: usize,
    pub texts: Vec<String>,
}

pub struct Inbox {
    port: u16,
    seen: Arc<Mutex<Seen>>,
}

impl Inbox {
    pub fn start() -> Self {
        let seen = Arc::new(Mutex::new(Seen::default()));
        let shared = Arc::clone(&seen);
        let port = receiver::serve(None, move |request| {
            let (mut seen, mut reply) = (shared.lock().unwrap(), Response::default());
            match (request.method().as_str(), request.uri().path()) {
                ("GET", "/pulse") => seen.pulses += 1,
                ("POST", HOOK_PATH) if !seen.is_down => {
                    let body: Value = serde_json::from_slice(request.body()).unwrap();
                    seen.texts.push(body["text"].as_str().unwrap().into());
                }
                (_, path) => {
                    seen.refused += 1;
                    reply = Response::builder().status(500).body(format!("no {path}").into()).unwrap();
                }
            }
            std::future::ready(Some(reply))
        });
        Self { port, seen }
    }

    pub fn config(&self) -> String {
        format!("[alerts]\nwebhook_url = \"http://127.0.0.1:{}{HOOK_PATH}\"\n", self.port)
    }

    /// A line to follow [`Self::config`].
    pub fn heartbeat(&self) -> String {
        format!("heartbeat_url = \"http://127.0.0.1:{}/pulse\"\n", self.port)
    }

    pub fn seen(&self) -> std::sync::MutexGuard<'_, Seen> {
        self.seen.lock().unwrap()
    }

    /// Checks that the messages since the last call, without their subjects, have lines that start like these.
    #[track_caller]
    pub fn expect(&self, starts: &[&str]) {
        let texts = std::mem::take(&mut self.seen().texts);
        let lines: Vec<_> = texts.iter().flat_map(|text| text.lines().skip(1)).collect();
        let matches =
            lines.len() == starts.len() && lines.iter().zip(starts).all(|(line, start)| line.starts_with(start));
        assert!(matches, "expected {starts:#?}, got {lines:#?}");
    }
}

/// aiosmtpd, with a certificate for localhost from the authority in `ca.pem`.
pub struct MailServer<'a> {
    steward: &'a Steward,
    pub port: u16,
    _process: Process,
}

impl<'a> MailServer<'a> {
    pub fn start(steward: &'a Steward, security: &str) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "mail authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let own = CertificateParams::new(["localhost".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
        steward.write("ca.pem", authority.pem());
        steward.write("mail.pem", own.pem() + &key.serialize_pem());
        steward.write("mail.ndjson", "");

        let mut command = Command::new("/usr/bin/python3");
        command.args(["-c", include_str!("smtp.py"), security]).current_dir(steward.path(""));
        let mut process = Process(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        let mut port = String::new();
        BufReader::new(process.0.stdout.take().unwrap()).read_line(&mut port).unwrap();
        Self { steward, port: port.trim().parse().expect("python3-aiosmtpd is installed"), _process: process }
    }

    /// Lines for `[alerts]`.
    pub fn settings(&self) -> String {
        format!(
            "email_to = [\"ops@corp.test\", \"Audit <audit@corp.test>\"]\nemail_from = \"steward@corp.test\"\n\
             smtp_host = \"localhost\"\nsmtp_port = {}\n",
            self.port
        )
    }

    pub fn messages(&self) -> Vec<Value> {
        let all = std::fs::read_to_string(self.steward.path("mail.ndjson")).unwrap();
        all.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
