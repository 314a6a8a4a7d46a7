//! Headless Chromium, driven over its DevTools pipe. It ends when that pipe closes, however we end.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::fs::MetadataExt,
    process::{Child, ChildStdout, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{program, wait_until};

const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    "--window-size=1400,1000",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub struct Tab {
    browser: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
    /// Uncaught exceptions, and what the Content-Security-Policy blocked.
    pub errors: Vec<Value>,
    pub requests: Vec<String>,
    profile: TempDir,
}

impl Tab {
    pub fn open(url: &str) -> Result<Self> {
        let profile = TempDir::new()?;
        let is_root = profile.path().metadata()?.uid() == 0;
        let mut browser = Command::new("sh")
            .args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >&2"#, "sh"])
            .arg(program("chromium")?.get_program())
            .args(FLAGS)
            // Its sandbox refuses to start as root.
            .args(is_root.then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(fs::File::create(profile.path().join("log"))?)
            .spawn()?;
        let replies = BufReader::new(browser.stdout.take().context("no pipe")?);
        let (errors, requests) = Default::default();
        let mut tab = Self { browser, replies, session: None, calls: 0, errors, requests, profile };

        let mut target = tab.call("Target.createTarget", json!({"url": "about:blank"}))?;
        target["flatten"] = true.into();
        tab.session = Some(tab.call("Target.attachToTarget", target)?["sessionId"].take());
        for domain in ["Runtime", "Log", "Network"] {
            tab.call(&format!("{domain}.enable"), json!({}))?;
        }
        tab.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}))?;
        tab.call("Page.navigate", json!({"url": url}))?;
        Ok(tab)
    }

    pub fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.calls += 1;
        let mut request = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        // If it has ended, the read below says why.
        let _ = write!(self.browser.stdin.as_mut().context("no pipe")?, "{request}\0");
        loop {
            let mut message = self.receive()?;
            if message["id"] == self.calls {
                ensure!(message["error"].is_null(), "{method}: {message}");
                return Ok(message["result"].take());
            }
            let params = message["params"].take();
            match message["method"].as_str().unwrap_or_default() {
                "Runtime.exceptionThrown" => self.errors.push(params),
                "Log.entryAdded" if params["entry"]["source"] == "security" => {
                    self.errors.push(params);
                }
                "Network.requestWillBeSent" => {
                    self.requests.extend(params["request"]["url"].as_str().map(String::from));
                }
                _ => {}
            }
        }
    }

    fn receive(&mut self) -> Result<Value> {
        let mut bytes = Vec::new();
        self.replies.read_until(0, &mut bytes)?;
        let log = || fs::read_to_string(self.profile.path().join("log")).unwrap_or_default();
        ensure!(bytes.pop() == Some(0), "Chromium ended:\n{}", log());
        Ok(serde_json::from_slice(&bytes)?)
    }

    pub fn eval(&mut self, expression: &str) -> Result<Value> {
        let params = json!({"expression": expression, "returnByValue": true});
        let mut reply = self.call("Runtime.evaluate", params)?;
        ensure!(reply["exceptionDetails"].is_null(), "{expression}: {reply}");
        Ok(reply["result"]["value"].take())
    }

    pub fn wait_for(&mut self, condition: &str) -> Result<()> {
        wait_until(condition, || {
            ensure!(self.errors.is_empty(), "{:#?}", self.errors);
            Ok(self.eval(condition)? == true)
        })
    }

    pub fn wait_for_text(&mut self, selector: &str, text: &str) -> Result<()> {
        let (selector, text) = (json!(selector), json!(text));
        self.wait_for(&format!("document.querySelector({selector})?.innerText.includes({text})"))
    }

    pub fn count(&mut self, selector: &str) -> Result<Value> {
        self.eval(&format!("document.querySelectorAll({}).length", json!(selector)))
    }

    pub fn click(&mut self, selector: &str) -> Result<()> {
        self.eval(&format!("document.querySelector({}).click()", json!(selector))).map(drop)
    }

    pub fn resize(&mut self, width: u32, height: u32) -> Result<()> {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size).map(drop)
    }

    /// Types a name into the search box, and presses Enter.
    pub fn search(&mut self, name: &str) -> Result<()> {
        self.press("Escape")?;
        self.eval("document.querySelector('#find').select()")?;
        self.call("Input.insertText", json!({"text": name}))?;
        self.press("Enter")
    }

    /// Presses each of the keys, which are named as in a `KeyboardEvent`.
    pub fn press(&mut self, keys: &str) -> Result<()> {
        for key in keys.split(' ') {
            let (code, text) = match key {
                "Tab" => (9, ""),
                "Enter" => (13, "\r"),
                "Escape" => (27, ""),
                _ => (0, if key.len() == 1 { key } else { "" }),
            };
            for (kind, text) in [("keyDown", text), ("keyUp", "")] {
                let event =
                    json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code});
                self.call("Input.dispatchKeyEvent", event)?;
            }
        }
        Ok(())
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.browser.wait();
    }
}
