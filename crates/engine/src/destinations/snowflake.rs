//! Snowflake, through its SQL API.

use std::{mem, time::Duration};

use async_trait::async_trait;
use aws_lc_rs::{encoding::AsDer, signature::KeyPair};
use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::{Method, StatusCode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::{Check, Chunk, Destination, DestinationSettings, Limits, TIMEOUT, is_made_of, require};
use crate::{
    Error, ErrorKind, Result, Source,
    cloud::{jwt::SigningKey, segment},
    network::{Call, Http, Network, Reply, Retry, Scheme},
    settings::{form::Secret, section::Settings},
};

const STATEMENT_TIME: Duration = Duration::from_mins(10);
/// The code with which PARSE_JSON refuses a row.
const UNREADABLE_JSON: &str = "100069";

/// # Snowflake
/// Rows in a VARIANT column. Names are case-sensitive: what was created without quotes is in capitals.
#[derive(Deserialize, JsonSchema)]
pub struct Snowflake {
    /// # Account
    /// As in myorg-myaccount.
    account: String,
    /// # User
    user: String,
    /// # Warehouse
    warehouse: String,
    /// # Database
    database: String,
    /// # Schema
    schema: String,
    /// # Table
    /// It must exist already.
    table: String,
    /// # Column
    #[serde(default = "default_column")]
    column: String,
    /// # Role
    role: Option<String>,
    /// # Private key (PEM)
    /// The RSA key whose public half is the user's RSA_PUBLIC_KEY.
    #[schemars(extend("key_file" = true))]
    private_key: Secret,
    /// # Passphrase
    /// For an encrypted key.
    passphrase: Option<Secret>,
}

fn default_column() -> String {
    "DATA".into()
}

impl Snowflake {
    fn key(&self) -> Result<SigningKey> {
        let pem = self.private_key.0.trim();
        let decrypted = || SigningKey::from_encrypted_pem(pem, &self.passphrase.as_ref()?.0);
        match pem.contains("ENCRYPTED PRIVATE KEY") {
            true => decrypted().ok_or_else(|| {
                Error::invalid("The private key is encrypted, and does not open.")
                    .remedy("Give its passphrase. It must be encrypted with AES or 3DES under PBES2.")
                    .at("passphrase")
            }),
            false => SigningKey::from_pem(pem).ok_or_else(|| {
                Error::invalid("The private key is not an RSA key of at least 2,048 bits in PEM.")
                    .remedy("Give the whole file, with its BEGIN and END lines.")
                    .at("private_key")
            }),
        }
    }
}

impl Settings for Snowflake {
    fn validate(&self, _: &Network) -> Result<()> {
        let is_account = self.account.split('.').all(|part| !part.is_empty() && is_made_of(part, "_-"));
        require(
            is_account && !self.recipient().contains("snowflakecomputing"),
            "account",
            "the identifier alone, as in myorg-myaccount",
        )?;
        require(is_made_of(&self.user, "_-.@$+"), "user", "a login name")?;
        let names = [
            ("warehouse", &self.warehouse),
            ("database", &self.database),
            ("schema", &self.schema),
            ("table", &self.table),
            ("column", &self.column),
        ];
        for (key, name) in names.into_iter().chain(self.role.iter().map(|role| ("role", role))) {
            require(
                name.chars().count() <= 255 && !name.contains(char::is_control),
                key,
                "up to 255 characters, on one line",
            )?;
        }
        self.key().map(drop)
    }

    fn place(&self) -> String {
        format!("snowflake://{}/{}.{}.{}", self.recipient(), self.database, self.schema, self.table)
    }

    fn recipient(&self) -> String {
        self.account.to_lowercase()
    }
}

impl DestinationSettings for Snowflake {
    fn connect(self: Box<Self>, network: &Network) -> Result<Box<dyn Destination>> {
        let (key, subject) = (
            self.key()?,
            format!("{}.{}", self.account.split('.').next().unwrap_or_default(), self.user).to_uppercase(),
        );
        let public = key.0.public_key().as_der().map_err(|_| Error::failed("The private key has no public half."))?;
        let claims = json!({ "iss": format!("{subject}.SHA256:{}", BASE64_STANDARD.encode(Sha256::digest(public.as_ref()))), "sub": subject });
        // Certificates have hyphens where an account's name has underscores.
        let url = format!("https://{}.snowflakecomputing.com/api/v2/statements", self.recipient().replace('_', "-"));
        Ok(Box::new(Connected {
            http: Http::new(network, Scheme::Https, TIMEOUT)?.for_vendor(),
            url,
            key,
            claims,
            settings: *self,
        }))
    }
}

struct Connected {
    http: Http,
    url: String,
    key: SigningKey,
    claims: Value,
    settings: Snowflake,
}

impl Connected {
    /// One attempt, with a token of its own. The answer is a success, or says that the statement is still running.
    async fn send(&self, call: Call) -> Result<Reply> {
        let call = call
            .bearer(&self.key.token(self.claims.clone(), 55 * 60)?)
            .header("x-snowflake-authorization-token-type", "KEYPAIR_JWT");
        let reply = self.http.call(call.header("accept", "application/json")).await?;
        if reply.status.is_success() { Ok(reply) } else { Err(self.refusal(&reply)) }
    }

    fn refusal(&self, reply: &Reply) -> Error {
        let Snowflake { database, schema, table, column, warehouse, role, .. } = &self.settings;
        let has_lowercase = [database, schema, table, column, warehouse]
            .into_iter()
            .chain(role)
            .any(|name| name.contains(char::is_lowercase));
        let error = reply.refusal("Snowflake", &reply.text());
        let remedy = match reply.status.as_u16() {
            408 => {
                let remedy = "The statement timed out and was cancelled. Check the warehouse.";
                return error.of_kind(ErrorKind::Failed).remedy(remedy);
            }
            422 if reply.json()["code"] == UNREADABLE_JSON => {
                return error.of_kind(ErrorKind::Unfit).remedy("Snowflake cannot read this row; release it.");
            }
            401 => "Check the account and the user, and that the user's RSA_PUBLIC_KEY belongs to this key.",
            404 => "Check the account's identifier.",
            400 | 422 if has_lowercase => {
                "Names are case-sensitive. If they were created without quotes, write them in capitals."
            }
            400 | 422 => {
                "Check the names, and that the role has USAGE on the warehouse, database and schema, and INSERT on the table."
            }
            _ => return error,
        };
        error.remedy(remedy)
    }

    fn insert(&self, lines: &[&str], filter: &str) -> Call {
        let Snowflake { database, schema, table, column, warehouse, role, .. } = &self.settings;
        let [database, schema, table, column] =
            [database, schema, table, column].map(|name| format!("\"{}\"", name.replace('"', "\"\"")));
        let values = vec!["(?)"; lines.len()].join(", ");
        // VALUES takes only constants, so the parsing happens outside it.
        let statement = format!(
            "INSERT INTO {database}.{schema}.{table} ({column}) SELECT PARSE_JSON(column1) FROM (VALUES {values}) AS v (column1){filter}"
        );
        let mut body = json!({ "statement": statement, "timeout": STATEMENT_TIME.as_secs(), "warehouse": warehouse });
        if let Some(role) = role {
            body["role"] = role.as_str().into();
        }
        let binding = |(index, line)| (usize::to_string(&(index + 1)), json!({ "type": "TEXT", "value": line }));
        body["bindings"] = lines.iter().enumerate().map(binding).collect::<Map<_, _>>().into();
        let body = serde_json::to_vec(&body).expect("a JSON value can be written");
        Call::post(&format!("{}?requestId={}", self.url, uuid::Uuid::new_v4()), "application/json", body)
    }

    /// Waits for the statement that `reply` is about, and checks that it inserted so many rows.
    async fn confirm(&self, mut reply: Reply, rows: usize, retry: &Retry<'_>) -> Result<()> {
        let (mut wait, deadline) = (Duration::from_millis(500), Instant::now() + STATEMENT_TIME);
        let handle = reply.json()["statementHandle"].as_str().map(segment);
        while reply.status == StatusCode::ACCEPTED {
            let handle = handle.as_ref().filter(|_| Instant::now() < deadline).ok_or_else(|| {
                Error::failed("Snowflake did not finish the statement, or gave no handle for it.")
                    .remedy("Check the statement in its query history.")
            })?;
            tokio::time::sleep(wait).await;
            wait = (wait * 2).min(Duration::from_secs(5));
            reply = retry.run(|| self.send(Call::new(Method::GET, format!("{}/{handle}", self.url)))).await?;
        }
        let answer = reply.json();
        let is_done = answer.is_object() && answer["sqlState"].as_str().is_none_or(|state| state == "00000");
        if is_done && answer["stats"]["numRowsInserted"].as_u64().is_none_or(|inserted| inserted == rows as u64) {
            return Ok(());
        }
        Err(reply
            .refusal("Snowflake", &reply.text())
            .remedy("That does not confirm every row. Check the statement in its query history."))
    }
}

#[async_trait]
impl Destination for Connected {
    fn limits(&self) -> Limits {
        Limits { in_flight: 2, chunk_bytes: 1_000_000, row_bytes: 16_000_000 }
    }

    async fn deliver(&self, chunk: &Chunk, retry: &Retry<'_>) -> Result<String> {
        let mut call = self.insert(&chunk.lines().collect::<Vec<_>>(), "");
        // With this, Snowflake does not run a statement twice.
        let again = format!("{}&retry=true", call.url);
        let reply =
            retry.run(|| self.send(Call { url: mem::replace(&mut call.url, again.clone()), ..call.clone() })).await?;
        self.confirm(reply, chunk.rows, retry).await?;
        Ok(format!("{}#{}", self.settings.place(), chunk.id()))
    }

    async fn test(&self, _: Source, _: Option<&str>, check: &mut Check) -> Option<()> {
        check.step("Resolve", self.http.resolve(&self.url).await)?;
        let tried = async {
            self.confirm(self.send(self.insert(&["{}"], " WHERE FALSE")).await?, 0, &Retry::new(&|_, _| {})).await
        };
        check.first_request("Write", tried.await.map(|()| "An INSERT of no rows was accepted.".into()))
    }
}
