//! `server.sign_in`.

use url::Url;

use super::{Place, Resolver, file, values};
use crate::{SignIn, is_protected};

const DISCOVERY: &str = "/.well-known/openid-configuration";

impl Resolver<'_> {
    pub(super) fn company_sign_in(&mut self, place: &Place, written: file::SignIn) -> Option<SignIn> {
        let issuer = written.issuer.trim().to_string();
        let discovery = self.accept(place.key("issuer"), discovery_of(&issuer));
        let audience = self.filled(place.key("audience"), Some(written.audience));
        if written.client_secret.is_some() && written.client_id.is_none() {
            self.error(place.key("client_secret"), "this needs `client_id`");
        }
        let claims = place.key("claims");
        Some(SignIn {
            issuer,
            client_id: self.filled(place.key("client_id"), written.client_id),
            client_secret: self.filled(place.key("client_secret"), written.client_secret),
            user_claim: self.filled(claims.key("user"), written.claims.user),
            teams_claim: self.filled(claims.key("teams"), written.claims.teams).unwrap_or_else(|| "groups".into()),
            admins: self.members(&place.key("admins"), written.admins),
            viewers: self.members(&place.key("viewers"), written.viewers),
            discovery: discovery?,
            audience: audience?,
        })
    }

    fn members(&mut self, place: &Place, names: Option<file::OneOrMany<String>>) -> Vec<String> {
        let names = names.into_iter().flat_map(file::OneOrMany::into_vec);
        names.filter_map(|name| self.filled(place.clone(), Some(name))).collect()
    }

    fn filled(&mut self, place: Place, text: Option<String>) -> Option<String> {
        let text = Some(text?.trim().to_string()).filter(|text| !text.is_empty());
        self.accept(place, text.ok_or("this must not be empty"))
    }
}

fn discovery_of(issuer: &str) -> Result<Url, String> {
    let url = values::http_url(issuer)?;
    if !is_protected(&url) {
        return Err("this must start with https://, or anyone on the way could sign in as anyone".into());
    }
    if issuer.contains(DISCOVERY) || url.query().is_some() || url.fragment().is_some() {
        return Err(format!("give the issuer alone, with no query and without {DISCOVERY}"));
    }
    values::http_url(&format!("{}{DISCOVERY}", issuer.trim_end_matches('/')))
}
