//! One message's way, and the words for it.

use super::{duration, name};
use crate::model::*;
use crate::render::text::kit::units::Size;
use crate::render::text::kit::{Extent, Ink, Page, Style, Text, describe, text, tree, value};
use crate::views::tally::{Activity, Client};

/// How many bytes of headers or a body are shown to tell which message it is.
const GLIMPSE: usize = 160;

/// The kinds of row, as a spool keeps them.
const HEAD: u64 = 0;
const CONTENT: u64 = 1;
const STEP: u64 = 2;
const LAST_STEP: u64 = 3;

pub struct Journey {
    /// Of the message that it starts with.
    pub id: MessageId,
    start: Stamp,
    head: Vec<Text>,
    glimpse: Vec<Text>,
    pub steps: Vec<Step>,
    pub matched_by: Option<MatchedBy>,
    pub awaits_confirm: bool,
    /// Its publish is here, so a lack of deliveries is worth a word.
    is_whole: bool,
}

pub struct Step {
    stamp: Stamp,
    what: Text,
    /// How it came to be delivered again.
    cause: Text,
    fate: Fate,
}

enum Fate {
    /// It is the answer to a publish, or a late one to a delivery.
    Answer,
    /// It is a return or a refusal.
    TurnedAway,
    Pending(Acks),
    Settled(Text),
}

/// What keeps a journey from going on.
#[derive(Clone, Copy)]
pub enum Ending {
    Capture,
    Window,
}

impl Journey {
    fn new(id: MessageId, start: Stamp, head: Vec<Text>) -> Journey {
        let (glimpse, steps) = Default::default();
        Journey {
            id,
            start,
            head,
            glimpse,
            steps,
            matched_by: None,
            awaits_confirm: false,
            is_whole: false,
        }
    }

    pub fn published(
        origin: &Origin<'_>,
        message: &Message<'_>,
        notes: &MessageNotes<'_>,
        style: &Style,
    ) -> Journey {
        let mut way = describe::client(&Client::of(origin));
        way.put(" ")
            .paint(Ink::Publish, "─▶")
            .put(" ")
            .append(&route(message));
        let head = vec![
            label(message, notes.id, style),
            way,
            text!("{}", Size(message.body.size)),
            moment(origin.stamp, style),
        ];
        Journey {
            glimpse: glimpse(message, style),
            awaits_confirm: notes.acks == Acks::Manual,
            is_whole: true,
            ..Journey::new(notes.id, origin.stamp, head)
        }
    }

    /// One that starts at a delivery or a return.
    pub fn joined(
        origin: &Origin<'_>,
        message: &Message<'_>,
        notes: &MessageNotes<'_>,
        is_continued: bool,
        style: &Style,
    ) -> Journey {
        let (id, start) = notes
            .published
            .map_or((notes.id, origin.stamp), |it| (it.id, it.stamp));
        let why = match notes.published {
            None => "(publish not seen)",
            Some(_) if is_continued => "(continued)",
            Some(_) => "(publish not selected)",
        };
        let size = text!("{}", Size(message.body.size));
        let head = vec![
            label(message, id, style),
            route(message),
            size,
            moment(start, style),
            text!(Ink::Dim, "{why}"),
        ];
        Journey {
            glimpse: glimpse(message, style),
            ..Journey::new(id, start, head)
        }
    }

    /// One that starts at a settlement.
    pub fn settled(settlement: &Settlement<'_>, is_continued: bool, style: &Style) -> Journey {
        let why = if is_continued {
            "(continued)"
        } else {
            "(message not selected)"
        };
        let head = vec![
            text!(Ink::Strong, "#{}", settlement.message.0),
            moment(settlement.sent, style),
            text!(Ink::Dim, "{why}"),
        ];
        Journey::new(settlement.message, settlement.sent, head)
    }

    /// Each with its kind, for [`draw`].
    pub fn rows(&self, ending: Ending, width: usize) -> impl Iterator<Item = (u64, Vec<Text>)> {
        let seen = match ending {
            Ending::Capture => "seen",
            Ending::Window => "so far",
        };
        let offsets: Vec<_> = self
            .steps
            .iter()
            .map(|step| duration(step.stamp.since(self.start)))
            .collect();
        let widest = offsets.iter().map(Text::width).max().unwrap_or(0);
        let row = |(step, offset): (&Step, &Text)| {
            let fate = match &step.fate {
                Fate::Settled(words) => words.clone(),
                Fate::Pending(Acks::Manual) => text!(Ink::Warning, "no ack {seen}"),
                Fate::Pending(Acks::Automatic) => text!(Ink::Dim, "auto-ack"),
                Fate::Pending(Acks::Batched) => text!(Ink::Dim, "no ack {seen}"),
                Fate::Pending(Acks::Unknown) | Fate::Answer | Fate::TurnedAway => Text::default(),
            };
            let offset =
                Text::build(|text| text.spaces(widest - offset.width()).put("+").append(offset));
            let packet = text!(Ink::Dim, "pkt {}", step.stamp.packet);
            vec![
                offset,
                step.what.clone(),
                packet,
                Text::join([step.cause.clone(), fate], ", "),
            ]
        };
        let mut steps: Vec<_> = self.steps.iter().zip(&offsets).map(row).collect();
        tree::align(&mut steps, width * 3 / 2);

        let went_nowhere = self.is_whole
            && self
                .steps
                .iter()
                .all(|step| matches!(step.fate, Fate::Answer));
        let lacks = match (self.awaits_confirm, went_nowhere) {
            (true, true) => Some(text!(Ink::Warning, "no confirm and no delivery {seen}")),
            (true, false) => Some(text!(Ink::Warning, "no confirm {seen}")),
            (false, true) => Some(text!(Ink::Dim, "no delivery {seen}")),
            (false, false) => None,
        };
        steps.extend(lacks.map(|lacks| vec![lacks]));

        let matched = self
            .matched_by
            .map(|by| text!(Ink::Dim, "(matched by {by})"));
        let head = (HEAD, self.head.iter().cloned().chain(matched).collect());
        let body = self
            .glimpse
            .iter()
            .map(|line| (CONTENT, vec![line.clone()]));
        let last = steps.pop().map(|cells| (LAST_STEP, cells));
        [head]
            .into_iter()
            .chain(body)
            .chain(steps.into_iter().map(|cells| (STEP, cells)))
            .chain(last)
    }
}

pub fn draw((kind, cells): (u64, Vec<Text>), page: &mut Page) {
    match kind {
        HEAD => tree::root(page, &cells, true),
        CONTENT => page.clipped(
            &Text::build(|text| text.put(tree::stem(false)).append(&Text::join(cells, "")))
                .in_ink(Ink::Dim),
        ),
        _ => tree::branch(page, tree::fork(kind == LAST_STEP), &cells),
    }
}

impl Step {
    /// A delivery, or a return with the broker's reason.
    pub fn arrival(
        origin: &Origin<'_>,
        message: &Message<'_>,
        notes: &MessageNotes<'_>,
        why: Option<Text>,
        style: &Style,
    ) -> Step {
        if message.kind == Kind::Return {
            let what =
                Text::join(["returned".into(), why.unwrap_or_default()], ": ").in_ink(Ink::Warning);
            return Step {
                stamp: origin.stamp,
                what,
                cause: Text::default(),
                fate: Fate::TurnedAway,
            };
        }
        let queue = notes
            .queue
            .map(|queue| name(queue, style))
            .unwrap_or_default();
        let what = Text::join(
            [
                queue,
                text!(Ink::Deliver, "─▶"),
                describe::client(&Client::of(origin)),
            ],
            " ",
        );
        let death = message.death.map(|Death { queue, reason, .. }| {
            let mut text = Text::join(["dead-lettered".into(), name(queue, style)], " from ");
            text.put(" (").append(&name(reason, style)).put(")");
            text
        });
        let causes = death
            .into_iter()
            .chain(message.redelivered.then(|| "redelivered".into()));
        let cause = Text::join(causes.map(|cause| cause.in_ink(Ink::Warning)), ", ");
        Step {
            stamp: origin.stamp,
            what,
            cause,
            fate: Fate::Pending(notes.acks),
        }
    }

    /// A settlement that is a step of its own.
    pub fn answer(origin: &Origin<'_>, settlement: &Settlement<'_>) -> Step {
        let mut what = verb(settlement);
        if settlement.consumer.is_some() || settlement.queue.is_some() {
            what.put(" by ")
                .append(&describe::client(&Client::of(origin)));
        }
        Step {
            stamp: origin.stamp,
            what,
            cause: requeued(settlement).trim_start_matches(", ").into(),
            fate: if Activity::of(&Record::Settlement(*origin, settlement)) == [Activity::Refused] {
                Fate::TurnedAway
            } else {
                Fate::Answer
            },
        }
    }

    pub fn settle(&mut self, origin: &Origin<'_>, settlement: &Settlement<'_>) {
        let mut words = verb(settlement);
        words
            .put(" in ")
            .append(&duration(origin.stamp.since(settlement.sent)));
        words
            .paint(Ink::Dim, format_args!(", pkt {}", origin.stamp.packet))
            .put(requeued(settlement));
        self.fate = Fate::Settled(words);
    }
}

fn verb(settlement: &Settlement<'_>) -> Text {
    let (ink, verb) = match settlement.outcome {
        Outcome::Ack => (Ink::Good, "acked"),
        Outcome::Nack => (Ink::Warning, "nacked"),
        Outcome::Reject => (Ink::Warning, "rejected"),
        Outcome::Release => (Ink::Warning, "released"),
        Outcome::Modify => (Ink::Warning, "modified"),
        Outcome::Confirm => (Ink::Good, "confirmed"),
        Outcome::ConfirmNack => (Ink::Warning, "refused by the broker"),
        Outcome::ConfirmUnroutable => (Ink::Warning, "refused as unroutable"),
    };
    Text::of(ink, verb)
}

fn requeued(settlement: &Settlement<'_>) -> &'static str {
    match settlement.requeue {
        Some(true) => ", requeued",
        Some(false) => ", not requeued",
        None => "",
    }
}

/// The sender's id for it, or else ours.
fn label(message: &Message<'_>, id: MessageId, style: &Style) -> Text {
    let own = message.message_id.filter(|own| !own.is_empty());
    own.map_or_else(|| text!("#{}", id.0), |own| name(own, style))
        .in_ink(Ink::Strong)
}

fn route(message: &Message<'_>) -> Text {
    match message.route {
        Route {
            exchange: Some([]),
            key: [],
        } => "(default)".into(),
        Route {
            exchange: None,
            key: [],
        } => "(address not captured)".into(),
        route => describe::route(route),
    }
}

fn moment(stamp: Stamp, style: &Style) -> Text {
    let mut text = style.clock.moment(stamp, 3);
    text.paint(Ink::Dim, format_args!(" pkt {}", stamp.packet));
    text
}

/// The start of its headers and of its body, for a message that has no id to be known by.
fn glimpse(message: &Message<'_>, style: &Style) -> Vec<Text> {
    if message.message_id.is_some() && style.extent != Extent::Full {
        return Vec::new();
    }
    let line = |title: &'static str, value: Value<'_>| {
        let mut text = Text::from(title);
        value::inline(&mut text, value, GLIMPSE);
        text
    };
    let headers = message.properties.get("headers", |headers| match headers {
        Value::Map(fields) if !describe::is_empty(fields) => Some(line("headers ", headers)),
        _ => None,
    });
    let body = match (message.body.value, message.body.bytes) {
        _ if style.bodies == Bodies::SizeOnly => None,
        (Some(structured), _) => Some(line("body ", structured)),
        (None, bytes @ [_, ..]) if str::from_utf8(bytes).is_ok() => Some(Text::build(|text| {
            text.put("body ").wire_within(bytes, GLIMPSE)
        })),
        _ => None,
    };
    headers.flatten().into_iter().chain(body).collect()
}
