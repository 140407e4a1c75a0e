//! HTTP servers on loopback: a general one, and a webhook receiver that verifies signatures.

use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use hmac::{Hmac, KeyInit, Mac};
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, body::Bytes, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, rustls};

use super::{LOOPBACK, Steward, drain, ids, runtime};

pub const SECRET: &str = "a-signing-secret-of-32-characters";

pub type Handler = Arc<dyn Fn(Request<Bytes>) -> BoxFuture<'static, Option<Response<Bytes>>> + Send + Sync>;

/// Returning `None` drops the connection without a reply.
pub fn handler<F>(handle: impl Fn(Request<Bytes>) -> F + Send + Sync + 'static) -> Handler
where
    F: Future<Output = Option<Response<Bytes>>> + Send + 'static,
{
    Arc::new(move |request| Box::pin(handle(request)))
}

/// Gives the port.
pub fn listen<F: Future<Output = ()> + Send + 'static>(accept: impl Fn(TcpStream) -> F + Send + 'static) -> u16 {
    let listener = runtime().block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let port = listener.local_addr().unwrap().port();
    runtime().spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            tokio::spawn(accept(stream));
        }
    });
    port
}

pub async fn answer(stream: TcpStream, tls: Option<TlsAcceptor>, handle: Handler) {
    let service = service_fn(move |request: Request<hyper::body::Incoming>| {
        let handle = handle.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect().await.map_err(|_| "cut")?.to_bytes();
            handle(Request::from_parts(head, body)).await.map(|reply| reply.map(Full::new)).ok_or("dropped")
        }
    });
    let _ = match tls {
        None => http1::Builder::new().serve_connection(TokioIo::new(stream), service).await,
        Some(tls) => match tls.accept(stream).await {
            Ok(stream) => http1::Builder::new().serve_connection(TokioIo::new(stream), service).await,
            Err(_) => Ok(()),
        },
    };
}

pub fn serve<F>(tls: Option<TlsAcceptor>, handle: impl Fn(Request<Bytes>) -> F + Send + Sync + 'static) -> u16
where
    F: Future<Output = Option<Response<Bytes>>> + Send + 'static,
{
    let handle = handler(handle);
    listen(move |stream| answer(stream, tls.clone(), handle.clone()))
}

/// A private authority's PEM, and a server certificate from it for those hosts alone.
pub fn private_tls(hosts: &[&str]) -> (String, TlsAcceptor) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(hosts.iter().map(|&host| host.into()).collect::<Vec<_>>())
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], key.serialize_der().try_into().unwrap())
        .unwrap();
    (authority.pem(), Arc::new(config).into())
}

pub enum Answer {
    Accept,
    /// A status, with headers and a body.
    Refuse(u16, &'static [(&'static str, &'static str)], String),
    /// Keeps the rows, then drops the connection.
    LoseReply,
    Hang,
}

impl Answer {
    pub async fn into_reply(self) -> Option<Response<Bytes>> {
        match self {
            Self::Accept => Some(Response::default()),
            Self::Refuse(status, headers, body) => {
                let reply =
                    headers.iter().fold(Response::builder(), |reply, (name, value)| reply.header(*name, *value));
                Some(reply.status(status).body(body.into()).unwrap())
            }
            Self::LoseReply => None,
            Self::Hang => std::future::pending().await,
        }
    }
}

pub fn unavailable() -> Answer {
    Answer::Refuse(503, &[("retry-after", "0")], String::new())
}

pub type Script = Box<dyn FnMut(&Request<Bytes>) -> Answer + Send>;

struct Record {
    script: Script,
    /// Without their bodies.
    requests: Vec<Request<()>>,
    ids: Vec<String>,
}

pub struct Receiver {
    pub port: u16,
    pub authority: String,
    record: Arc<Mutex<Record>>,
}

pub fn header<'a, B>(request: &'a Request<B>, name: &str) -> &'a str {
    request.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

pub fn is_signed(request: &Request<Bytes>) -> bool {
    let signature = [header(request, "x-studio-signature"), header(request, "x-own-signature")].concat();
    let Some((timestamp, digest)) = signature.strip_prefix("t=").and_then(|rest| rest.split_once(",v1=")) else {
        return false;
    };
    let mac = Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes()).unwrap();
    let is_fresh = (chrono::Utc::now().timestamp() - timestamp.parse::<i64>().unwrap()).abs() < 300;
    let mac = mac.chain_update(timestamp).chain_update(".").chain_update(request.body());
    is_fresh && timestamp == header(request, "x-studio-timestamp") && hex::encode(mac.finalize().into_bytes()) == digest
}

impl Receiver {
    /// Answers 403 to a wrong signature, and otherwise follows its script.
    pub fn start() -> Self {
        let (authority, tls) = private_tls(&["localhost"]);
        let record = Arc::new(Mutex::new(Record {
            script: Box::new(|_| Answer::Accept),
            requests: Vec::new(),
            ids: Vec::new(),
        }));
        let shared = Arc::clone(&record);
        let port = serve(Some(tls), move |request| {
            let answer = shared.lock().unwrap().take(request);
            answer.into_reply()
        });
        Self { port, authority, record }
    }

    pub fn script(&self, script: impl FnMut(&Request<Bytes>) -> Answer + Send + 'static) {
        self.record.lock().unwrap().script = Box::new(script);
    }

    /// Accepts so many requests, and gives `then` to the rest.
    pub fn after(&self, accepted: usize, then: fn() -> Answer) {
        let mut turns = 0..accepted;
        self.script(move |_| turns.next().map_or_else(then, |_| Answer::Accept));
    }

    pub fn ids(&self) -> Vec<String> {
        self.record.lock().unwrap().ids.clone()
    }

    pub fn requests(&self) -> Vec<Request<()>> {
        self.record.lock().unwrap().requests.clone()
    }

    pub fn url(&self) -> String {
        format!("https://localhost:{}/hook", self.port)
    }

    /// The network settings and a drain to this receiver, for a home made by `steward`.
    pub fn config(&self) -> String {
        let destination = format!(r#"{{ type = "webhook", url = "{}", signing_secret = "{SECRET}" }}"#, self.url());
        format!("{LOOPBACK}ca_file = \"ca.pem\"\n{}", drain(&destination))
    }

    pub fn steward(&self, store: &str) -> Steward {
        let steward = Steward::new();
        steward.write("ca.pem", &self.authority);
        steward.apply(&format!("{store}{}", self.config()), &[]).ok();
        steward
    }
}

impl Record {
    fn take(&mut self, request: Request<Bytes>) -> Answer {
        let answer = if is_signed(&request) {
            (self.script)(&request)
        } else {
            Answer::Refuse(403, &[], "bad signature".into())
        };
        if matches!(answer, Answer::Accept | Answer::LoseReply) && header(&request, "x-studio-probe").is_empty() {
            let lines: Vec<_> = str::from_utf8(request.body()).unwrap().lines().collect();
            assert_eq!(lines.len().to_string(), header(&request, "x-studio-row-count"));
            self.ids.extend(ids(&lines));
        }
        self.requests.push(request.map(drop));
        answer
    }
}
