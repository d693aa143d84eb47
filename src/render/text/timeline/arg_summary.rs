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
    pub fn of(
        protocol: &Protocol,
        command: &Command<'_>,
        request: Option<&ArgSummary>,
        extent: Extent,
    ) -> ArgSummary {
        let (mut subjects, mut rest, mut identifiers) = (Vec::new(), Vec::new(), Vec::new());
        let setting = |name: &[u8], value: Value<'_>, room| setting(protocol, name, value, room);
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
        command.args.each(|Field { name, value, .. }| {
            match ((protocol.argument_role)(name), value) {
                (ArgumentRole::Bookkeeping | ArgumentRole::Counter, _) => {}
                (ArgumentRole::Reason, _) if reason.is_some() => {}
                (_, Value::Null | Value::Bool(false) | Value::Text(b"") | Value::Bytes(b"")) => {}
                (ArgumentRole::Subject, Value::Text(_)) if !subjects.is_empty() => {
                    subjects.push(setting(name, value, describe::NAME))
                }
                (ArgumentRole::Subject, Value::Text(subject)) => {
                    subjects.push(Text::build(|it| it.wire_within(subject, describe::NAME)))
                }
                (
                    ArgumentRole::Subject
                    | ArgumentRole::Detail
                    | ArgumentRole::Reason
                    | ArgumentRole::Obsolete,
                    Value::Int(0 | -1) | Value::Uint(0),
                ) => {}
                (ArgumentRole::Subject, Value::Map(terminus)) => {
                    subjects.extend(
                        terminus.get("address", |address| setting(name, address, describe::NAME)),
                    );
                }
                (_, Value::Map(fields) | Value::List(fields))
                    if is_introduction || describe::is_empty(fields) => {}
                (ArgumentRole::Identifier, Value::Text(id)) => {
                    identifiers.push(Text::build(|text| {
                        abbreviate(describe::label(text, protocol, name), id)
                    }))
                }
                (ArgumentRole::Quantity, _) => subjects.push(setting(name, value, ROOM)),
                _ if rest.len() == ROOM => is_cut = true,
                (_, Value::Bool(true)) => rest.push(Text::from_wire(name)),
                _ => rest.push(setting(name, value, ROOM)),
            }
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

fn setting(protocol: &Protocol, name: &[u8], value: Value<'_>, room: usize) -> Text {
    let mut text = Text::default();
    value::inline(describe::label(&mut text, protocol, name), value, room);
    text
}

/// Such names differ at their ends.
fn abbreviate<'t>(text: &'t mut Text, id: &[u8]) -> &'t mut Text {
    match id.len() > IDENTIFIER && id.is_ascii() {
        true => text.wire(&id[..8]).put("…").wire(&id[id.len() - 8..]),
        false => text.wire_within(id, describe::NAME),
    }
}
