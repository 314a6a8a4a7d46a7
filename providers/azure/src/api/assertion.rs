//! The JSON Web Tokens by which an application proves who it is without a secret.
//!
//! `azure_identity` signs only with OpenSSL, which would be a second TLS library.

use std::path::PathBuf;

use async_trait::async_trait;
use aws_lc_rs::{
    digest::{SHA1_FOR_LEGACY_USE_ONLY, digest},
    rand,
};
use azure_core::{error::ErrorKind, http::ClientMethodOptions};
use azure_identity::ClientAssertion;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::json;
use windlass_provider::read_text;

use crate::ConfigError;

const LIFETIME_SECONDS: i64 = 600;
const NOT_PEM: &str = "it must hold a certificate and its unencrypted RSA key, as PEM. To convert \
    a PKCS #12 file, run: openssl pkcs12 -in FILE.pfx -nodes -out FILE.pem";

/// The file is read for each token, so that it can be replaced while we run.
#[derive(Debug)]
pub enum Assertion {
    Federated(PathBuf),
    Signed { certificate: PathBuf, audience: String, client: String },
}

impl Assertion {
    pub fn make(&self) -> Result<String, ConfigError> {
        let (setting, path, made) = match self {
            Self::Federated(path) => {
                let token = read_text(path).map(|text| text.trim().to_owned());
                ("AZURE_FEDERATED_TOKEN_FILE", path, token)
            }
            Self::Signed { certificate, audience, client } => {
                let sign = |pem: String| sign(&pem, audience, client).ok_or(NOT_PEM.into());
                ("ARM_CLIENT_CERT_PATH", certificate, read_text(certificate).and_then(sign))
            }
        };
        made.map_err(|problem| ConfigError::File { setting, path: path.clone(), problem })
    }
}

#[async_trait]
impl ClientAssertion for Assertion {
    async fn secret(&self, _: Option<ClientMethodOptions<'_>>) -> azure_core::Result<String> {
        self.make().map_err(|error| azure_core::Error::new(ErrorKind::Credential, error))
    }
}

fn sign(pem: &str, audience: &str, client: &str) -> Option<String> {
    // `from_rsa_pem` reads only the first block, where `openssl pkcs12` puts the certificate.
    let blocks = pem::parse_many(pem).ok()?;
    let block = |tag| blocks.iter().find(|block| block.tag().ends_with(tag));
    let key = EncodingKey::from_rsa_pem(pem::encode(block("PRIVATE KEY")?).as_bytes()).ok()?;
    let thumbprint = digest(&SHA1_FOR_LEGACY_USE_ONLY, block("CERTIFICATE")?.contents());
    let mut header = Header::new(Algorithm::RS256);
    header.x5t = Some(URL_SAFE_NO_PAD.encode(thumbprint));
    let mut id = [0; 16];
    rand::fill(&mut id).ok()?;
    let now = Timestamp::now().as_second();
    let claims = json!({
        "aud": audience,
        "iss": client,
        "sub": client,
        "jti": URL_SAFE_NO_PAD.encode(id),
        "nbf": now,
        "exp": now + LIFETIME_SECONDS,
    });
    jsonwebtoken::encode(&header, &claims, &key).ok()
}
