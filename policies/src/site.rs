//! `site.toml`: the signed settings that are not about one tenant or backend.

use std::num::NonZeroU32;

use decigate_specs::{DataClass, Locality, counted};
use indexmap::IndexMap;
use ipnet::IpNet;
use serde::Deserialize;
use url::Url;

use crate::toml_file::TomlFile;
use crate::{Contact, Outlet, Role};

/// Stands for a decision's id in a host's link.
const ID: &str = "{id}";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Site {
    pub(crate) format: Option<u32>,
    /// The proxy through which hosted backends and downloads must go.
    pub proxy: Option<Url>,
    /// Audit databases on other machines, as `host:port`.
    pub audit_stores: Vec<String>,
    /// Who timestamps the audit trail.
    pub anchor: Option<crate::Anchor>,
    pub unanchored: Vec<crate::Unanchored>,
    /// OTLP endpoints that may get traces.
    pub collectors: Vec<Url>,
    /// The origins that may show the console's review card in a frame.
    pub card_origins: Vec<String>,
    pub issuer: IndexMap<String, Issuer>,
    pub notify: IndexMap<String, Contact>,
    /// By tenant, the page on which its host shows the text of a decision.
    pub host_links: IndexMap<String, String>,
}

impl Site {
    /// Who is told of this tenant's escalations, by name.
    pub fn contacts(&self, tenant: &str) -> impl Iterator<Item = (&String, &Contact)> {
        self.notify
            .iter()
            .filter(move |(_, contact)| contact.covers(tenant))
    }

    /// Where a person can read the text of this decision.
    pub fn host_link(&self, tenant: &str, decision: &str) -> Option<String> {
        Some(self.host_links.get(tenant)?.replace(ID, decision))
    }
}

/// A page with TLS, unless it is on loopback, whose origin is the same for every decision.
pub(crate) fn is_host_link(template: &str) -> bool {
    let Ok(url) = Url::parse(template) else {
        return false;
    };
    template.contains(ID)
        && url.password().is_none()
        && is_card_origin(&url.origin().ascii_serialization())
}

/// One exact origin, with TLS unless it is loopback, in characters that mean nothing in a content
/// security policy.
pub(crate) fn is_card_origin(text: &str) -> bool {
    let secure = |url: &Url| {
        url.scheme() == "https" || matches!(url.host_str(), Some("localhost" | "127.0.0.1"))
    };
    text.starts_with("http")
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || ".-:/".contains(c))
        && Url::parse(text)
            .is_ok_and(|url| secure(&url) && url.origin().ascii_serialization() == text)
}

/// One `[issuer.NAME]` table: a single sign-on provider whose tokens are accepted.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Issuer {
    pub issuer: String,
    pub audience: String,
    /// The provider's keys: a JWKS file in the bundle.
    pub jwks: Option<String>,
    /// Or else where the provider publishes them. The next four say how it is dialled.
    jwks_url: Option<Url>,
    locality: Option<Locality>,
    #[serde(default)]
    networks: Vec<IpNet>,
    #[serde(default)]
    pins: Vec<String>,
    pub ca: Option<String>,
    /// For each person or program that signs in.
    pub requests_per_minute: Option<NonZeroU32>,
    /// The claim whose value picks the tenant.
    pub tenant_claim: String,
    /// Claim value to tenant.
    pub tenants: IndexMap<String, String>,
    /// The claim whose values pick the roles.
    pub roles_claim: String,
    /// Claim value to role.
    pub roles: IndexMap<String, Role>,
    #[serde(default)]
    pub data_class: DataClass,
    /// What a client that signs in by itself is told to ask for.
    #[serde(default)]
    pub(crate) scopes: Vec<String>,
}

impl Issuer {
    /// Where its keys are fetched from, unless they are in the bundle.
    pub fn outlet(&self) -> Option<Outlet> {
        Some(Outlet {
            url: self.jwks_url.clone()?,
            locality: self.locality,
            networks: self.networks.clone(),
            pins: self.pins.clone(),
            ca: self.ca.clone(),
        })
    }

    pub(crate) fn check_keys(&self, name: &str, file: &mut TomlFile<'_>) {
        file.forbid(
            self.jwks.is_some() == self.jwks_url.is_some(),
            &["issuer", name, "jwks"],
            "an issuer needs either `jwks` or `jwks_url`",
            "set jwks_url to the provider's jwks_uri",
        );
        if let Some(outlet) = self.outlet() {
            return outlet.check(["issuer", name], "jwks_url", ["http", "https"], file);
        }
        file.forbid(
            self.jwks.as_ref().is_some_and(|path| path.contains("://")),
            &["issuer", name, "jwks"],
            "`jwks` is a file in the bundle",
            "write jwks_url for a URL",
        );
        let has_addresses = self.locality.is_some() || !self.networks.is_empty();
        file.forbid(
            has_addresses || !self.pins.is_empty() || self.ca.is_some(),
            &["issuer", name],
            "`locality`, `networks`, `pins` and `ca` are only for a `jwks_url`",
            "remove them",
        );
    }

    /// Whose word is taken for who signs in, for a signer to read.
    pub(crate) fn describe(&self) -> String {
        let mut words = format!("accept sign-ins from {}", self.issuer);
        if let Some(outlet) = self.outlet() {
            words += &format!(", with any key at {}", outlet.describe());
        }
        if let Some(limit) = self.requests_per_minute {
            words += &format!(", for {} a minute each", counted(limit, "request"));
        }
        words
    }

    /// By default, the scopes that give the host role; or `openid`, if roles come by another claim.
    pub fn scopes(&self) -> Vec<&str> {
        let mut scopes: Vec<_> = self.scopes.iter().map(String::as_str).collect();
        if scopes.is_empty() && ["scope", "scp"].contains(&self.roles_claim.as_str()) {
            let for_hosts = self.roles.iter().filter(|(_, role)| **role == Role::Host);
            scopes.extend(
                for_hosts
                    .map(|(scope, _)| scope.as_str())
                    .filter(|scope| is_scope(scope)),
            );
        }
        if scopes.is_empty() {
            scopes.push("openid");
        }
        scopes
    }
}

/// One scope, as RFC 6749 spells it.
pub(crate) fn is_scope(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_graphic() && c != '"' && c != '\\';
    !text.is_empty() && text.chars().all(is_allowed)
}
