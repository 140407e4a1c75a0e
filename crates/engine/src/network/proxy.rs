//! The proxy in Steward's settings. The environment's and the system's are ignored.

use ipnet::IpNet;
use url::Url;

use super::{Guard, Network, Scheme, guard};
use crate::{Error, Result};

#[derive(Clone)]
pub struct Proxy {
    pub url: Url,
    pub login: Option<String>,
    suffixes: Vec<String>,
    ranges: Vec<IpNet>,
}

impl Proxy {
    pub fn of(network: &Network) -> Result<Option<Self>> {
        let Some(typed) = &network.proxy else { return Ok(None) };
        let guard = Guard::new(network, Scheme::Either)?.allowing_private_ranges();
        let url = guard.parse_without_query(typed).map_err(|error| error.at("proxy"))?;
        let login = network.proxy_login.as_ref().map(|login| login.0.trim().into());
        let mut proxy = Self { url, login, suffixes: Vec::new(), ranges: Vec::new() };
        for exception in &network.no_proxy {
            let suffix = exception.trim_start_matches(['*', '.']).trim_end_matches('.').to_lowercase();
            match guard::range(exception) {
                Ok(range) => proxy.ranges.push(range),
                Err(_) if url::Host::parse(&suffix).is_ok() => proxy.suffixes.push(format!(".{suffix}")),
                Err(_) => {
                    return Err(Error::invalid(format!("\"{exception:.60}\" is not a host name or a range."))
                        .remedy("Write it as .corp.example or 10.20.0.0/16, without a port.")
                        .at("no_proxy"));
                }
            }
        }
        Ok(Some(proxy))
    }

    /// A range matches only an address that the URL spells out, since names are the proxy's to resolve.
    pub fn carries(&self, url: &Url) -> bool {
        match guard::literal(url) {
            Some(address) => !self.ranges.iter().any(|range| range.contains(&address)),
            None => {
                let host = format!(".{}", url.host_str().unwrap_or_default().trim_end_matches('.'));
                !self.suffixes.iter().any(|suffix| host.ends_with(suffix))
            }
        }
    }

    pub fn for_client(&self) -> reqwest::Proxy {
        let own = self.clone();
        let proxy = reqwest::Proxy::custom(move |url| own.carries(url).then(|| own.url.clone()));
        match self.login.as_deref().map(|login| login.split_once(':').unwrap_or((login, ""))) {
            Some((user, password)) => proxy.basic_auth(user, password),
            None => proxy,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Scenario 8.
    #[test]
    fn exceptions_match_whole_labels_and_literal_addresses() {
        let no_proxy = [".corp.test", "*.Lab.test", "10.20.0.0/16"].map(String::from).into();
        let network = Network { proxy: Some("http://proxy.test:3128".into()), no_proxy, ..Network::default() };
        let proxy = Proxy::of(&network).unwrap().unwrap();
        let carries = |host| proxy.carries(&format!("https://{host}:8088/").parse().unwrap());
        assert_eq!(["siem.corp.test", "CORP.test.", "a.lab.test", "10.20.3.4"].map(carries), [false; 4]);
        assert_eq!(["logs.other.test", "notcorp.test", "corp.test.other.test", "10.21.0.1"].map(carries), [true; 4]);
    }
}
