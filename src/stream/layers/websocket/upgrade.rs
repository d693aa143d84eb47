//! The HTTP request and response with which a connection is upgraded to WebSocket.
//!
//! Applications put tokens in the query, in subprotocols and in headers of any name. So all of
//! these count as credentials, except for the few that are known to be harmless.

use std::ops::Range;

use httparse::{EMPTY_HEADER, Header, Request, Response, Status};

use super::limits::{HEAD, HEADERS};
use crate::limits::NAME;
use crate::model::{Disclosure, Mask, Masks, Secrets, Sensitive};
use crate::protocol::{DESCRIPTORS, Probe};

const REQUEST_START: &[u8] = b"GET ";
const RESPONSE_START: &[u8] = b"HTTP/1.";
const ACCEPTANCE_START: &[u8] = b"HTTP/1.1 101";

const SUBPROTOCOL_HEADER: &str = "sec-websocket-protocol";
const EXTENSIONS_HEADER: &str = "sec-websocket-extensions";
/// The headers whose values are saved.
const HARMLESS_HEADERS: &[&str] = &[
    "accept-encoding",
    "cache-control",
    "connection",
    "content-length",
    "content-type",
    "date",
    "host",
    "origin",
    "pragma",
    "sec-websocket-accept",
    EXTENSIONS_HEADER,
    "sec-websocket-key",
    "sec-websocket-version",
    "server",
    "transfer-encoding",
    "upgrade",
    "user-agent",
];
/// A longer subprotocol may be a token that happens to contain a protocol's name.
const LONGEST_SUBPROTOCOL: usize = 16;

/// What a request or a response says before its body.
pub struct Head {
    pub line: FirstLine,
    /// Whether it offers or accepts the subprotocol of a broker's protocol.
    pub names_broker: bool,
    /// The value of each `Sec-WebSocket-Extensions` header, joined by commas.
    pub extensions: String,
    pub masks: Vec<Mask>,
}

/// What the first line of a request or a response says.
pub enum FirstLine {
    /// The path includes its query, in which the values are masked unless credentials may be shown.
    Request {
        path: String,
    },
    Response {
        status: u16,
    },
}

pub fn is_request(bytes: &[u8]) -> bool {
    bytes.starts_with(REQUEST_START)
}

pub fn is_response(bytes: &[u8]) -> bool {
    bytes.starts_with(RESPONSE_START)
}

/// Returns the length of the head at the start of the bytes, if they hold all of it.
pub fn head_length(bytes: &[u8]) -> Option<usize> {
    memchr::memmem::find(bytes, b"\r\n\r\n").map(|at| at + 4)
}

/// Says whether the bytes start with a request for WebSocket, or with a response that grants one.
pub fn probe_upgrade(bytes: &[u8]) -> Probe {
    let starts = [REQUEST_START, ACCEPTANCE_START];
    if !starts.iter().any(|start| bytes.starts_with(start)) {
        let is_cut = starts.iter().any(|start| start.starts_with(bytes));
        return if is_cut { Probe::More } else { Probe::No };
    }
    let Some(length) = head_length(bytes) else {
        // A saved capture keeps only the first word of any other request.
        let is_overwritten = bytes.get(REQUEST_START.len()) == Some(&Mask::FILL);
        let may_end = bytes.len() < HEAD && !is_overwritten;
        return if may_end { Probe::More } else { Probe::No };
    };
    if has_upgrade_header(&bytes[..length]) {
        Probe::Yes(None)
    } else {
        Probe::No
    }
}

/// Like [`probe_upgrade`], for a segment from the middle of a stream. It need not hold all the
/// head.
pub fn starts_upgrade(segment: &[u8]) -> bool {
    match probe_upgrade(segment) {
        Probe::Yes(_) => true,
        Probe::More => has_upgrade_header(segment),
        Probe::No => false,
    }
}

/// Says whether the bytes start with any response.
pub fn probe_response(bytes: &[u8]) -> Probe {
    if is_response(bytes) {
        Probe::Yes(None)
    } else if RESPONSE_START.starts_with(bytes) {
        Probe::More
    } else {
        Probe::No
    }
}

fn has_upgrade_header(head: &[u8]) -> bool {
    memchr::memchr_iter(b'\n', head).any(|end| {
        let Some((name, rest)) = head[end + 1..].split_first_chunk::<8>() else {
            return false;
        };
        name.eq_ignore_ascii_case(b"upgrade:")
            && rest
                .trim_ascii_start()
                .first_chunk::<9>()
                .is_some_and(|value| value.eq_ignore_ascii_case(b"websocket"))
    })
}

impl Head {
    /// Reads a whole head. Returns `None` if it is not HTTP.
    pub fn read(bytes: &[u8], disclosure: Disclosure) -> Option<Head> {
        let mut masks = Masks::new(bytes, disclosure);
        let mut slots = [EMPTY_HEADER; HEADERS];
        let (line, headers, parsed) = if is_response(bytes) {
            let mut response = Response::new(&mut slots);
            let parsed = response.parse(bytes);
            let status = response.code?;
            (FirstLine::Response { status }, response.headers, parsed)
        } else {
            let mut request = Request::new(&mut slots);
            let parsed = request.parse(bytes);
            let path = mask_target(request.path?, &mut masks);
            (FirstLine::Request { path }, request.headers, parsed)
        };
        if parsed != Ok(Status::Complete(bytes.len())) {
            return None;
        }

        let mut names_broker = false;
        let mut extensions = String::new();
        for &Header { name, value } in &*headers {
            let name = name.to_ascii_lowercase();
            if name == EXTENSIONS_HEADER {
                extensions.extend([&String::from_utf8_lossy(value), ","]);
            } else if name == SUBPROTOCOL_HEADER {
                for subprotocol in value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii) {
                    if is_brokers_subprotocol(subprotocol) {
                        names_broker = true;
                    } else {
                        masks.hide(Sensitive::Credential, subprotocol);
                    }
                }
            } else if !HARMLESS_HEADERS.contains(&name.as_str()) {
                masks.hide(Sensitive::Credential, value);
            }
        }
        Some(Head {
            line,
            names_broker,
            extensions,
            masks: masks.into_list(),
        })
    }
}

/// Returns whether a subprotocol is a broker's. Such a one has its protocol's name in it, with or
/// without a version, as `v12.stomp` has.
fn is_brokers_subprotocol(subprotocol: &[u8]) -> bool {
    let subprotocol = String::from_utf8_lossy(subprotocol).to_ascii_lowercase();
    let mut names = DESCRIPTORS
        .iter()
        .filter_map(|descriptor| descriptor.protocol.name.split('-').next());
    subprotocol.len() <= LONGEST_SUBPROTOCOL && names.any(|name| subprotocol.contains(name))
}

/// Masks the credentials in a request's target, and returns it as it may be shown.
fn mask_target(target: &str, masks: &mut Masks<'_>) -> String {
    let mut shown = String::new();
    let mut done = 0;
    if masks.disclosure.secrets == Secrets::Masked {
        for range in credentials_in(target) {
            masks.hide(Sensitive::Credential, target[range.clone()].as_bytes());
            shown.extend([
                &target[done..range.start],
                &String::from_utf8_lossy(Secrets::MASK),
            ]);
            done = range.end;
        }
    }
    shown.push_str(&target[done..]);
    shown.truncate(shown.floor_char_boundary(NAME));
    shown
}

/// Returns the ranges of a target that may hold credentials: the user and password if it is a whole
/// URL, and the value of each parameter.
fn credentials_in(target: &str) -> Vec<Range<usize>> {
    let path_end = target.find(['?', ';', '#']).unwrap_or(target.len());
    let path = &target[..path_end];
    let user = path.find("://").zip(path.rfind('@'));
    let mut ranges = Vec::from_iter(user.map(|(scheme_end, at)| scheme_end + 3..at));

    let mut start = path_end + 1;
    for parameter in target.get(start..).unwrap_or_default().split('&') {
        let end = start + parameter.len();
        // A parameter without a value may be a token itself, and base64 can end in `=`.
        let name_end = parameter.trim_end_matches('=').find('=');
        ranges.push(name_end.map_or(start, |at| start + at + 1)..end);
        start = end + 1;
    }
    ranges.retain(|range| !range.is_empty());
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_keeps_only_its_path_and_the_names_of_its_parameters() {
        for (target, shown) in [
            ("/ws", "/ws"),
            ("/ws?", "/ws?"),
            ("/ws?t=abc&x=a=b", "/ws?t=********&x=********"),
            ("/ws?c2VjcmV0==", "/ws?********"),
            ("/ws;jsessionid=1F", "/ws;jsessionid=********"),
            ("ws://app:pw@mq/ws", "ws://********@mq/ws"),
        ] {
            let mut masks = Masks::new(target.as_bytes(), Disclosure::default());
            assert_eq!(mask_target(target, &mut masks), shown);
        }
    }
}
