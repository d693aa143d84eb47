//! A body as text, indented JSON or hex.

use std::ops::ControlFlow::{self, Break, Continue};

use crate::content::{self, Format};
use crate::model::Bodies;
use crate::model::{Body, Message, Value};
use crate::render::text::kit::units::Size;
use crate::render::text::kit::{Extent, Ink, Page, Style, Text, text, value};
use crate::{json, limits};

/// The bytes that the report shows, and the bytes and lines that the view does without `--full`.
const SAMPLE: usize = 200;
const BYTES: usize = 4096;
const LINES: usize = 60;
const HEX_LINES: usize = 16;
/// An object or an array that is no longer than this stays on one line.
const SHORT: usize = 44;

#[derive(Clone, Copy)]
enum Form<'a> {
    Text(&'a [u8]),
    Json(&'a [u8]),
    Hex(&'a [u8]),
}

/// A few words on a body, and its content.
pub fn of(body: &Body<'_>, style: &Style) -> (Text, Text) {
    if style.bodies == Bodies::SizeOnly {
        return (label(body, ""), Text::of(Ink::Dim, "left out by --no-body"));
    }
    with_form(body, style, |format, form, error| {
        let error = error
            .map(|error| text!(Ink::Warning, "{error}"))
            .unwrap_or_default();
        (
            label(body, format),
            Text::join([error, cell(body, form, style)], "\n"),
        )
    })
}

/// For the TUI: the few words, and lines for about `room` bytes of the content.
pub fn lines(body: &Body<'_>, style: &Style, mut room: usize) -> (Text, Vec<Text>) {
    if style.bodies == Bodies::SizeOnly {
        let (label, remark) = of(body, style);
        return (label, vec![remark]);
    }
    with_form(body, style, |format, form, error| {
        let mut lines = Vec::from_iter(error.map(|error| text!(Ink::Warning, "{error}")));
        let end = form.lines(8, &mut |line| {
            lines.push(line.clip(room));
            room = room.saturating_sub(line.size().max(SHORT));
            if room == 0 { Break(()) } else { Continue(()) }
        });
        lines.extend(
            end.is_break()
                .then(|| Text::of(Ink::Dim, "… s saves all of it")),
        );
        (label(body, format), lines)
    })
}

/// Like [`of`], for a body that JMS gives a `value`.
pub fn of_jms(body: &Body<'_>, value: Value<'_>, style: &Style) -> (Text, Text) {
    match style.bodies {
        Bodies::Shown => with_value(value, |form| (label(body, ""), cell(body, form, style))),
        Bodies::SizeOnly => of(body, style),
    }
}

/// Writes under a message's table the whole of a body that is too large for a cell.
pub fn below(message: &Message<'_>, page: &mut Page) {
    let style = page.style.clone();
    if style.bodies == Bodies::SizeOnly || style.extent < Extent::Full {
        return;
    }
    let mut write = |form: Form<'_>| {
        if !form.is_large() {
            return;
        }
        _ = form.lines(16, &mut |line| {
            page.line(line);
            if page.is_broken() {
                Break(())
            } else {
                Continue(())
            }
        });
    };
    if message
        .jms
        .and_then(|jms| jms.get("body", |value| with_value(value, &mut write)))
        .is_none()
    {
        with_form(&message.body, &style, |_, form, _| write(form));
    }
}

/// Completes a phrase on what was cut.
pub fn with_full(style: &Style) -> Text {
    if style.extent == Extent::Brief {
        "with --show messages".into()
    } else {
        "with --full".into()
    }
}

fn label(body: &Body<'_>, format: &'static str) -> Text {
    let mut label = Text::join([text!("{}", Size(body.size)), format.into()], ", ");
    if body.missing > 0 {
        label.put("\n").paint(
            Ink::Warning,
            format_args!("{} not captured", Size(body.missing)),
        );
    } else if body.truncated {
        label.put("\n").paint(Ink::Warning, "cut by a limit");
    }
    label
}

fn with_form<T>(
    body: &Body<'_>,
    style: &Style,
    show: impl FnOnce(&'static str, Form<'_>, Option<&str>) -> T,
) -> T {
    let is_too_costly = style.extent == Extent::Brief && body.bytes.len() > limits::SAMPLE_DECODED;
    match if is_too_costly {
        Ok(None)
    } else {
        content::decode(body)
    } {
        Ok(Some(decoded)) => {
            let format = if decoded.format == Format::Json {
                "JSON"
            } else {
                decoded.format.name()
            };
            with_value(decoded.value(), |form| show(format, form, None))
        }
        raw => {
            let form = Form::of_bytes(body.bytes);
            let format = match form {
                _ if body.bytes.is_empty() => "",
                Form::Hex(_) => "binary",
                _ => "text",
            };
            show(format, form, raw.err().as_deref())
        }
    }
}

fn with_value<T>(value: Value<'_>, show: impl FnOnce(Form<'_>) -> T) -> T {
    match value {
        Value::Text(text) => show(Form::Text(text)),
        Value::Bytes(bytes) | Value::Base64(bytes) => show(Form::of_bytes(bytes)),
        Value::Json(json) => show(Form::Json(json.as_bytes())),
        other => show(Form::Json(json::to_string(other).as_bytes())),
    }
}

fn cell(body: &Body<'_>, form: Form<'_>, style: &Style) -> Text {
    let (bytes, mut cell) = (form.bytes(), Text::default());
    match (style.extent, form) {
        _ if bytes.is_empty() && body.is_whole() => return Text::of(Ink::Dim, "empty"),
        (Extent::Full, _) if form.is_large() => return Text::of(Ink::Dim, "follows the table"),
        (Extent::Brief, Form::Hex(_)) => value::inline(&mut cell, Value::Bytes(bytes), SAMPLE / 4),
        (Extent::Brief, Form::Json(_)) => {
            let lines = bytes[..bytes.len().min(BYTES)]
                .split(|&byte| byte == b'\n')
                .map(<[u8]>::trim_ascii);
            cell.wire_within(&lines.collect::<Vec<_>>().join(&b' '), SAMPLE);
        }
        (Extent::Brief, Form::Text(_)) => _ = cell.wire_within(bytes, SAMPLE),
        (extent, _) => {
            let mut lines = extent.room(if matches!(form, Form::Hex(_)) {
                HEX_LINES
            } else {
                LINES
            });
            let end = form.lines(if style.width >= 116 { 16 } else { 8 }, &mut |line| {
                let room = extent.room(BYTES).saturating_sub(cell.size());
                if lines == 0 || room == 0 {
                    return Break(());
                }
                lines -= 1;
                cell.separate("\n").append(&line.clip(room));
                if line.width() > room {
                    Break(())
                } else {
                    Continue(())
                }
            });
            if end.is_break() {
                cell.put("\n").paint(
                    Ink::Dim,
                    format_args!("… all {} with --full", Size(bytes.len() as u64)),
                );
            }
        }
    }
    cell
}

type Emit<'e> = &'e mut dyn FnMut(&Text) -> ControlFlow<()>;

impl<'a> Form<'a> {
    /// Text is what starts as UTF-8 with few controls. Anything else in it is escaped all the same.
    fn of_bytes(bytes: &'a [u8]) -> Self {
        let start = &bytes[..bytes.len().min(BYTES)];
        let is_utf8 = str::from_utf8(start).map_or_else(
            |it| it.error_len().is_none() && it.valid_up_to() > 8,
            |_| true,
        );
        let controls = start
            .iter()
            .filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace())
            .count();
        if is_utf8 && controls * 8 <= start.len() && !start.contains(&0) {
            Form::Text(bytes)
        } else {
            Form::Hex(bytes)
        }
    }

    fn bytes(self) -> &'a [u8] {
        let (Form::Text(bytes) | Form::Json(bytes) | Form::Hex(bytes)) = self;
        bytes
    }

    fn is_large(self) -> bool {
        self.bytes().len() > limits::BODY_IN_A_CELL
    }

    /// `across` is the number of bytes in a line of hex.
    fn lines(self, across: usize, emit: Emit<'_>) -> ControlFlow<()> {
        match self {
            Form::Json(json) => indent(json, emit),
            Form::Text(text) => text
                .split(|&byte| byte == b'\n')
                .flat_map(pieces)
                .try_for_each(|line| emit(&Text::from_wire(line))),
            Form::Hex(bytes) => bytes
                .chunks(across)
                .enumerate()
                .try_for_each(|(index, bytes)| {
                    let mut line = Text::default();
                    value::hex_line(&mut line, index * across, bytes, across);
                    emit(&line)
                }),
        }
    }
}

/// A line of any length, in pieces that are cheap to escape. They break between characters.
fn pieces(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(line);
    std::iter::from_fn(move || {
        let line = rest?;
        let starts = |at: &usize| line.get(*at).is_none_or(|byte| byte & 0xc0 != 0x80);
        let end = (limits::BODY_IN_A_CELL..)
            .take(4)
            .find(starts)
            .unwrap_or(limits::BODY_IN_A_CELL);
        let (piece, after) = line.split_at(end.min(line.len()));
        rest = Some(after).filter(|after| !after.is_empty());
        Some(piece)
    })
}

/// Works on the tokens of valid JSON, so that numbers and the order of keys stay as they were sent.
fn indent(json: &[u8], emit: Emit<'_>) -> ControlFlow<()> {
    let (mut line, mut depth, mut inline) = (Text::default(), 0usize, 0usize);
    let mut break_line = |line: &mut Text, depth: usize| {
        emit(line)?;
        line.clear();
        line.spaces(2 * depth.min(20));
        Continue(())
    };
    let mut rest = json.trim_ascii();
    while let Some(&first) = rest.first() {
        let (token, after) = rest.split_at(token_length(rest));
        let after = after.trim_ascii_start();
        match first {
            b'{' | b'[' if inline > 0 || is_short(rest) => inline += 1,
            b'}' | b']' if inline > 0 => inline -= 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => {
                depth = depth.saturating_sub(1);
                break_line(&mut line, depth)?;
            }
            _ => {}
        }
        for (index, piece) in pieces(token).enumerate() {
            if index > 0 {
                break_line(&mut line, 0)?;
            }
            match after.first() {
                Some(b':') => line.ink(Ink::Accent).wire(piece).ink(Ink::Plain),
                _ => line.wire(piece),
            };
        }
        match first {
            b'{' | b'[' | b',' if inline == 0 => break_line(&mut line, depth)?,
            b',' | b':' => _ = line.put(" "),
            _ => {}
        }
        rest = after;
    }
    break_line(&mut line, 0)
}

fn token_length(json: &[u8]) -> usize {
    let is_delimiter = |byte: &u8| b"{}[],:".contains(byte) || byte.is_ascii_whitespace();
    let mut escaped = false;
    let end = match json {
        [b'"', string @ ..] => {
            let closes = |&byte: &u8| {
                let was_escaped = escaped;
                escaped = !was_escaped && byte == b'\\';
                !was_escaped && byte == b'"'
            };
            string.iter().position(closes).map(|at| at + 2)
        }
        _ => json.iter().position(is_delimiter).map(|at| at.max(1)),
    };
    end.unwrap_or(json.len())
}

/// Returns whether the object or array at the start ends soon.
fn is_short(json: &[u8]) -> bool {
    let (mut rest, mut depth) = (&json[..json.len().min(SHORT)], 0);
    while let Some(first) = rest.first() {
        depth += i32::from(b"{[".contains(first)) - i32::from(b"}]".contains(first));
        if depth == 0 {
            return true;
        }
        rest = &rest[token_length(rest)..];
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_indented_and_otherwise_as_sent() {
        let json = br#" {"z":1.10,"quote":"a\"},[\\","items":[{"n":12345678901234567890123},[]],"empty":{}}"#;
        let mut lines = Vec::new();
        _ = indent(json, &mut |line| {
            lines.push(line.plain());
            Continue(())
        });
        let items = r#"  "items": [{"n": 12345678901234567890123}, []],"#;
        assert_eq!(
            lines,
            [
                "{",
                r#"  "z": 1.10,"#,
                r#"  "quote": "a\"},[\\","#,
                items,
                r#"  "empty": {}"#,
                "}"
            ]
        );
    }
}
