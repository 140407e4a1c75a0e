//! RS256 tokens.

use aws_lc_rs::{
    rand::SystemRandom,
    signature::{RSA_PKCS1_SHA256, RsaKeyPair},
};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use serde_json::Value;

use crate::{Error, Result, Time};

pub struct SigningKey(pub RsaKeyPair);

/// A key that is pasted into a one-line field loses its line breaks, so none are needed.
fn der(pem: &str) -> Option<Vec<u8>> {
    let base64: String = pem.split("PRIVATE KEY-----").nth(1)?.split('-').next()?.split_whitespace().collect();
    BASE64_STANDARD.decode(base64).ok()
}

impl SigningKey {
    pub fn from_pem(pem: &str) -> Option<Self> {
        let der = der(pem)?;
        RsaKeyPair::from_pkcs8(&der).or_else(|_| RsaKeyPair::from_der(&der)).map(Self).ok()
    }

    pub fn from_encrypted_pem(pem: &str, passphrase: &str) -> Option<Self> {
        let plain = pkcs8::EncryptedPrivateKeyInfoRef::try_from(der(pem)?.as_slice()).ok()?.decrypt(passphrase).ok()?;
        RsaKeyPair::from_pkcs8(plain.as_bytes()).map(Self).ok()
    }

    /// Adds `iat` and `exp`. The vendor compares them with its own clock, so they are in real time.
    pub fn token(&self, mut claims: Value, seconds: i64) -> Result<String> {
        let now = Time::now().millis() / 1000;
        (claims["iat"], claims["exp"]) = (now.into(), (now + seconds).into());
        let parts = [r#"{"alg":"RS256","typ":"JWT"}"#.to_owned(), claims.to_string()];
        let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part)).join(".");
        let mut signature = vec![0; self.0.public_modulus_len()];
        (self.0.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature))
            .map_err(|_| Error::failed("The private key cannot sign.").remedy("Make a new one."))?;
        Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }
}
