//! Puts a question to a running controller.

use std::{error::Error, io::Read, iter, time::Duration};

use reqwest::{Url, blocking::Client, redirect::Policy};

use crate::{Question, server::ErrorBody, view::View};

const TIMEOUT: Duration = Duration::from_secs(15);
const MOST_BYTES: u64 = 64 << 20;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum AskError {
    #[error("write --url as http://HOST:PORT, without a password")]
    BadUrl,
    #[error(
        "cannot reach windlass at {url}: {cause}; run this in the controller's pod or beside \
         kubectl port-forward, or give --url or --snapshot"
    )]
    Unreachable { url: Url, cause: String },
    #[error("{0}")]
    Refused(String),
    #[error(
        "{url} does not answer as windlass does (HTTP {status}); --url must lead to --ui-address, \
         which is not the metrics port"
    )]
    Foreign { url: Url, status: u16 },
}

/// It blocks, so it must not be called from an async task.
pub fn ask(url: &str, question: &Question) -> Result<View, AskError> {
    let url = base(url).ok_or(AskError::BadUrl)?;
    let (status, body) = get(&url, question).map_err(|error| {
        let root = iter::successors(Some(&*error), |it| (*it).source()).last();
        AskError::Unreachable { url: url.clone(), cause: root.unwrap_or(&*error).to_string() }
    })?;
    let view = match question {
        Question::Status => serde_json::from_slice(&body).map(View::Status),
        Question::Pod(_) => serde_json::from_slice(&body).map(View::Pod),
        Question::Node(_) => serde_json::from_slice(&body).map(View::Node),
        Question::History(_) => serde_json::from_slice(&body).map(View::History),
        Question::Cost(_) => serde_json::from_slice(&body).map(View::Cost),
    };
    view.map_err(|_| match serde_json::from_slice::<ErrorBody>(&body) {
        Ok(body) => AskError::Refused(body.error),
        Err(_) => AskError::Foreign { url, status },
    })
}

fn base(text: &str) -> Option<Url> {
    let scheme = if text.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{scheme}{text}")).ok()?;
    (url.scheme() == "http" && url.password().is_none()).then_some(url)
}

fn get(base: &Url, question: &Question) -> Result<(u16, Vec<u8>), Box<dyn Error>> {
    // The pod's proxy settings are for the cloud, and plain HTTP needs no certificates.
    let client = Client::builder().no_proxy().tls_certs_only([]).redirect(Policy::none());
    let client = client.timeout(TIMEOUT).build()?;
    let page = |name: &str| {
        let mut url = base.clone();
        url.set_path(&format!("{}/api/v1/{name}", base.path().trim_end_matches('/')));
        url.set_query(None);
        client.get(url)
    };
    let request = match question {
        Question::Status => page("status"),
        Question::Pod(name) => page("pod").query(&[("name", name)]),
        Question::Node(name) => page("node").query(&[("name", name)]),
        Question::History(filter) => page("history").query(filter),
        Question::Cost(by) => page("cost").query(&[("by", by.to_string())]),
    };
    let response = request.send()?;
    let (status, mut body) = (response.status().as_u16(), Vec::new());
    response.take(MOST_BYTES).read_to_end(&mut body)?;
    Ok((status, body))
}
