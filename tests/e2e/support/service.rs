//! `steward serve` on a free port, with its log in a file.

use std::{fs, path::PathBuf, process::Stdio};

use super::{Process, Steward, Value, eventually, runtime, unique};

pub struct Service {
    pub process: Process,
    pub url: String,
    log: PathBuf,
}

/// The Authorization header of a new token, which is named after its scopes.
pub fn bearer(steward: &Steward, scopes: &str) -> String {
    format!("Bearer {}", steward.call(&["token", "add", scopes, "--scope", scopes]).ok().stdout.trim())
}

impl Service {
    /// Does not wait, since another process may hold the scheduler lock.
    pub fn launch(steward: &Steward) -> Self {
        let log = steward.path(&unique("serve.log"));
        let mut command = steward.command(&["--json", "serve", "--listen", "127.0.0.1:0"]);
        let child = command.stdout(Stdio::null()).stderr(fs::File::create(&log).unwrap()).spawn().unwrap();
        Self { process: Process(child), url: String::new(), log }
    }

    pub fn start(steward: &Steward) -> Self {
        let mut service = Self::launch(steward);
        service.await_listening();
        service
    }

    pub fn await_listening(&mut self) {
        self.logs("Listening on ");
        let log = self.log();
        let address = log.split("Listening on ").nth(1).unwrap().split(".\"").next().unwrap();
        self.url = format!("http://{address}");
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub fn logs(&self, part: &str) {
        eventually(part, || self.log().contains(part) && self.log().ends_with('\n'));
    }

    /// The messages so far. Every line of the log is JSON.
    pub fn messages(&self) -> Vec<String> {
        let entry = |line: &str| serde_json::from_str::<Value>(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        self.log().lines().map(|line| entry(line)["message"].as_str().unwrap().into()).collect()
    }

    /// A POST, or without a body a GET.
    pub fn ask(&self, path: &str, headers: &[(&str, &str)], body: Option<Vec<u8>>) -> (u16, String) {
        let (client, url) = (reqwest::Client::builder().no_proxy().build().unwrap(), format!("{}{path}", self.url));
        let request = body.map_or_else(|| client.get(&url), |body| client.post(&url).body(body));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        runtime().block_on(async {
            let response = request.send().await.unwrap();
            (response.status().as_u16(), response.text().await.unwrap())
        })
    }

    pub fn post(&self, path: &str, body: Value) -> (u16, Value) {
        let (status, text) = self.ask(path, &[("content-type", "application/json")], Some(body.to_string().into()));
        (status, serde_json::from_str(&text).unwrap_or_else(|_| panic!("not JSON: {text}")))
    }
}
