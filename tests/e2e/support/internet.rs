//! A proxy on loopback that plays the vendors' hosts itself, under a private authority. It connects
//! to nothing but the tests' own servers.

use std::{
    collections::HashMap,
    process::Command,
    sync::{Arc, LazyLock, Mutex},
};

use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use hyper::{Request, Response, body::Bytes};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::rustls::pki_types::{PrivateKeyDer, pem::PemObject};

use super::{
    CommandExtras, Steward, Value, json,
    receiver::{self, handler, header, private_tls},
};

pub struct Internet {
    port: u16,
    authority: String,
    /// The head of each CONNECT request.
    pub tunnels: Arc<Mutex<Vec<String>>>,
}

impl Internet {
    pub fn start<F>(hosts: &[&str], handle: impl Fn(Request<Bytes>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<Response<Bytes>>> + Send + 'static,
    {
        let ((authority, tls), handle, tunnels) =
            (private_tls(hosts), handler(handle), Arc::<Mutex<Vec<_>>>::default());
        let seen = Arc::clone(&tunnels);
        let port = receiver::listen(move |mut stream| {
            let (tls, handle, seen) = (tls.clone(), handle.clone(), Arc::clone(&seen));
            async move {
                let mut head = String::new();
                while !head.ends_with("\r\n\r\n") {
                    let Ok(byte) = stream.read_u8().await else { return };
                    head.push(byte.into());
                }
                seen.lock().unwrap().push(head);
                let _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await;
                receiver::answer(stream, Some(tls), handle).await;
            }
        });
        Self { port, authority, tunnels }
    }

    /// The network settings that lead `steward` here.
    pub fn network(&self, steward: &Steward) -> String {
        steward.write("internet.pem", &self.authority);
        format!("[network]\nproxy = \"http://127.0.0.1:{}\"\nca_file = \"internet.pem\"\n", self.port)
    }
}

pub fn reply(status: u16, body: impl ToString) -> Response<Bytes> {
    Response::builder().status(status).body(body.to_string().into()).unwrap()
}

/// Hands a request on to a test server at `base`.
pub async fn forward(base: &str, request: Request<Bytes>) -> Option<Response<Bytes>> {
    static CLIENT: LazyLock<reqwest::Client> =
        LazyLock::new(|| reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build().unwrap());
    let (head, body) = request.into_parts();
    let answer = CLIENT
        .request(head.method, format!("{base}{}", head.uri))
        .headers(head.headers)
        .body(body)
        .send()
        .await
        .ok()?;
    let mut response = Response::builder().status(answer.status());
    *response.headers_mut()? = answer.headers().clone();
    response.body(answer.bytes().await.ok()?).ok()
}

pub static PRIVATE_KEY: LazyLock<String> =
    LazyLock::new(|| Command::new("openssl").args(["genpkey", "-algorithm", "RSA"]).finish().ok().stdout);

/// The claims of a token that `PRIVATE_KEY` signed and that has not expired.
pub fn verified_claims(token: &str) -> Option<Value> {
    let key =
        RsaKeyPair::from_pkcs8(PrivateKeyDer::from_pem_slice(PRIVATE_KEY.as_bytes()).unwrap().secret_der()).unwrap();
    let (signed, signature) = token.rsplit_once('.')?;
    let public = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public_key());
    public.verify(signed.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
    let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(signed.split_once('.')?.1).ok()?).ok()?;
    let (now, expiry) = (chrono::Utc::now().timestamp(), claims["exp"].as_i64()?);
    (claims["iat"].as_i64()? <= now && (now..=now + 3600).contains(&expiry)).then_some(claims)
}

pub fn service_account() -> String {
    json!({ "client_email": "steward@project.example", "private_key": *PRIVATE_KEY, "token_uri": "https://unused.test/" }).to_string()
}

pub fn form(request: &Request<Bytes>) -> HashMap<String, String> {
    url::form_urlencoded::parse(request.body()).into_owned().collect()
}

/// Whether this asks Google's sign-in for `scope`, as the service account.
pub fn is_google_sign_in(request: &Request<Bytes>, scope: &str) -> bool {
    let form = form(request);
    header(request, "host") == "oauth2.googleapis.com"
        && form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
        && verified_claims(&form["assertion"]).is_some_and(|claims| {
            claims["iss"] == "steward@project.example"
                && claims["aud"] == "https://oauth2.googleapis.com/token"
                && claims["scope"].as_str().unwrap().contains(scope)
        })
}
