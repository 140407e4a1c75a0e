//! A request as plain values, which is cheap to send again.

use bytes::Bytes;
use reqwest::{
    Method, Request,
    header::{HeaderName, HeaderValue},
};
use url::Url;

use crate::{Error, Result};

#[derive(Clone)]
pub struct Call {
    pub method: Method,
    pub url: String,
    /// With names in lowercase.
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

impl Call {
    pub fn new(method: Method, url: impl Into<String>) -> Self {
        Self { method, url: url.into(), headers: Vec::new(), body: Bytes::new() }
    }

    pub fn post(url: &str, content_type: &str, body: impl Into<Bytes>) -> Self {
        Self::new(Method::POST, url).body(content_type, body)
    }

    #[must_use]
    pub fn body(self, content_type: &str, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self.header("content-type", content_type) }
    }

    #[must_use]
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.to_ascii_lowercase(), value.to_string()));
        self
    }

    #[must_use]
    pub fn bearer(self, token: &str) -> Self {
        self.header("authorization", format!("Bearer {}", token.trim()))
    }

    pub(super) fn into_request(self) -> Result<Request> {
        let url =
            Url::parse(&self.url).map_err(|cause| Error::invalid(format!("The address is not valid: {cause}.")))?;
        let has_body = matches!(self.method, Method::POST | Method::PUT);
        let mut request = Request::new(self.method, url);
        for (name, value) in &self.headers {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, value) = header.ok_or_else(|| Error::invalid(format!("The header {name} is not valid.")))?;
            request.headers_mut().insert(name, value);
        }
        if has_body {
            // Without it, an empty body would be sent with no length at all.
            request.headers_mut().insert("content-length", self.body.len().into());
            *request.body_mut() = Some(self.body.into());
        }
        Ok(request)
    }
}
