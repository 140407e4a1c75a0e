//! The address guard. A host is resolved once, judged, and from then on dialled only at those addresses.

use std::{
    collections::HashMap,
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::{Arc, LazyLock},
};

use futures::{FutureExt, future::BoxFuture};
use ipnet::IpNet;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::sync::Mutex;
use url::{Host, Url};

use super::Network;
use crate::{Error, Result};

fn ranges(list: &str) -> Vec<IpNet> {
    list.split_whitespace().map(|range| range.parse().expect("the built-in ranges are valid")).collect()
}

/// Cloud metadata services, which hand out credentials. No allow-list admits them.
static METADATA: LazyLock<Vec<IpNet>> =
    LazyLock::new(|| ranges("169.254.0.0/16 100.100.100.200/32 168.63.129.16/32 192.0.0.192/32 fd00:ec2::254/128"));

/// The first three IPv6 ranges are everything outside 2000::/3.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    ranges(
        "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24
         192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/4 240.0.0.0/4
         ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20",
    )
});

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scheme {
    Https,
    /// Object stores inside a private network often have no certificate.
    HttpWhereAllowed,
    /// For the proxy, which only carries what is encrypted already.
    Either,
}

type Lookup = fn(String) -> BoxFuture<'static, io::Result<Vec<IpAddr>>>;

#[derive(Clone)]
pub struct Guard {
    allow: Vec<IpNet>,
    scheme: Scheme,
    lookup: Lookup,
    pinned: Arc<Mutex<HashMap<String, Vec<IpAddr>>>>,
}

impl Guard {
    pub fn new(network: &Network, scheme: Scheme) -> Result<Self> {
        let lookup: Lookup = |host| {
            async move { Ok(tokio::net::lookup_host((host, 0)).await?.map(|found| found.ip()).collect()) }.boxed()
        };
        Ok(Self {
            allow: network.allow.iter().map(|text| range(text)).collect::<Result<_>>()?,
            scheme,
            lookup,
            pinned: Arc::default(),
        })
    }

    #[must_use]
    pub fn allowing_private_ranges(self) -> Self {
        Self { allow: NOT_PUBLIC.clone(), ..self }
    }

    /// All that can be said about a URL without resolving its host.
    pub fn parse(&self, text: &str) -> Result<Url> {
        let url = Url::parse(text).map_err(|cause| {
            Error::invalid(format!("The URL is not valid: {cause}.")).remedy("Write it as https://host/path.")
        })?;
        if text.len() > 2048 || url.fragment().is_some() {
            return Err(Error::invalid("The URL is over 2,048 characters long, or has a # part.").remedy("Shorten it."));
        }
        self.check_form(&url)?;
        literal(&url).map_or(Ok(()), |address| self.judge(&url, &[address]))?;
        Ok(url)
    }

    pub fn parse_without_query(&self, text: &str) -> Result<Url> {
        let url = self.parse(text)?;
        if url.query().is_some() {
            Err(Error::invalid("The URL has a query string.").remedy("Remove it."))
        } else {
            Ok(url)
        }
    }

    /// The proxy resolves names itself, so only an address that the URL spells out can be judged.
    pub(super) async fn admit_through(&self, proxy: &Url, url: &Url) -> Result<()> {
        self.check_form(url)?;
        match literal(url) {
            Some(address) => self.judge(url, &[address])?,
            None if url.scheme() == "http" => {
                return Err(Error::invalid(format!(
                    "{} would be reached through the proxy without HTTPS.",
                    url.authority()
                ))
                .remedy("Use HTTPS, or add the host to `no_proxy` in the network settings."));
            }
            None => {}
        }
        Self { scheme: Scheme::Either, ..self.clone().allowing_private_ranges() }.admit(proxy).await.map(drop)
    }

    /// The addresses at which `url` will be dialled.
    pub async fn admit(&self, url: &Url) -> Result<Vec<IpAddr>> {
        self.check_form(url)?;
        let host = url.host_str().unwrap_or_default();
        let mut pinned = self.pinned.lock().await;
        let addresses = match literal(url).map(|address| vec![address]).or_else(|| pinned.get(host).cloned()) {
            Some(addresses) => addresses,
            None => (self.lookup)(host.into()).await.map_err(|cause| {
                Error::transient(format!("Cannot resolve {host}: {cause}."))
                    .remedy("Check the name, and this machine's DNS.")
            })?,
        };
        self.judge(url, &addresses)?;
        pinned.insert(host.into(), addresses.clone());
        Ok(addresses)
    }

    fn check_form(&self, url: &Url) -> Result<()> {
        if !url.username().is_empty() || url.password().is_some() {
            return Err(Error::invalid("The URL holds a user name or a password.")
                .remedy("Put credentials in their own settings."));
        }
        match (url.scheme(), self.scheme) {
            ("https", _) | ("http", Scheme::HttpWhereAllowed | Scheme::Either) => Ok(()),
            _ => Err(Error::invalid("The URL must use HTTPS.").remedy("Start it with https://.")),
        }
    }

    fn judge(&self, url: &Url, addresses: &[IpAddr]) -> Result<()> {
        for address in addresses.iter().copied().map(embedded_ipv4) {
            let within = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&address));
            let subject =
                || url.domain().map_or(address.to_string(), |host| format!("{host} resolves to {address}, which"));
            let (fault, remedy) = if within(&METADATA) {
                ("is blocked: it is a cloud metadata address", "It can never be allowed; use another address.")
            } else if within(&self.allow) {
                continue;
            } else if within(&NOT_PUBLIC) {
                (
                    "is blocked: it is a private or reserved address",
                    "If the server is yours, add its range to `allow` in the network settings.",
                )
            } else if url.scheme() == "http" && !matches!(self.scheme, Scheme::Either) {
                ("is public, so it needs HTTPS", "Start the URL with https://.")
            } else {
                continue;
            };
            return Err(Error::invalid(format!("{} {fault}.", subject())).remedy(remedy));
        }
        Ok(())
    }
}

pub(super) fn range(text: &str) -> Result<IpNet> {
    text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).map_err(|_| {
        Error::invalid(format!("\"{text:.60}\" is not an address or a range."))
            .remedy("Write it as 10.20.0.0/16 or 10.20.0.5; names are not accepted.")
    })
}

pub(super) fn literal(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}

/// Mapped and NAT64 addresses lead to the IPv4 address that they end in.
fn embedded_ipv4(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from(v6.to_bits() as u32).into()
        }
        _ => address.to_canonical(),
    }
}

/// The HTTP client's only resolver, so it can dial nothing that was not admitted.
impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let pinned = Arc::clone(&self.pinned);
        Box::pin(async move {
            let addresses = pinned.lock().await.get(name.as_str()).cloned().ok_or("the host was not admitted")?;
            Ok(Box::new(addresses.into_iter().map(|address| SocketAddr::new(address, 0))) as Addrs)
        })
    }
}

/// The guard only judges: it has no way to dial, and here its resolver is a fake.
#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;

    fn guard(allow: &[&str], scheme: Scheme) -> Guard {
        let network = Network { allow: allow.iter().map(ToString::to_string).collect(), ..Network::default() };
        let lookup: Lookup = |host| {
            static ASKED: AtomicBool = AtomicBool::new(false);
            let answers = match host.as_str() {
                "mixed.test" => "8.8.8.8 10.0.0.1",
                "inside.test" => "10.20.0.5",
                "rebinding.test" if ASKED.swap(true, Ordering::SeqCst) => "127.0.0.1",
                _ => "8.8.8.8",
            };
            async move { Ok(answers.split(' ').map(|answer| answer.parse().unwrap()).collect()) }.boxed()
        };
        Guard { lookup, ..Guard::new(&network, scheme).unwrap() }
    }

    async fn admits(guard: &Guard, url: &str) -> bool {
        guard.admit(&url.parse().unwrap()).await.is_ok()
    }

    #[test]
    fn private_addresses_are_refused_in_every_spelling() {
        let guard = guard(&[], Scheme::Https);
        for host in "127.0.0.1 2130706433 0x7f.1 0177.0.0.1 0.0.0.0 10.1.2.3 100.64.0.1 172.31.255.255 192.168.0.1 \
                     198.19.0.1 224.0.0.1 255.255.255.255 [::] [::1] [::ffff:10.0.0.1] [64:ff9b::a00:1] [fe80::1] \
                     [fc00::1] [2001:db8::1] [2001::1] [2002::1] [3fff::1] [4000::1]"
            .split_whitespace()
        {
            let refusal = guard.parse(&format!("https://{host}/")).unwrap_err();
            assert!(refusal.message.contains("private or reserved"), "{host}: {refusal}");
        }
        for host in ["8.8.8.8", "172.32.0.1", "[2606:4700::1]", "[::ffff:8.8.8.8]", "[64:ff9b::808:808]"] {
            assert!(guard.parse(&format!("https://{host}/")).is_ok(), "{host}");
        }
    }

    #[test]
    fn no_allow_list_admits_a_metadata_address() {
        let guard = guard(&["0.0.0.0/0", "::/0"], Scheme::Https);
        for range in METADATA.iter() {
            let refusal = guard.judge(&"https://any.test".parse().unwrap(), &[range.broadcast()]).unwrap_err();
            assert!(refusal.message.contains("metadata"), "{range}");
        }
    }

    #[tokio::test]
    async fn one_blocked_answer_refuses_the_host() {
        assert!(!admits(&guard(&[], Scheme::Https), "https://mixed.test").await);
        assert!(admits(&guard(&["10.0.0.1"], Scheme::Https), "https://mixed.test").await);
    }

    #[tokio::test]
    async fn the_first_answer_is_pinned() {
        let guard = guard(&[], Scheme::Https);
        assert!(guard.resolve("rebinding.test".parse().unwrap()).await.is_err());
        for _ in 0..2 {
            assert!(admits(&guard, "https://rebinding.test").await);
            let dialled: Vec<_> = guard.resolve("rebinding.test".parse().unwrap()).await.unwrap().collect();
            assert_eq!(dialled, ["8.8.8.8:0".parse().unwrap()]);
        }
    }

    #[tokio::test]
    async fn plain_http_is_only_for_object_stores_on_allowed_addresses() {
        let store = guard(&["10.20.0.0/16"], Scheme::HttpWhereAllowed);
        assert!(admits(&store, "http://inside.test").await);
        assert!(!admits(&store, "http://public.test").await);
        assert!(!admits(&store, "https://user:password@public.test").await);
        assert!(!admits(&guard(&["10.20.0.0/16"], Scheme::Https), "http://inside.test").await);
    }
}
