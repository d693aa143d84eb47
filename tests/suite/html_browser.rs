//! Opens the page of `--html` in headless Chromium, which is `chromium` on the PATH or `$CHROMIUM`.
//!
//! Run it with `cargo test --test suite html_browser -- --ignored`. It speaks the DevTools protocol
//! over pipes, so it needs no driver and no port.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::{Value, json};

use crate::html::{MARKUP, script_with_markup};
use crate::support::running::Running;
use crate::support::text;

/// Turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(120);

struct Browser {
    process: Running,
    messages: Receiver<Value>,
    last_id: u64,
    /// The session of the one tab.
    session: Option<Value>,
    events: Vec<Value>,
}

impl Browser {
    fn start(profile: &Path) -> Browser {
        let mut command = Command::new("sh");
        // Chromium reads commands from descriptor 3, and answers on 4.
        command
            .args(["-c", r#"exec "$@" 3<&0 4>&1 >/dev/null 2>&1"#, "sh"])
            .arg(env::var("CHROMIUM").unwrap_or("chromium".into()))
            .args(["--headless", "--remote-debugging-pipe", "--no-first-run"])
            .args(["--disable-gpu", "--disable-quic", "--disable-sync"])
            .args([
                "--disable-background-networking",
                "--disable-component-update",
            ])
            .arg(format!("--user-data-dir={}", profile.display()));
        if rustix::process::geteuid().is_root() {
            command.arg("--no-sandbox");
        }
        let mut process = Running::start(&mut command);

        let answers = BufReader::new(process.0.stdout.take().unwrap());
        let (sender, messages) = mpsc::channel();
        thread::spawn(move || {
            (answers.split(0))
                .try_for_each(|it| sender.send(serde_json::from_slice(&it.ok()?).ok()?).ok())
        });
        let mut browser = Browser {
            process,
            messages,
            last_id: 0,
            session: None,
            events: Vec::new(),
        };

        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Page", "Network", "Log", "Runtime"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    fn receive(&mut self) -> Value {
        let message = self.messages.recv_timeout(PATIENCE);
        let message = message.expect("Chromium does not answer. Is it installed?");
        if message["method"].is_string() {
            self.events.push(message.clone());
        }
        message
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut request = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        write!(self.process.0.stdin.as_mut().unwrap(), "{request}\0").unwrap();
        loop {
            let mut message = self.receive();
            if message["id"] == self.last_id {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
        }
    }

    fn open(&mut self, page: &Path) {
        self.events.clear();
        let url = format!("file://{}", page.display());
        self.call("Page.navigate", json!({"url": url}));
        let has_loaded = |events: &[Value]| {
            let methods = events.iter().map(|event| &event["method"]);
            let mut since_navigation = methods.skip_while(|it| *it != "Page.frameNavigated");
            since_navigation.any(|method| method == "Page.loadEventFired")
        };
        while !has_loaded(&self.events) {
            self.receive();
        }
    }

    fn value(&mut self, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true});
        let mut answer = self.call("Runtime.evaluate", params);
        assert!(answer["exceptionDetails"].is_null(), "{answer}");
        answer["result"]["value"].take()
    }

    /// Clicks with the mouse, so that a hidden or covered element does not respond.
    fn click(&mut self, selector: &str) {
        let middle = self.value(&format!(
            "{{ const target = document.querySelector({selector:?});
                target.scrollIntoView({{block: 'center'}});
                const box = target.getBoundingClientRect();
                [box.x + box.width / 2, box.y + box.height / 2] }}"
        ));
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": middle[0], "y": middle[1], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    fn events_of(&self, method: &str) -> Vec<&Value> {
        let events = self.events.iter().filter(|it| it["method"] == method);
        events.map(|event| &event["params"]).collect()
    }

    /// Returns all that the console shows. That includes violations of the security policy.
    fn console(&self) -> Vec<&Value> {
        let methods = [
            "Log.entryAdded",
            "Runtime.exceptionThrown",
            "Runtime.consoleAPICalled",
        ];
        methods.iter().flat_map(|it| self.events_of(it)).collect()
    }

    #[track_caller]
    fn assert_quiet(&self) {
        assert_eq!(self.console(), [] as [&Value; 0]);
        let requests = self.events_of("Network.requestWillBeSent");
        assert_eq!(requests.len(), 1, "only the page is loaded: {requests:#?}");
    }

    fn visible_connections(&mut self) -> Value {
        self.value(
            "[...document.querySelectorAll('#connections tbody tr')]
                .filter(row => row.checkVisibility()).map(row => +row.cells[0].dataset.key)",
        )
    }

    fn is_in_view(&mut self, selector: &str) -> bool {
        let expression = format!(
            "{{ const target = document.querySelector({selector:?});
                const top = target.getBoundingClientRect().top;
                target.checkVisibility() && top >= 0 && top < innerHeight }}"
        );
        self.value(&expression) == true
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_works_in_a_browser_and_markup_from_the_wire_is_inert() {
    let folder = tempfile::tempdir().unwrap();
    let page_of = |capture: &Path, name: &str| {
        let page = folder.path().join(name);
        text(&[capture.to_str().unwrap(), "--html", page.to_str().unwrap()]);
        page
    };
    let hostile = page_of(script_with_markup().capture.file().path(), "markup.html");
    let stall = page_of(Path::new("captures/prefetch-stall.pcap"), "stall.html");
    let browser = &mut Browser::start(&folder.path().join("profile"));

    browser.open(&stall);
    follow_links(browser);
    browser.assert_quiet();

    browser.open(&hostile);
    sort_and_filter(browser);
    find_markup_as_text(browser);
    browser.assert_quiet();

    // Even if markup got past the escaping, the policy would stop it, and this test would see that.
    let broken = folder.path().join("broken.html");
    let page = fs::read_to_string(&stall).unwrap();
    fs::write(&broken, page.replace("<main>", &format!("<main>{MARKUP}"))).unwrap();
    browser.open(&broken);
    assert_eq!(browser.value("document.images.length"), 1);
    assert_eq!(browser.value("'hacked' in window"), false);
    assert!(!browser.console().is_empty());

    browser.call(
        "Emulation.setScriptExecutionDisabled",
        json!({"value": true}),
    );
    browser.open(&stall);
    assert_eq!(
        browser.value("document.querySelector('input')"),
        Value::Null
    );
    assert_eq!(browser.visible_connections(), json!([1, 2]));
    browser.click("#messages summary");
    assert_eq!(
        browser.value("document.querySelector('.sheet').checkVisibility()"),
        true
    );

    browser.session = None;
    browser.call("Browser.close", json!({}));
    browser.process.status();
}

fn follow_links(browser: &mut Browser) {
    assert!(!browser.is_in_view("#connection-2"));
    browser.click("#finding-1 a[href='#connection-2']");
    assert!(browser.is_in_view("#connection-2:target"));

    // The cited message is folded until the link is followed.
    browser.click("#finding-1 .sequence a[href^='#packet-']");
    assert!(browser.is_in_view(":target .sheet"));

    browser.click("#charts .flags a circle");
    assert!(browser.is_in_view("#finding-1:target"));
}

fn sort_and_filter(browser: &mut Browser) {
    assert_eq!(browser.visible_connections(), json!([1, 2, 3]));
    // They lasted about 9 s, 20 s and a few milliseconds, which would sort differently as text.
    let lasted = "#connections th:nth-last-child(2) button";
    browser.click(lasted);
    assert_eq!(browser.visible_connections(), json!([3, 1, 2]));
    browser.click(lasted);
    assert_eq!(browser.visible_connections(), json!([2, 1, 3]));

    browser.click("#connections input");
    browser.call("Input.insertText", json!({"text": "THIRD"}));
    assert_eq!(browser.visible_connections(), json!([3]));

    // A link to a row that the filter hides clears the filter.
    browser.click("#finding-1 a[href='#connection-1']");
    assert!(browser.is_in_view("#connection-1:target"));
}

fn find_markup_as_text(browser: &mut Browser) {
    browser.value("document.querySelectorAll('details').forEach(fold => fold.open = true)");
    let places = [
        ("the reason for a close", "#findings .lead"),
        ("a vhost", "#connections td"),
        ("a queue in a chart", "#charts figcaption"),
        ("a queue in SVG", "#topology svg title"),
        ("a timeline", "#timelines td"),
        ("a header's name", "#messages td:first-child"),
        ("a body", "#messages tbody:last-child td"),
    ];
    for (what, selector) in places {
        let expression = format!(
            "[...document.querySelectorAll({selector:?})].some(it => it.textContent.includes('<img src=x onerror'))"
        );
        assert_eq!(browser.value(&expression), true, "{what}");
    }
    assert_eq!(
        browser.value("[document.images.length, document.scripts.length]"),
        json!([0, 1])
    );
    assert_eq!(browser.value("'hacked' in window"), false);
}
