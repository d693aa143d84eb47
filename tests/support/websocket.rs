//! Puts scripted conversations into WebSocket, and takes a capture's streams out of it again.

use std::collections::BTreeMap;

use etherparse::{SlicedPacket, TransportSlice};
use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress};

use super::wire::Side::{Broker, Client};
use super::wire::{Capture, Conn, Side};

pub const FINAL: u8 = 0x80;
pub const COMPRESSED: u8 = 0x40;
pub const BINARY: u8 = 2;
pub const CLOSE: u8 = 8;
pub const PING: u8 = 9;
const TAIL: [u8; 4] = [0, 0, 0xff, 0xff];

pub fn request(target: &str, headers: &str) -> Vec<u8> {
    format!("GET {target} HTTP/1.1\r\nHost: mq\r\nupgrade: WebSocket\r\nConnection: Upgrade\r\n{headers}\r\n").into()
}

pub fn response(status: &str, headers: &str) -> Vec<u8> {
    format!("HTTP/1.1 {status}\r\n{headers}\r\n").into()
}

pub fn acceptance(headers: &str) -> Vec<u8> {
    let headers = format!("Upgrade: websocket\r\nConnection: Upgrade\r\n{headers}");
    response("101 Switching Protocols", &headers)
}

/// A client's frame is masked with a key that depends on its payload.
pub fn frame(from: Side, flags: u8, payload: &[u8]) -> Vec<u8> {
    let mut frame = match payload.len() {
        length @ ..126 => vec![flags, length as u8],
        length @ ..65_536 => [&[flags, 126][..], &(length as u16).to_be_bytes()].concat(),
        length => [&[flags, 127][..], &(length as u64).to_be_bytes()].concat(),
    };
    let mut key = [0; 4];
    if from == Client {
        frame[1] |= 0x80;
        key = (!crc32fast::hash(payload)).to_be_bytes();
        frame.extend(key);
    }
    frame.extend(xor(payload, &key));
    frame
}

fn xor(bytes: &[u8], key: &[u8]) -> Vec<u8> {
    let pairs = bytes.iter().zip(key.iter().cycle());
    pairs.map(|(byte, key)| byte ^ key).collect()
}

/// How the peers send their messages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Whole,
    /// In fragments of seven bytes, with a ping behind the first and an empty one last.
    Fragments,
    Deflate,
    DeflateInFragments,
    /// Compressed, with no context takeover and a small window.
    DeflateEach,
}

impl Style {
    pub const ALL: [Style; 5] = [
        Style::Whole,
        Style::Fragments,
        Style::Deflate,
        Style::DeflateInFragments,
        Style::DeflateEach,
    ];

    fn extensions(self) -> &'static str {
        match self {
            Style::Whole | Style::Fragments => "",
            Style::Deflate | Style::DeflateInFragments => {
                "Sec-WebSocket-Extensions: permessage-deflate\r\n"
            }
            Style::DeflateEach => {
                "Sec-WebSocket-Extensions: permessage-deflate; client_no_context_takeover; server_no_context_takeover; client_max_window_bits=9; server_max_window_bits=9\r\n"
            }
        }
    }

    fn window_bits(self) -> u8 {
        if self == Style::DeflateEach { 9 } else { 15 }
    }
}

pub struct Socket {
    pub capture: Capture,
    pub conn: Conn,
    style: Style,
    deflaters: [Compress; 2],
}

impl Socket {
    /// A TCP connection on which nothing has been sent.
    pub fn connect(port: u16, style: Style) -> Socket {
        let mut capture = Capture::default();
        let deflater =
            |()| Compress::new_with_window_bits(Compression::best(), false, style.window_bits());
        Socket {
            conn: capture.connect(port),
            capture,
            style,
            deflaters: [(); 2].map(deflater),
        }
    }

    pub fn open(port: u16, style: Style) -> Socket {
        let mut socket = Socket::connect(port, style);
        socket.upgrade();
        socket
    }

    pub fn upgrade(&mut self) -> &mut Self {
        let answer = acceptance(self.style.extensions());
        self.raw(Client, &request("/ws", "")).raw(Broker, &answer)
    }

    /// Sends bytes as they are, in segments of the usual size.
    pub fn raw(&mut self, from: Side, bytes: &[u8]) -> &mut Self {
        for segment in bytes.chunks(1448) {
            self.capture.send(self.conn, from, segment);
        }
        self
    }

    pub fn message(&mut self, from: Side, plain: &[u8]) -> &mut Self {
        let (flags, payload) = match self.style {
            Style::Whole | Style::Fragments => (BINARY, plain.to_vec()),
            _ => (BINARY | COMPRESSED, self.deflate(from, plain)),
        };
        if !matches!(self.style, Style::Fragments | Style::DeflateInFragments) {
            return self.raw(from, &frame(from, flags | FINAL, &payload));
        }
        let mut fragments = payload.chunks(7);
        let mut bytes = frame(from, flags, fragments.next().unwrap());
        bytes.extend(frame(from, PING | FINAL, b""));
        bytes.extend(fragments.flat_map(|fragment| frame(from, 0, fragment)));
        bytes.extend(frame(from, FINAL, b""));
        self.raw(from, &bytes)
    }

    fn deflate(&mut self, from: Side, plain: &[u8]) -> Vec<u8> {
        let deflater = &mut self.deflaters[from as usize];
        if self.style == Style::DeflateEach {
            deflater.reset();
        }
        let mut output = Vec::with_capacity(plain.len() * 2 + 64);
        deflater
            .compress_vec(plain, &mut output, FlushCompress::Sync)
            .unwrap();
        output.strip_suffix(&TAIL).unwrap().to_vec()
    }

    /// Sends each segment of a plain capture's only connection as one message.
    pub fn carry(&mut self, plain: &Capture) -> &mut Self {
        let client = plain.segments[0].source;
        for segment in plain.segments.iter().filter(|it| !it.payload.is_empty()) {
            let from = if segment.source == client {
                Client
            } else {
                Broker
            };
            self.message(from, &segment.payload);
        }
        self
    }
}

/// Returns all that each side sent in these Ethernet packets, with its frames unmasked and inflated.
/// The packets must be in order and complete. It shares no code with the program.
pub fn unwrapped(packets: &[Vec<u8>], style: Style) -> Vec<u8> {
    let mut streams = BTreeMap::<_, Vec<u8>>::new();
    for packet in packets {
        if let Some(TransportSlice::Tcp(tcp)) =
            SlicedPacket::from_ethernet(packet).unwrap().transport
        {
            streams
                .entry(tcp.source_port())
                .or_default()
                .extend(tcp.payload());
        }
    }
    streams
        .values()
        .flat_map(|stream| unwrap_stream(stream, style))
        .collect()
}

fn unwrap_stream(stream: &[u8], style: Style) -> Vec<u8> {
    let head_length = memchr::memmem::find(stream, b"\r\n\r\n").unwrap() + 4;
    let (head, mut rest) = stream.split_at(head_length);
    let mut plain = head.to_vec();
    let new_inflater = || Decompress::new_with_window_bits(false, style.window_bits());
    let mut inflater = new_inflater();
    let (mut message, mut is_compressed) = (Vec::new(), false);
    while let Some(&[flags, size]) = rest.split_off(..2) {
        let digits = match size & 0x7f {
            126 => rest.split_off(..2).unwrap(),
            127 => rest.split_off(..8).unwrap(),
            length => &[length][..],
        };
        let length = digits
            .iter()
            .fold(0, |sum, &digit| sum << 8 | usize::from(digit));
        let key = if size < 0x80 {
            &[0][..]
        } else {
            rest.split_off(..4).unwrap()
        };
        let payload = xor(rest.split_off(..length).unwrap(), key);
        if flags & 0x0f >= CLOSE {
            continue;
        }
        message.extend(payload);
        is_compressed |= flags & COMPRESSED != 0;
        if flags & FINAL == 0 {
            continue;
        }
        if is_compressed {
            message.extend(TAIL);
            plain.reserve(message.len() * 1100);
            inflater
                .decompress_vec(&message, &mut plain, FlushDecompress::Sync)
                .unwrap();
        } else {
            plain.extend(&message);
        }
        if style == Style::DeflateEach {
            inflater = new_inflater();
        }
        (message, is_compressed) = (Vec::new(), false);
    }
    plain
}
