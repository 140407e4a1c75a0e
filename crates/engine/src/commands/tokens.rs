//! The listener's tokens.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Engine;
use crate::{
    Error, NewToken, Result, Scope, Token,
    home::audit::Event,
    listener::tokens::{self, SIGNERS},
    text,
};

impl Engine {
    pub fn tokens(&self) -> Result<Vec<Token>> {
        self.home.state.read(tokens::all)
    }

    /// With `signs`, the token is also kept sealed, to check a Studio webhook drain's signatures.
    pub fn add_token(&self, name: &str, scopes: &[Scope], signs: bool) -> Result<NewToken> {
        let (name, vault) = (name.trim(), self.vault()?);
        let refusal = |field, message: &str, remedy| Err(Error::invalid(message).remedy(remedy).at(field));
        text::check_name("A token", name)?;
        if self.tokens()?.iter().any(|token| token.name.eq_ignore_ascii_case(name)) {
            return refusal(
                "name",
                &format!("Another token is named \"{name}\"."),
                "Remove it, or choose a different name.",
            );
        }
        if signs && !scopes.contains(&Scope::Records) {
            return refusal("scopes", "Only records are signed.", "Add the scope records.");
        }
        if scopes.is_empty() {
            return refusal("scopes", "A token needs a scope.", "Choose records, redact or metrics.");
        }
        let scopes = &BTreeSet::from_iter(scopes);
        let token = format!("stw_{}", hex::encode(rand::random::<[u8; 32]>()));
        let seal =
            || vault.seal(SIGNERS, &vault.open(SIGNERS)?.into_iter().chain([(name.into(), token.clone())]).collect());
        let sealed = signs.then(seal).transpose()?;
        self.home.state.write(|state| {
            tokens::add(state, name, &token, scopes, self.now())?;
            sealed.iter().try_for_each(|sealed| sealed.store(state))?;
            let event = Event::new("token.added", format!("Add the token \"{name}\"")).about(None, name);
            self.audit_within(state, event.values(Value::Null, json!({ "scopes": scopes, "signs": signs })))
        })?;
        Ok(NewToken { name: name.into(), token })
    }

    pub fn remove_token(&self, name: &str) -> Result<()> {
        let (name, _turn) = (name.trim(), self.home.lock_settings()?);
        self.home.state.write(|state| {
            if !tokens::remove(state, name)? {
                return Err(Error::invalid(format!("There is no token named \"{name:.100}\"."))
                    .remedy("See `steward token list`."));
            }
            self.audit_within(
                state,
                Event::new("token.removed", format!("Remove the token \"{name}\"")).about(None, name),
            )
        })
    }
}
