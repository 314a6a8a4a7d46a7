//! Where a server is.

use std::{fmt, path::PathBuf, str::FromStr};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Tcp {
        /// `None` is every interface to listen on, and this machine to connect to.
        host: Option<String>,
        port: u16,
    },
    Unix(PathBuf),
}

impl Address {
    /// This is also the name that the server's certificate must have.
    pub(crate) fn host_to_dial(&self) -> &str {
        match self {
            Self::Tcp { host: Some(host), .. } => host,
            _ => "localhost",
        }
    }

    /// What requests say that they are for.
    pub(crate) fn authority(&self) -> String {
        match self {
            Self::Tcp { port, .. } => {
                Self::Tcp { host: Some(self.host_to_dial().into()), port: *port }.to_string()
            }
            Self::Unix(_) => self.host_to_dial().into(),
        }
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse(text).ok_or_else(|| {
            format!(
                "{text:?} is not an address: write HOST:PORT or :PORT, as in 127.0.0.1:8086, or \
                 unix:///PATH"
            )
        })
    }
}

fn parse(text: &str) -> Option<Address> {
    // gRPC's two forms are `unix:PATH` and `unix:///ABSOLUTE_PATH`. A host may be called `unix` too.
    if let Some(path) = text.strip_prefix("unix:").filter(|it| it.parse::<u16>().is_err()) {
        let path = match path.strip_prefix("//") {
            Some(absolute) => Some(absolute).filter(|it| it.starts_with('/'))?,
            None => path,
        };
        return (!path.is_empty() && !path.ends_with('/')).then(|| Address::Unix(path.into()));
    }
    // Go's clients take this prefix, so existing files have it.
    let (host, port) = text.strip_prefix("dns:///").unwrap_or(text).rsplit_once(':')?;
    let host = match host.strip_prefix('[') {
        Some(bracketed) => bracketed.strip_suffix(']')?,
        None => Some(host).filter(|host| !host.contains(':'))?,
    };
    let plain = host.chars().all(|it| it.is_ascii_alphanumeric() || ".-_:".contains(it));
    let host = (!host.is_empty()).then(|| host.to_owned());
    plain.then_some(Address::Tcp { host, port: port.parse().ok()? })
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host: Some(host), port } if host.contains(':') => {
                write!(f, "[{host}]:{port}")
            }
            Self::Tcp { host, port } => write!(f, "{}:{port}", host.as_deref().unwrap_or_default()),
            Self::Unix(path) if path.is_absolute() => write!(f, "unix://{}", path.display()),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}
