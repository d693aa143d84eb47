//! Folds one channel's commands into steps.
//!
//! The *run* is the steps since the latest pause, problem or change of setup. A command that is
//! like one of them is counted there, so that deliveries and acks that alternate take a line each.

use super::fold_key::{FoldKey, Problems};
use super::parts::Part;
use super::rows::{Annotation, Interleaving, Row};
use super::step::{PAUSE, Step};
use super::{is_connection_upkeep, is_setup};
use crate::model::{
    Command, CommandNotes, Connection, Message, MessageNotes, Origin, Protocol, Purpose, Request,
    Severity, Side, Sides, Span, Stamp,
};
use crate::views::{ChannelLabel, Extent};

/// How many of the latest steps are searched for a reply's request, or for a step to fold into.
const LOOKBACK: usize = 16;
/// A timeline with this many steps has to give some up.
const MOST_STEPS: usize = 3 * LOOKBACK;
/// The report keeps this many of a channel's first steps, which show how it was set up.
const OPENING_STEPS: usize = LOOKBACK / 2;

/// The steps of one channel. A *step* is a command with its reply, or several commands that are
/// alike.
#[derive(Clone)]
pub struct ChannelTimeline {
    pub label: ChannelLabel,
    pub steps: Vec<Step>,
    pub annotations: Vec<Annotation>,
    /// The severity of the worst warning or error that was put on it.
    pub worst_finding: Option<Severity>,
    /// How many commands it has had, with the replies.
    pub commands: u64,
    /// Some command did more than open the connection, keep it alive or close it.
    pub is_beyond_login: bool,
    /// The latest command, not counting replies that are shown beside their requests.
    pub latest_command: Option<Stamp>,
    extent: Extent,
    protocol: &'static Protocol,
    /// How many of the latest steps are the run.
    run_length: usize,
    /// The channel repeats a cycle that includes setup or a problem, as when a commit follows every
    /// publish. Such commands then join the run, and do not start a new one.
    is_looping: bool,
    /// The lengths of the latest two pauses, the older first.
    recent_pauses: [Span; 2],
    /// For each side, the index of the step with its latest command that a message may follow.
    message_steps: Sides<Option<usize>>,
}

/// How readily a command is folded.
#[derive(Clone, Copy, PartialEq)]
enum Prominence {
    /// It is part of the flow of messages, and is folded into any like step in the run.
    Routine,
    /// It is setup or has a problem, and normally starts a new run.
    StandsOut,
}

impl ChannelTimeline {
    pub fn new(connection: &Connection, channel: Option<u16>, extent: Extent) -> Self {
        ChannelTimeline {
            label: ChannelLabel::new(connection, channel),
            steps: Vec::new(),
            annotations: Vec::new(),
            worst_finding: None,
            commands: 0,
            is_beyond_login: false,
            latest_command: None,
            extent,
            protocol: connection.opening.protocol,
            run_length: 0,
            is_looping: false,
            recent_pauses: [Span::ZERO; 2],
            message_steps: Sides::default(),
        }
    }

    /// Adds a command: as the reply to a step, as one more of a step, or as a new step.
    #[inline(always)]
    pub fn command(
        &mut self,
        origin: &Origin<'_>,
        command: &Command<'_>,
        notes: &CommandNotes<'_>,
    ) {
        self.commands += 1;
        self.is_beyond_login |= !is_connection_upkeep(command.purpose);
        let may_fold = self.extent < Extent::Full;
        let problems = Problems::of(command, notes);

        // A successful reply to a setup command goes beside its request.
        if let Some(request) = notes.request
            && may_fold
            && is_setup(command.purpose)
            && !problems.any()
            && let Some(index) = self.step_of_request(request, !origin.from)
        {
            let wait = origin.stamp.since(request.stamp);
            self.steps[index].add_reply(wait, self.protocol, command, self.extent);
            return;
        }

        let previous = self.latest_command.replace(origin.stamp);
        let delta = previous.map(|previous| origin.stamp.since(previous));
        let ends_run = delta.is_some_and(|delta| delta >= PAUSE && self.note_pause(delta));
        let fold_key = FoldKey::of(origin, command, problems);
        let prominence = self.prominence(fold_key, command.purpose);
        if may_fold
            && !ends_run
            && let Some(index) = self.step_to_fold_into(fold_key, prominence)
        {
            self.count_in_step(index, origin, command, notes);
            return;
        }

        if ends_run
            || prominence == Prominence::StandsOut
            || self.follows_lone_settlement(command.purpose)
        {
            self.run_length = 0;
            self.is_looping = false;
        }
        let step = Step::new(fold_key, delta, origin, command, notes, self.extent);
        self.steps.push(step);
        self.run_length = LOOKBACK.min(self.run_length + 1);
        self.count_in_step(self.steps.len() - 1, origin, command, notes);
    }

    /// Adds a message to the step of the command that carried it.
    #[inline(always)]
    pub fn message(&mut self, from: Side, message: &Message<'_>, notes: &MessageNotes<'_>) {
        if let Some(step) = self.message_steps[from].and_then(|index| self.steps.get_mut(index)) {
            step.add_message(message, notes);
        }
    }

    /// Counts a command in the step at `index`. Any steps after that one now overlap it in time.
    #[inline(always)]
    fn count_in_step(
        &mut self,
        index: usize,
        origin: &Origin<'_>,
        command: &Command<'_>,
        notes: &CommandNotes<'_>,
    ) {
        self.steps[index].add_command(origin.stamp, notes);
        for later in &mut self.steps[index + 1..] {
            later.overlaps_previous = true;
        }
        if matches!(command.purpose, Purpose::Publish | Purpose::Deliver) {
            self.message_steps[origin.from] = Some(index);
        }
    }

    /// Returns the indexes of the steps that can still change.
    fn recent_steps(&self) -> std::ops::Range<usize> {
        self.steps.len().saturating_sub(LOOKBACK)..self.steps.len()
    }

    /// Returns the index of the step that holds a request, which `from` sent.
    fn step_of_request(&self, request: Request, from: Side) -> Option<usize> {
        // Several requests can share a packet. The earliest that lacks a reply is answered first.
        self.recent_steps()
            .filter(|&index| self.steps[index].may_hold(request, from))
            .min_by_key(|&index| self.steps[index].is_answered())
    }

    /// Records a pause, and returns whether it is unusual enough to end the run. One that is at
    /// most twice as long as each of the two before it is just the channel's pace.
    fn note_pause(&mut self, pause: Span) -> bool {
        let [older, newer] = self.recent_pauses;
        self.recent_pauses = [newer, pause];
        pause.0 / 2 > older.min(newer).0
    }

    #[inline]
    fn prominence(&self, fold_key: FoldKey, purpose: Purpose) -> Prominence {
        // A nack or a reject that recurs is part of the flow of messages. It is folded only within
        // the run, so that it stays below the step of the message that it refuses.
        let is_recurring_refusal = || {
            let recent = &self.steps[self.recent_steps()];
            purpose == Purpose::Settle && recent.iter().any(|step| step.fold_key == fold_key)
        };
        if is_setup(purpose) || (fold_key.has_problems() && !is_recurring_refusal()) {
            Prominence::StandsOut
        } else {
            Prominence::Routine
        }
    }

    /// Returns whether the run is a single settlement, and this command is something else. The ack
    /// that ends a wait keeps its own line, apart from the traffic that it sets off.
    fn follows_lone_settlement(&self, purpose: Purpose) -> bool {
        let last_purpose = self.steps.last().map(|step| step.purpose);
        self.run_length == 1 && last_purpose == Some(Purpose::Settle) && purpose != Purpose::Settle
    }

    /// Returns the index of the step to count a command in, or `None` if it needs a new one.
    #[inline(always)]
    fn step_to_fold_into(&mut self, fold_key: FoldKey, prominence: Prominence) -> Option<usize> {
        if prominence == Prominence::StandsOut {
            return self.step_that_it_repeats(fold_key);
        }
        let run_start = self.steps.len().saturating_sub(self.run_length);
        for (index, step) in self.steps[run_start..].iter().enumerate().rev() {
            if step.fold_key == fold_key {
                return Some(run_start + index);
            }
        }
        None
    }

    /// For a command that stands out, returns the index of the step that it repeats, if any.
    #[cold]
    fn step_that_it_repeats(&mut self, fold_key: FoldKey) -> Option<usize> {
        let mut like_steps = self
            .recent_steps()
            .rev()
            .filter(|&index| self.steps[index].fold_key == fold_key);
        let latest = like_steps.next()?;
        let distance = self.steps.len() - latest;
        let is_in_run = distance <= self.run_length;

        // A command that stands out is folded if it repeats at once, or is part of a known loop.
        if is_in_run && (distance == 1 || self.is_looping) {
            return Some(latest);
        }

        // Its third appearance shows a loop, unless the channel has paused since the second.
        // The steps of one turn of the loop then become the run.
        let is_third = like_steps.next().is_some();
        if !is_third || self.steps[latest + 1..].iter().any(Step::follows_pause) {
            return None;
        }
        self.run_length = distance;
        self.is_looping = true;
        Some(latest)
    }

    /// Returns whether the caller has to make room before it adds another command.
    pub fn is_full(&self) -> bool {
        self.steps.len() >= MOST_STEPS
    }

    /// Makes room in a full timeline for the report. It omits the oldest step after the opening
    /// ones, but if it can it spares the steps with problems and those just before them.
    pub fn omit_a_middle_step(&mut self) {
        let last_finished = MOST_STEPS - LOOKBACK - 1;
        let has_problems = |index: usize| self.steps[index].fold_key.has_problems();
        let uneventful = (OPENING_STEPS..last_finished)
            .find(|&index| !has_problems(index) && !has_problems(index + 1));
        self.omit_step(uneventful.unwrap_or(last_finished));
    }

    /// Removes a step, and counts its commands as omitted before the next. It must not be the last
    /// step, nor one of the recent ones if more commands are to come.
    pub fn omit_step(&mut self, index: usize) {
        let omitted = self.steps.remove(index);
        self.steps[index].omitted_before += omitted.omitted_before + omitted.commands();
        for message_step in &mut self.message_steps.0 {
            *message_step = match *message_step {
                Some(step) if step == index => None,
                Some(step) if step > index => Some(step - 1),
                unmoved => unmoved,
            };
        }
    }

    /// Makes room by removing the steps that can no longer change, and returns their rows.
    pub fn take_finished_steps(&mut self) -> Vec<Row> {
        let count = self.recent_steps().start;
        let rows = self.step_rows(count);
        self.steps.drain(..count);
        for message_step in &mut self.message_steps.0 {
            *message_step = message_step.and_then(|index| index.checked_sub(count));
        }
        rows
    }

    /// Returns its header, and the steps that it still holds.
    pub fn parts(&self) -> [Part; 2] {
        let header = Part::Header {
            channel: self.label.clone(),
            annotations: self.annotations.clone(),
        };
        [header, Part::Steps(self.step_rows(self.steps.len()))]
    }

    /// Returns the rows of the first `count` steps.
    fn step_rows(&self, count: usize) -> Vec<Row> {
        let mut rows = Vec::with_capacity(count);
        for (index, step) in self.steps[..count].iter().enumerate() {
            if step.omitted_before > 0 {
                rows.push(Row::Omitted(step.omitted_before));
            }
            let next = self.steps.get(index + 1);
            let overlaps_next = next.is_some_and(|next| next.overlaps_previous);
            let interleaving = match (step.overlaps_previous, overlaps_next) {
                (false, false) => Interleaving::Alone,
                (false, true) => Interleaving::First,
                (true, true) => Interleaving::Middle,
                (true, false) => Interleaving::Last,
            };
            let row = step.row(interleaving, self.protocol, self.extent);
            rows.push(Row::Step(Box::new(row)));
        }
        rows
    }
}
