//! Studio's file storage, on disk and on the test servers. It is filled with curl, not with Steward's code.

use std::process::Command;

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};

use super::{
    CommandExtras, Steward, Value,
    internet::{self, Internet},
    json, minio,
    receiver::header,
    setting, unique,
};

pub enum Storage {
    Local,
    S3(minio::Bucket),
    Azure(String),
    Gcs(String, Internet),
}

#[track_caller]
pub fn curl(url: &str, options: &[&str]) -> String {
    Command::new("curl").args(["-sS", "--fail-with-body", "--noproxy", "*"]).args(options).arg(url).finish().ok().stdout
}

#[track_caller]
pub fn azurite(method: &str, path: &str, options: &[&str]) -> String {
    let date = chrono::Utc::now().format("%a, %d %b %Y %T GMT");
    let own = ["x-ms-blob-type:BlockBlob".into(), format!("x-ms-date:{date}"), "x-ms-version:2021-12-02".into()];
    let (resource, query) = path.split_once('?').unwrap_or((path, ""));
    let query: String = query.split_terminator('&').map(|pair| format!("\n{}", pair.replace('=', ":"))).collect();
    let length = options.last().and_then(|body| std::fs::metadata(body.strip_prefix('@')?).ok());
    let length = length.map_or(String::new(), |file| file.len().to_string());
    let signed =
        format!("{method}\n\n\n{length}\n\n\n\n\n\n\n\n\n{}\n/account/account/{resource}{query}", own.join("\n"));
    let mac =
        Hmac::<sha2::Sha256>::new_from_slice(&BASE64_STANDARD.decode(setting("TEST_AZURE_KEY")).unwrap()).unwrap();
    let authorization = format!(
        "Authorization: SharedKey account:{}",
        BASE64_STANDARD.encode(mac.chain_update(signed).finalize().into_bytes())
    );
    let headers = own.iter().chain([&authorization]).flat_map(|header| ["-H", header]);
    let options: Vec<_> =
        ["-X", method, "-H", "Content-Type:"].into_iter().chain(headers).chain(options.iter().copied()).collect();
    curl(&format!("{}/{path}", setting("TEST_AZURE")), &options)
}

pub fn azure_container() -> String {
    let name = unique("container");
    azurite("PUT", &format!("{name}?restype=container"), &[]);
    name
}

pub fn gcs_bucket() -> String {
    let name = unique("bucket");
    curl(&format!("{}/storage/v1/b", setting("TEST_GCS")), &["--json", &json!({ "name": name }).to_string()]);
    name
}

impl Storage {
    pub fn all() -> [Self; 4] {
        // The emulator has no sign-in, so a fake one stands in front of it.
        let google = Internet::start(&["*.googleapis.com"], |request| async move {
            match header(&request, "authorization") {
                "Bearer the-token" => internet::forward(&setting("TEST_GCS"), request).await,
                "" if internet::is_google_sign_in(&request, "devstorage.read_write") => {
                    Some(internet::reply(200, json!({ "access_token": "the-token", "expires_in": 3600 })))
                }
                _ => Some(internet::reply(401, "")),
            }
        });
        [Self::Local, Self::S3(minio::Bucket::new()), Self::Azure(azure_container()), Self::Gcs(gcs_bucket(), google)]
    }

    /// The end of the store's settings. Only the execution bucket exists.
    pub fn settings(&self, steward: &Steward) -> String {
        let buckets = |name| format!(r#"bucket = "absent", execution_bucket = "{name}""#);
        match self {
            Self::Local => {
                std::fs::create_dir_all(steward.path("uploads")).unwrap();
                "files = { type = \"local\", path = \"uploads\" }\n".into()
            }
            Self::S3(bucket) => {
                format!(
                    "files = {}\n",
                    bucket.settings("").replace(&format!("bucket = \"{}\"", bucket.name), &buckets(&bucket.name))
                )
            }
            Self::Azure(name) => format!(
                "files = {{ type = \"azure\", {}, account_name = \"account\", account_key = \"{}\", endpoint = \"{}\" }}\n",
                buckets(name),
                setting("TEST_AZURE_KEY"),
                setting("TEST_AZURE")
            ),
            Self::Gcs(name, google) => {
                steward.write("account.json", internet::service_account());
                let key = r#"service_account_json = { file = "account.json" }"#;
                format!("files = {{ type = \"gcs\", {}, {key} }}\n{}", buckets(name), google.network(steward))
            }
        }
    }

    pub fn put(&self, steward: &Steward, key: &str, content: impl AsRef<[u8]>) {
        steward.write(
            if matches!(self, Self::Local) { format!("uploads/{key}") } else { "upload".into() }.as_str(),
            content,
        );
        let upload = ["--data-binary", &format!("@{}", steward.path("upload").display())];
        match self {
            Self::Local => {}
            Self::S3(bucket) => drop(bucket.curl(&format!("/{key}"), &[&["-X", "PUT"], &upload[..]].concat())),
            Self::Azure(name) => drop(azurite("PUT", &format!("{name}/{key}"), &upload)),
            Self::Gcs(name, _) => {
                let url = format!("{}/upload/storage/v1/b/{name}/o?uploadType=media&name={key}", setting("TEST_GCS"));
                curl(&url, &[&["-H", "Content-Type: application/octet-stream"], &upload[..]].concat());
            }
        }
    }
}

/// The key of a stored value of the log `log` in `ws_1`.
pub fn value_key(log: &str, name: &str) -> String {
    format!("execution/ws_1/wf_ws_1/ex_{log}/large-value-lv_{name:_<12}.json")
}

pub fn pointer(key: &str, size: usize) -> Value {
    json!({ "__simLargeValueRef": true, "version": 1, "id": "lv_000000000000", "kind": "object", "size": size, "key": key })
}
