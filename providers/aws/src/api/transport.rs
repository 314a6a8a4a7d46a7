//! Where calls go and how they get there: region, endpoints, proxies, trust and timeouts.

use std::{num::NonZeroU32, path::PathBuf, time::Duration};

use aws_config::{BehaviorVersion, Region, SdkConfig, retry::RetryConfig, timeout::TimeoutConfig};
use aws_sdk_autoscaling::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
use aws_smithy_http_client::{
    Builder, Connector,
    proxy::ProxyConfig,
    tls::{Provider, TlsContext, TrustStore, rustls_provider::CryptoMode},
};
use aws_smithy_runtime_api::client::http::HttpConnectorSettings;
use aws_types::service_config::ServiceConfigKey;
use http::Uri;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use windlass_provider::describe;

use super::{Service, pricing};
use crate::{ConfigError, cloud_config::Override};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
pub const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(8);
/// With retries. The engine waits 20 seconds, and should hear the cause before it gives up.
const CALL_TIMEOUT: Duration = Duration::from_secs(12);

const NO_CERTIFICATE: &str = "holds no certificate in PEM form";

/// All that the process's environment decides.
pub struct Environment {
    pub sdk: SdkConfig,
    pub connector: Connector,
}

impl Environment {
    pub async fn load(region: Option<String>) -> Result<Self, ConfigError> {
        let tls = tls_context()?;
        let connect = move |settings: Option<HttpConnectorSettings>| {
            let mut builder = Connector::builder()
                .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
                .tls_context(tls.clone())
                .proxy_config(ProxyConfig::from_env());
            builder.set_connector_settings(settings);
            builder.set_sleep_impl(aws_smithy_async::rt::sleep::default_async_sleep());
            builder.build()
        };
        let settings = HttpConnectorSettings::builder().connect_timeout(CONNECT_TIMEOUT).build();
        let connector = connect(Some(settings));
        let client =
            Builder::new().build_with_connector_fn(move |settings, _| connect(settings.cloned()));
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .operation_attempt_timeout(ATTEMPT_TIMEOUT)
            .operation_timeout(CALL_TIMEOUT);
        let mut loader = aws_config::defaults(BehaviorVersion::latest())
            .http_client(client)
            .retry_config(retries()?)
            .timeout_config(timeouts.build());
        if let Some(region) = region {
            loader = loader.region(Region::new(region));
        }
        Ok(Self { sdk: loader.load().await, connector })
    }
}

/// Left to itself, the SDK panics on a bad count and on a retry mode that only other SDKs know.
fn retries() -> Result<RetryConfig, ConfigError> {
    let text = std::env::var("AWS_MAX_ATTEMPTS").unwrap_or_default();
    match text.trim().parse::<NonZeroU32>() {
        Ok(attempts) => Ok(RetryConfig::standard().with_max_attempts(attempts.get())),
        Err(_) if text.is_empty() => Ok(RetryConfig::standard()),
        Err(_) => Err(ConfigError::MaxAttempts(text)),
    }
}

/// The system's authorities, which `SSL_CERT_FILE` replaces, and those in `AWS_CA_BUNDLE`.
fn tls_context() -> Result<TlsContext, ConfigError> {
    const SETTING: &str = "AWS_CA_BUNDLE";
    let bundle = std::env::var_os(SETTING).filter(|path| !path.is_empty());
    let mut trust = TrustStore::default().with_native_roots(has_system_roots(bundle.is_none())?);
    if let Some(path) = bundle {
        let path = PathBuf::from(path);
        let pem = std::fs::read(&path).map_err(|error| error.to_string()).and_then(checked_pem);
        let pem = pem.map_err(|problem| ConfigError::File { setting: SETTING, path, problem })?;
        trust.add_pem_certificate(pem);
    }
    let context = TlsContext::builder().with_trust_store(trust).build();
    context.map_err(|error| ConfigError::Client(describe(&error)))
}

/// The SDK assumes that there are some, and keeps quiet about a file that it cannot read.
fn has_system_roots(needed: bool) -> Result<bool, ConfigError> {
    let found = rustls_native_certs::load_native_certs();
    let (usable, _) = rustls::RootCertStore::empty().add_parsable_certificates(found.certs);
    let named = |setting| Some((setting, std::env::var_os(setting).filter(|it| !it.is_empty())?));
    match ["SSL_CERT_FILE", "SSL_CERT_DIR"].into_iter().find_map(named) {
        Some((setting, path)) if needed && usable == 0 => {
            let problem = found.errors.first().map_or(NO_CERTIFICATE.into(), ToString::to_string);
            Err(ConfigError::File { setting, path: path.into(), problem })
        }
        _ => {
            found.errors.iter().for_each(|error| tracing::warn!("skipping CA roots: {error}"));
            Ok(usable > 0)
        }
    }
}

/// The SDK panics on a certificate that it cannot read.
fn checked_pem(pem: Vec<u8>) -> Result<Vec<u8>, String> {
    let mut roots = rustls::RootCertStore::empty();
    for (number, certificate) in (1..).zip(CertificateDer::pem_slice_iter(&pem)) {
        if !certificate.is_ok_and(|certificate| roots.add(certificate).is_ok()) {
            return Err(format!("certificate {number} is damaged: replace or remove it"));
        }
    }
    if roots.is_empty() { Err(NO_CERTIFICATE.into()) } else { Ok(pem) }
}

pub fn region(sdk: &SdkConfig) -> Result<String, ConfigError> {
    let region = sdk.region().map(Region::to_string).filter(|name| !name.is_empty());
    match region.ok_or(ConfigError::NoRegion)? {
        name if name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') => Ok(name),
        name => Err(ConfigError::Region(name)),
    }
}

pub fn is_url(text: &str) -> bool {
    host(text).is_some()
}

/// Host and port, without any user name or password.
fn host(url: &str) -> Option<String> {
    let uri: Uri = url.parse().ok()?;
    let host = uri.authority()?.as_str().rsplit('@').next()?;
    (matches!(uri.scheme_str()?, "http" | "https") && !host.is_empty()).then(|| host.into())
}

pub struct Endpoint {
    /// Without a slash at the end.
    pub url: String,
    pub host: String,
    pub signing_region: String,
    /// By the operator.
    pub is_configured: bool,
}

impl Endpoint {
    pub(super) async fn resolve(
        service: Service,
        region: &str,
        sdk: &SdkConfig,
        overrides: &[Override],
    ) -> Result<Self, ConfigError> {
        let own = overrides.iter().find(|it| it.service == service.name() && it.region == region);
        let home = pricing::home_of(region).filter(|_| service == Service::Pricing);
        let region = home.unwrap_or(region);
        let configured = own.map(|own| own.url.clone()).or_else(|| configured_url(service, sdk));
        let is_configured = configured.is_some();
        let url = match configured {
            Some(url) => url,
            None => public_url(service, region, sdk).await?,
        };
        Ok(Self {
            host: host(&url).ok_or(ConfigError::Endpoint { service: service.name() })?,
            url: url.trim_end_matches('/').into(),
            signing_region: own.map_or(region, |own| &own.signing_region).into(),
            is_configured,
        })
    }
}

/// A file may be shared with other programs, but a slip would send calls to the public endpoint.
pub fn warn_of_unused(overrides: &[Override], region: &str) {
    for it in overrides {
        if it.region != region || !Service::ALL.iter().any(|known| known.name() == it.service) {
            tracing::warn!(
                "--cloud-config: the override for {} in {} is not used; only those for \
                 {} in {region} are",
                it.service,
                it.region,
                Service::ALL.map(Service::name).join(", ")
            );
        }
    }
}

/// From `AWS_ENDPOINT_URL_SERVICE`, `AWS_ENDPOINT_URL` or the profile.
fn configured_url(service: Service, sdk: &SdkConfig) -> Option<String> {
    let id = match service {
        Service::AutoScaling => "Auto Scaling",
        Service::ZonalShift => "ARC Zonal Shift",
        _ => service.name(),
    };
    let key = ServiceConfigKey::builder().service_id(id).env("AWS_ENDPOINT_URL");
    let key = key.profile("endpoint_url").build().ok()?;
    let own = sdk.service_config().and_then(|config| config.load_config(key));
    own.or_else(|| sdk.endpoint_url().map(String::from)).filter(|url| !url.is_empty())
}

/// The SDK knows each partition's domain, and the services' hosts follow one pattern.
async fn public_url(
    service: Service,
    region: &str,
    sdk: &SdkConfig,
) -> Result<String, ConfigError> {
    let params = Params::builder()
        .region(region)
        .set_use_fips(sdk.use_fips())
        .set_use_dual_stack(sdk.use_dual_stack())
        .build()
        .map_err(|error| ConfigError::Client(describe(&error)))?;
    let endpoint = DefaultResolver::new().resolve_endpoint(&params).await;
    let endpoint = endpoint.map_err(|error| ConfigError::Client(error.to_string()))?;
    let prefix = if service == Service::Pricing { "api.pricing" } else { service.name() };
    let url = endpoint.url().replacen(Service::AutoScaling.name(), prefix, 1);
    // In GovCloud, the others' plain endpoints are their FIPS ones.
    if service == Service::ZonalShift && sdk.use_fips() == Some(true) {
        return Ok(url.replace("//arc-zonal-shift.", "//arc-zonal-shift-fips."));
    }
    let is_classic = url.ends_with(".amazonaws.com");
    Ok(if is_classic { url.replace("//eks-fips.", "//fips.eks.") } else { url })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn each_partition_has_its_own_hosts() {
        for (service, region, fips, host) in [
            (Service::Ec2, "eu-west-1", false, "ec2.eu-west-1.amazonaws.com"),
            (Service::Eks, "cn-north-1", false, "eks.cn-north-1.amazonaws.com.cn"),
            (Service::Ec2, "us-gov-west-1", true, "ec2.us-gov-west-1.amazonaws.com"),
            (Service::Ec2, "us-east-1", true, "ec2-fips.us-east-1.amazonaws.com"),
            (Service::Eks, "us-east-1", true, "fips.eks.us-east-1.amazonaws.com"),
            (Service::Sqs, "us-gov-west-1", true, "sqs.us-gov-west-1.amazonaws.com"),
            (Service::Ssm, "us-east-1", true, "ssm-fips.us-east-1.amazonaws.com"),
            (
                Service::ZonalShift,
                "us-gov-west-1",
                true,
                "arc-zonal-shift-fips.us-gov-west-1.amazonaws.com",
            ),
            (Service::Pricing, "sa-east-1", false, "api.pricing.us-east-1.amazonaws.com"),
            (Service::Pricing, "eu-west-1", false, "api.pricing.eu-central-1.amazonaws.com"),
            (Service::Pricing, "cn-north-1", false, "api.pricing.cn-northwest-1.amazonaws.com.cn"),
        ] {
            let sdk = SdkConfig::builder().use_fips(fips).build();
            assert_eq!(Endpoint::resolve(service, region, &sdk, &[]).await.unwrap().host, host);
        }
    }

    #[test]
    fn a_damaged_bundle_is_refused() {
        let damaged = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
        assert!(checked_pem(damaged.into()).unwrap_err().contains("certificate 1 is damaged"));
        assert!(checked_pem("text".into()).unwrap_err().contains("no certificate"));
    }
}
