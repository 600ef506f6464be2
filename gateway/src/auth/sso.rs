//! Single sign-on. An issuer's keys are in the signed bundle, so no token can make the gateway fetch anything.

use std::sync::Arc;

use decigate_policies::{Caller, FileProblem, Issuer, Site};
use decigate_signing::Files;
use decigate_specs::Problem;
use jsonwebtoken::jwk::{AlgorithmParameters, JwkSet};
use jsonwebtoken::{DecodingKey, Validation};
use serde_json::Value;

use crate::{Gateway, Snapshot, files};

/// Every key of every issuer, with the issuer's name.
pub(crate) struct Issuers(Vec<(String, DecodingKey)>);

impl Issuers {
    pub fn load(site: &Site, files: &Files, problems: &mut Vec<FileProblem>) -> Self {
        let mut all = Vec::new();
        for (name, issuer) in &site.issuer {
            let Some(bytes) = files.get(&issuer.jwks) else {
                continue;
            };
            let set = files::text(bytes).and_then(|text| serde_json::from_str::<JwkSet>(text).ok());
            // A shared secret in a bundle would let every reader of the bundle mint tokens.
            let public = set
                .iter()
                .flat_map(|set| &set.keys)
                .filter(|jwk| !matches!(jwk.algorithm, AlgorithmParameters::OctetKey(_)));
            let keys: Vec<_> = public
                .filter_map(|jwk| Some((name.clone(), DecodingKey::from_jwk(jwk).ok()?)))
                .collect();
            if keys.is_empty() {
                let problem = Problem::new(
                    None,
                    "this file holds no public signing key",
                    "save the document at the provider's jwks_uri here",
                );
                problems.push(FileProblem::new(&issuer.jwks, problem));
            }
            all.extend(keys);
        }
        Self(all)
    }
}

impl Gateway {
    /// The caller that a token stands for, and its name in records.
    pub(super) fn sign_on(
        &self,
        snapshot: &Snapshot,
        token: &str,
    ) -> Result<(Arc<Caller>, String), &'static str> {
        const INVALID: &str =
            "the token is not valid here: check its issuer, audience, signature and expiry";
        let book = &snapshot.rules.book;
        let algorithm = jsonwebtoken::decode_header(token).map_err(|_| INVALID)?.alg;
        let verified = snapshot.rules.issuers.0.iter().find_map(|(name, key)| {
            let issuer = book.site.issuer.get(name)?;
            let mut validation = Validation::new(algorithm);
            validation.set_issuer(&[&issuer.issuer]);
            validation.set_audience(&[&issuer.audience]);
            validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
            validation.validate_nbf = true;
            Some((
                name,
                issuer,
                jsonwebtoken::decode::<Value>(token, key, &validation)
                    .ok()?
                    .claims,
            ))
        });
        // The library reads the system clock, which can be set back.
        let current = |claims: &Value| {
            claims
                .get("exp")
                .and_then(Value::as_f64)
                .is_some_and(|exp| exp > self.now().as_second() as f64)
        };
        let (name, issuer, claims) = verified
            .filter(|(.., claims)| current(claims))
            .ok_or(INVALID)?;
        let Issuer {
            tenant_claim,
            tenants,
            roles_claim,
            roles,
            data_class,
            ..
        } = issuer;
        let mut own: Vec<_> = values(&claims, tenant_claim)
            .filter_map(|value| book.tenants.get(tenants.get(value)?))
            .collect();
        own.dedup_by_key(|tenant| tenant.name.clone());
        let [tenant] = own[..] else {
            return Err("the token must map to exactly one tenant; see `tenants` in site.toml");
        };
        let roles: Vec<_> = values(&claims, roles_claim)
            .filter_map(|value| roles.get(value).copied())
            .collect();
        if roles.is_empty() {
            return Err("the token maps to no role; see `roles` in site.toml");
        }
        // A subject is often an e-mail address, so records get its digest.
        let actor = format!(
            "{name}:{}",
            self.digests.of(&tenant.name, "sub", &claims.get("sub"))
        );
        Ok((
            Arc::new(Caller::new(
                tenant.clone(),
                &format!("sso:{name}"),
                roles,
                *data_class,
            )),
            actor,
        ))
    }
}

/// A claim's strings. A dotted name reaches into nested objects; a scope is split at spaces.
fn values<'a>(claims: &'a Value, name: &str) -> impl Iterator<Item = &'a str> {
    let claim = claims.get(name).or_else(|| {
        name.split('.')
            .try_fold(claims, |object, key| object.get(key))
    });
    let is_scope = matches!(name, "scope" | "scp");
    let items = claim.map_or(&[][..], |claim| {
        claim
            .as_array()
            .map_or(std::slice::from_ref(claim), Vec::as_slice)
    });
    items
        .iter()
        .filter_map(Value::as_str)
        .flat_map(move |text| text.split(move |c| is_scope && c == ' '))
}
