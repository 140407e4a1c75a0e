//! The one cache of access tokens.

use std::time::{Duration, Instant};

use reqwest::StatusCode;
use tokio::sync::Mutex;

use crate::{
    Error, Result,
    error::Phase,
    network::{Call, Http, Reply},
};

const RENEW_BEFORE_EXPIRY: Duration = Duration::from_secs(60);

/// By a sign in Microsoft's or Google's refusal.
const REMEDIES: [(&str, &str); 7] = [
    ("AADSTS7000215:", "Check the client secret: it is the secret's value, not its ID."),
    ("AADSTS7000222:", "The client secret has expired; make a new one."),
    ("AADSTS700016:", "Check the client ID, and that the application is in this tenant."),
    ("AADSTS90002:", "Check the tenant ID."),
    ("Invalid JWT Signature", "The key has been deleted or disabled; make a new one."),
    ("account not found", "The service account no longer exists; use the key of another."),
    ("reasonable timeframe", "Correct this machine's clock."),
];

type Form = Box<dyn Fn() -> Result<Vec<(&'static str, String)>> + Send + Sync>;

pub struct SignedIn {
    pub http: Http,
    token_url: String,
    form: Form,
    /// With the time at which to renew it.
    token: Mutex<Option<(String, Instant)>>,
}

impl SignedIn {
    /// `form` makes the request for a token. Nothing is contacted yet.
    pub fn new(http: Http, token_url: String, form: Form) -> Self {
        Self { http, token_url, form, token: Mutex::default() }
    }

    /// One attempt, with a new token and a second try if the server no longer takes the first.
    pub async fn send(&self, call: Call) -> Result<Reply> {
        let token = self.token(None).await?;
        let reply = self.http.call(call.clone().bearer(&token)).await?;
        if reply.status != StatusCode::UNAUTHORIZED {
            return Ok(reply);
        }
        self.http.call(call.bearer(&self.token(Some(&token)).await?)).await
    }

    /// Requests that were refused together renew the token only once.
    async fn token(&self, refused: Option<&str>) -> Result<String> {
        let mut cached = self.token.lock().await;
        if let Some((token, _)) =
            cached.as_ref().filter(|(token, until)| Instant::now() < *until && refused != Some(token))
        {
            return Ok(token.clone());
        }
        let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs((self.form)()?).finish();
        let asked = Instant::now();
        let reply = self.http.call(Call::post(&self.token_url, "application/x-www-form-urlencoded", form)).await?;
        let answer = reply.json();
        let Some(token) = answer["access_token"].as_str().filter(|_| reply.status.is_success()) else {
            return Err(Self::refusal(&reply).during(Phase::SignIn));
        };
        let lifetime = Duration::from_secs(answer["expires_in"].as_u64().unwrap_or(0).min(86_400));
        *cached = Some((token.into(), asked + lifetime.saturating_sub(RENEW_BEFORE_EXPIRY)));
        Ok(token.into())
    }

    fn refusal(reply: &Reply) -> Error {
        let text = reply.text();
        let refusal = reply.refusal("The sign-in service", &text);
        match reply.status.as_u16() {
            200..300 => Error::failed("The sign-in service answered without a token.")
                .remedy("Check that no proxy answers in its place."),
            400 | 401 => {
                let known = REMEDIES.iter().find(|(sign, _)| text.contains(sign));
                refusal.remedy(known.map_or("Check that the credentials are current.", |(_, remedy)| remedy))
            }
            _ => refusal,
        }
    }
}
