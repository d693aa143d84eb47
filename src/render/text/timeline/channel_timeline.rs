//! Folds one channel's commands into steps.
//!
//! A *run* is the steps since the latest pause, alarm or change of setup. A command that is like one of
//! them is counted there, so that deliveries and acks that alternate take a line each.

use std::hash::{BuildHasher, Hash, Hasher};

use super::step::{FoldKey, PAUSE, Step, is_setup};
use crate::model::*;
use crate::render::text::kit::units::Counted;
use crate::render::text::kit::{Extent, Ink, RowBlock, Style, Text, describe, text};

/// How far back a reply looks for its request, and a command for its like.
pub const REACH: usize = 16;

#[derive(Clone)]
pub struct ChannelTimeline {
    pub channel: Option<u16>,
    pub title: Text,
    pub steps: Vec<Step>,
    /// Findings and endings, each with the packet that it follows.
    pub marks: Vec<(u64, Text)>,
    pub blame: Option<Severity>,
    pub commands: u64,
    pub is_beyond_login: bool,
    /// How many of the latest steps are the run.
    run: usize,
    /// Setup is part of the run, as with a commit after every publish.
    looping: bool,
    /// The latest two pauses. A third like them is the channel's pace, and no news.
    pauses: [Span; 2],
    protocol: &'static Protocol,
    pub latest: Option<Stamp>,
    /// For each side, the step of the latest command that a message may follow.
    carriers: Sides<Option<usize>>,
}

impl ChannelTimeline {
    pub fn new(connection: &Connection, channel: Option<u16>) -> ChannelTimeline {
        ChannelTimeline {
            channel,
            title: describe::connection(connection, channel),
            steps: Vec::new(),
            marks: Vec::new(),
            blame: None,
            commands: 0,
            is_beyond_login: false,
            run: 0,
            looping: false,
            pauses: [Span::ZERO; 2],
            protocol: connection.opening.protocol,
            latest: None,
            carriers: Sides::default(),
        }
    }

    pub fn command(
        &mut self,
        origin: &Origin<'_>,
        command: &Command<'_>,
        notes: &CommandNotes<'_>,
        extent: Extent,
    ) {
        let (stamp, folds) = (origin.stamp, extent < Extent::Full);
        let is_setup = is_setup(command.purpose);
        let fails =
            describe::reason_of(command).is_some_and(|reason| reason.trouble != Trouble::None);
        let notable = fails || notes.alarm.is_some();
        self.commands += 1;
        self.is_beyond_login |= !is_login(command.purpose);
        if let Some(request) = notes.request.filter(|_| folds && is_setup && !notable)
            && let Some(step) = self.step_of(request, !origin.from)
        {
            return step.answer(
                stamp.since(request.stamp),
                origin.connection.opening.protocol,
                command,
                extent,
            );
        }

        let delta = self.latest.replace(stamp).map(|latest| stamp.since(latest));
        let pause = delta.filter(|&delta| delta >= PAUSE && self.is_out_of_pace(delta));
        let variety = if is_setup {
            digest(origin.connection.opening.protocol, command.args)
        } else {
            outcome(command)
        };
        let alarm = notes.alarm.map_or(0, |(code, _)| code as u64 + 1);
        let fold_key = FoldKey {
            from: origin.from,
            variety: variety ^ alarm << 8 ^ u64::from(fails) << 16,
            method: command.method,
        };
        // A refusal that recurs is part of the flow. It must stay below the message that it refuses.
        let recurs = command.purpose == Purpose::Settle
            && self
                .steps
                .iter()
                .rev()
                .take(REACH)
                .any(|step| step.fold_key == fold_key);
        let stands_out = is_setup || notable && !recurs;
        let like = if folds && pause.is_none() {
            self.like(fold_key, stands_out)
        } else {
            None
        };
        let index = like.unwrap_or_else(|| {
            if pause.is_some() || stands_out || self.is_after_settling(command.purpose) {
                (self.run, self.looping) = (0, false);
            }
            let mut step = Step::new(
                fold_key,
                origin.connection.opening.protocol,
                stamp,
                command,
                notes,
                extent,
            );
            (step.delta, step.notable) = (delta, notable);
            self.steps.push(step);
            self.run = REACH.min(self.run + 1);
            self.steps.len() - 1
        });
        self.count_in(index, origin, command, notes);
    }

    fn count_in(
        &mut self,
        index: usize,
        origin: &Origin<'_>,
        command: &Command<'_>,
        notes: &CommandNotes<'_>,
    ) {
        let [step, later @ ..] = &mut self.steps[index..] else {
            return;
        };
        step.add(origin.stamp, notes);
        later.iter_mut().for_each(|step| step.overlaps = true);
        if matches!(command.purpose, Purpose::Publish | Purpose::Deliver) {
            self.carriers[origin.from] = Some(index);
        }
    }

    pub fn message(&mut self, from: Side, message: &Message<'_>, notes: &MessageNotes<'_>) {
        if let Some(step) = self.carriers[from].and_then(|index| self.steps.get_mut(index)) {
            step.carry(message, notes);
        }
    }

    fn step_of(&mut self, request: Request, from: Side) -> Option<&mut Step> {
        let made = |step: &&mut Step| {
            (step.fold_key.method, step.fold_key.from) == (request.method, from)
                && (step.first.packet..=step.last.packet).contains(&request.stamp.packet)
        };
        // Of requests that shared a packet, the earliest is answered first.
        let start = self.steps.len().saturating_sub(REACH);
        self.steps[start..]
            .iter_mut()
            .filter(made)
            .min_by_key(|step| step.is_answered())
    }

    fn is_out_of_pace(&mut self, pause: Span) -> bool {
        let [older, newer] = self.pauses;
        self.pauses = [newer, pause];
        pause.0 / 2 > older.min(newer).0
    }

    /// The ack that ends a wait keeps its own line, apart from the traffic that it sets off.
    fn is_after_settling(&self, purpose: Purpose) -> bool {
        let is_settling = self.run == 1
            && self
                .steps
                .last()
                .is_some_and(|step| step.purpose == Purpose::Settle);
        is_settling && purpose != Purpose::Settle
    }

    /// The step to count a command in. One that `stands_out` is folded only from its third time on.
    fn like(&mut self, fold_key: FoldKey, stands_out: bool) -> Option<usize> {
        let count = self.steps.len();
        let mut likes = (count.saturating_sub(REACH)..count)
            .rev()
            .filter(|&at| self.steps[at].fold_key == fold_key);
        let latest = likes.next()?;
        if latest + self.run >= count && (!stands_out || self.looping || latest + 1 == count) {
            return Some(latest);
        }
        let is_steady = self.steps[latest + 1..]
            .iter()
            .all(|step| step.delta < Some(PAUSE));
        likes.next().filter(|_| stands_out && is_steady)?;
        (self.run, self.looping) = (count - latest, true);
        Some(latest)
    }

    /// Takes out a step that is out of reach, or any once the channel timeline is complete.
    pub fn hide(&mut self, index: usize) {
        let hidden = self.steps.remove(index);
        self.steps[index].hidden_before += hidden.hidden_before + hidden.commands();
        self.carriers.0.iter_mut().for_each(|it| {
            *it = it
                .filter(|&at| at != index)
                .map(|at| at - usize::from(at > index))
        });
    }

    /// Takes out the steps that are out of reach.
    pub fn retire(&mut self, style: &Style) -> RowBlock {
        let count = self.steps.len() - REACH;
        let rows = self.rows(count, style);
        self.steps.drain(..count);
        self.carriers
            .0
            .iter_mut()
            .for_each(|it| *it = it.and_then(|at| at.checked_sub(count)));
        rows
    }

    /// The title, and then the marks.
    pub fn head(&self) -> RowBlock {
        let mut rows = RowBlock::default();
        rows.push(0, [&self.title]);
        self.marks
            .iter()
            .for_each(|(packet, mark)| rows.push(*packet, [mark]));
        rows
    }

    /// The first `count` steps, each under the number of its packet.
    pub fn rows(&self, count: usize, style: &Style) -> RowBlock {
        let mut rows = RowBlock::default();
        for (index, step) in self.steps.iter().enumerate().take(count) {
            if step.hidden_before > 0 {
                rows.push(
                    0,
                    [&text!(
                        Ink::Dim,
                        "⋮ {}",
                        Counted(step.hidden_before, "command")
                    )],
                );
            }
            let bracket = match (
                step.overlaps,
                self.steps.get(index + 1).is_some_and(|next| next.overlaps),
            ) {
                (false, false) => " ",
                (false, true) => "╭",
                (true, true) => "│",
                (true, false) => "╰",
            };
            rows.push(
                step.first.packet,
                &step.cells(bracket, self.protocol, style),
            );
        }
        rows
    }

    /// Hides steps until `room` are left. Those at and before trouble stay longest, then the ends.
    pub fn cut_to(&mut self, room: usize) {
        while self.steps.len() > room.max(1) {
            let is_marked = |at: usize| {
                let next = self
                    .steps
                    .get(at + 1)
                    .map_or(u64::MAX, |next| next.first.packet);
                self.marks
                    .iter()
                    .any(|(packet, _)| (self.steps[at].first.packet..next).contains(packet))
            };
            let is_trouble = |at: usize| self.steps[at].notable || is_marked(at);
            let last = self.steps.len() - 1;
            let worth = |&at: &usize| {
                let step = &self.steps[at];
                // A cut takes a line of its own, unless it joins another.
                let is_lone = step.hidden_before == 0 && self.steps[at + 1].hidden_before == 0;

                (
                    is_trouble(at),
                    is_trouble(at + 1),
                    !is_setup(step.purpose),
                    is_lone,
                    at.abs_diff(last / 2),
                )
            };
            self.hide((0..last).min_by_key(worth).unwrap_or(0));
        }
    }
}

/// Returns whether it only starts, keeps up or ends the connection.
pub fn is_login(purpose: Purpose) -> bool {
    matches!(purpose, Purpose::Connection | Purpose::KeepAlive)
}

/// Keeps a reject that requeues apart from one that does not, and each outcome of a disposition.
fn outcome(command: &Command<'_>) -> u64 {
    match command.effects.first() {
        Some(Effect::Settled(settle)) => {
            2 + ((settle.outcome as u64) << 1 | u64::from(settle.requeue == Some(true)))
        }
        _ => 0,
    }
}

/// Numbers that only count requests or transactions are left out, or no request would be like another.
fn digest(protocol: &Protocol, fields: &dyn Fields) -> u64 {
    let mut hasher = foldhash::fast::FixedState::default().build_hasher();
    fields.each(|field| match field.value {
        _ if (protocol.argument_role)(field.name) == ArgumentRole::Counter => {}
        Value::Null => {}
        Value::Bool(it) => it.hash(&mut hasher),
        Value::Int(it) => it.hash(&mut hasher),
        Value::Uint(it) => it.hash(&mut hasher),
        Value::Float(it) => it.to_bits().hash(&mut hasher),
        Value::Double(it) => it.to_bits().hash(&mut hasher),
        Value::Text(it) | Value::Bytes(it) | Value::Base64(it) => it.hash(&mut hasher),
        Value::Json(it) => it.hash(&mut hasher),
        Value::List(it) | Value::Map(it) => (field.name, digest(protocol, it)).hash(&mut hasher),
    });
    hasher.finish()
}
