//! A command's arguments in a few words. The commands view has them all.

use crate::model::*;
use crate::render::text::kit::{Extent, Text, describe, value};

/// The room for all words in bytes, and for a name that a program made up.
const ROOM: usize = 72;
const IDENTIFIER: usize = 22;

#[derive(Clone, Default)]
pub struct ArgSummary {
    words: Vec<Text>,
    is_cut: bool,
}

impl ArgSummary {
    /// A reply's summary leaves out what only repeats its `request`.
    pub fn of(command: &Command<'_>, request: Option<&ArgSummary>, extent: Extent) -> ArgSummary {
        let (mut subjects, mut rest, mut identifiers) = (Vec::new(), Vec::new(), Vec::new());
        if extent == Extent::Full {
            command
                .args
                .each(|field| rest.push(setting(field.name, field.value, usize::MAX)));
            return ArgSummary {
                words: rest,
                is_cut: false,
            };
        }
        let reason = describe::reason_of(command);
        subjects.extend(reason.map(|it| {
            describe::reason(
                &Reason {
                    culprit: None,
                    ..it
                },
                2 * describe::NAME,
            )
        }));
        subjects.extend(describe::software(command));
        let is_introduction = command
            .effects
            .iter()
            .any(|effect| matches!(effect, Effect::Introduced { .. }));
        let mut is_cut = false;
        command
            .args
            .each(|Field { name, value, .. }| match (role(name), value) {
                (Role::Bookkeeping, _) => {}
                _ if reason.is_some() && describe::is_part_of_reason(name) => {}
                (_, Value::Null | Value::Bool(false) | Value::Text(b"") | Value::Bytes(b"")) => {}
                (Role::Subject, Value::Text(_)) if !subjects.is_empty() => {
                    subjects.push(setting(name, value, describe::NAME))
                }
                (Role::Subject, Value::Text(subject)) => {
                    subjects.push(Text::build(|it| it.wire_within(subject, describe::NAME)))
                }
                (Role::Subject | Role::Detail, Value::Int(0 | -1) | Value::Uint(0)) => {}
                (Role::Subject, Value::Map(terminus)) => {
                    subjects.extend(
                        terminus.get("address", |address| setting(name, address, describe::NAME)),
                    );
                }
                (_, Value::Map(fields) | Value::List(fields))
                    if is_introduction || describe::is_empty(fields) => {}
                (Role::Identifier, Value::Text(id)) => identifiers.push(Text::build(|text| {
                    abbreviate(describe::label(text, name), id)
                })),
                (Role::Quantity, _) => subjects.push(setting(name, value, ROOM)),
                _ if rest.len() == ROOM => is_cut = true,
                (_, Value::Bool(true)) => rest.push(Text::from_wire(name)),
                _ => rest.push(setting(name, value, ROOM)),
            });
        let is_news = |word: &Text| request.is_none_or(|request| !request.words.contains(word));
        let mut words: Vec<_> = subjects.into_iter().filter(is_news).collect();
        let mut used: usize = words.iter().map(Text::size).sum();
        for word in rest.into_iter().chain(identifiers).filter(is_news) {
            is_cut |= used >= ROOM;
            used += word.width() + 1;
            words.extend((!is_cut).then_some(word));
        }
        ArgSummary { words, is_cut }
    }

    pub fn text(&self) -> Text {
        Text::join(
            self.words
                .iter()
                .cloned()
                .chain(self.is_cut.then(|| "…".into())),
            " ",
        )
    }
}

enum Role {
    /// What the command is about.
    Subject,
    /// Worth knowing even when it is zero.
    Quantity,
    Identifier,
    Detail,
    /// Only keeps the two sides in step.
    Bookkeeping,
}

fn role(name: &[u8]) -> Role {
    match name {
        b"type" | b"queue" | b"exchange" | b"topic" | b"destination" | b"source" | b"target"
        | b"virtual_host" => Role::Subject,
        b"prefetch_count" | b"link_credit" | b"message_count" | b"heartbeat" | b"idle_time_out" => {
            Role::Quantity
        }
        b"consumer_tag" | b"name" => Role::Identifier,
        b"version_major"
        | b"version_minor"
        | b"locale"
        | b"locales"
        | b"opaque"
        | b"length"
        | b"role"
        | b"handle"
        | b"handle_max"
        | b"remote_channel"
        | b"next_incoming_id"
        | b"next_outgoing_id"
        | b"incoming_window"
        | b"outgoing_window"
        | b"delivery_count"
        | b"snd_settle_mode"
        | b"rcv_settle_mode"
        | b"command_id"
        | b"connection_id"
        | b"transaction_id"
        | b"last_delivered_sequence_id"
        | b"correlation_id"
        | b"response_required"
        | b"offered_capabilities"
        | b"desired_capabilities" => Role::Bookkeeping,
        _ if name.ends_with(b"_properties") => Role::Bookkeeping,
        _ if name.ends_with(b"_id") => Role::Identifier,
        _ => Role::Detail,
    }
}

fn setting(name: &[u8], value: Value<'_>, room: usize) -> Text {
    let mut text = Text::default();
    value::inline(describe::label(&mut text, name), value, room);
    text
}

/// Such names differ at their ends.
fn abbreviate<'t>(text: &'t mut Text, id: &[u8]) -> &'t mut Text {
    match id.len() > IDENTIFIER && id.is_ascii() {
        true => text.wire(&id[..8]).put("…").wire(&id[id.len() - 8..]),
        false => text.wire_within(id, describe::NAME),
    }
}
