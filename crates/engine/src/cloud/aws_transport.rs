//! Carries the SDK's requests over Steward's own HTTP client, so that the address guard, the extra
//! authority and the limits on replies hold for S3 too.

use std::{error::Error as StdError, fmt};

use aws_sdk_s3::error::SdkError;
use aws_smithy_runtime_api::client::{
    http::{HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn},
    orchestrator::{HttpRequest, HttpResponse},
    result::ConnectorError,
};
use aws_smithy_types::body::SdkBody;
use reqwest::header::RETRY_AFTER;

use crate::network::{Http, Reply};

pub fn through(http: Http) -> SharedHttpClient {
    let connector = SharedHttpConnector::new(Transport(http));
    http_client_fn(move |_, _| connector.clone())
}

struct Transport(Http);

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Transport")
    }
}

impl HttpConnector for Transport {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let http = self.0.clone();
        HttpConnectorFuture::new(async move {
            exchange(&http, request).await.map_err(|cause| ConnectorError::other(cause, None))
        })
    }
}

async fn exchange(http: &Http, request: HttpRequest) -> Result<HttpResponse, Box<dyn StdError + Send + Sync>> {
    let reply = http.send(request.try_into_http1x()?.map(reqwest::Body::wrap).try_into()?).await?;
    let mut response = http::Response::new(SdkBody::from(reply.body));
    *response.status_mut() = reply.status;
    *response.headers_mut() = reply.headers;
    Ok(response.try_into()?)
}

/// The server's reply, if the request got that far.
pub fn reply<E>(failure: &SdkError<E>) -> Option<Reply> {
    let response = failure.raw_response()?;
    let wait = response.headers().get("retry-after").and_then(|wait| Some((RETRY_AFTER, wait.parse().ok()?)));
    Some(Reply {
        status: response.status().as_u16().try_into().ok()?,
        headers: wait.into_iter().collect(),
        body: Vec::new(),
    })
}
