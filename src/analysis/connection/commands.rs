//! Handles a connection's commands, and writes their records and those of what they settle.

use super::effects::{Concerns, SentCommand};
use super::ledger::{CommandResult, Settled};
use super::requests::expects_prompt_reply;
use super::shared::Shared;
use super::tracker::Tracker;
use crate::analysis::observation::{At, Awaiting, Observation};
use crate::limits;
use crate::model::{
    Command, CommandNotes, Effect, Fault, Outcome, Protocol, Purpose, Record, Request, Side, Stamp,
    Turn, Wants,
};

impl Tracker {
    #[inline(always)]
    pub fn command(
        &mut self,
        from: Side,
        stamp: Stamp,
        command: &Command<'_>,
        shared: &mut Shared<'_>,
    ) {
        self.judge.note_frame();
        self.is_tail_unread[from] = false;
        self.liveness.command(from, command);
        self.path.command(from, command);
        // A connection that repeats another through a proxy is not counted, but it still needs its
        // own login, timeouts and goodbye.
        if self.connection.is_repeat && command.purpose != Purpose::Connection {
            return;
        }

        self.connection.totals.commands += 1;
        if from == Side::Server && command.purpose != Purpose::Connection {
            self.judge.note_broker_at_work();
        }
        if command.purpose == Purpose::Publish {
            self.ledger
                .note_publish_command(command, stamp, &shared.budgets);
        }

        let sent = SentCommand {
            from,
            stamp,
            command,
            request: self.pair_with_request(from, stamp, command),
        };
        if let Some(request) = sent.request
            && from == Side::Server
            && is_prompt(command, self.connection.opening.protocol)
        {
            self.report_wait(
                Awaiting::Reply(request.method),
                command.channel,
                request.stamp,
                stamp,
            );
        }
        let mut result = CommandResult::default();
        for effect in command.effects {
            if let Effect::Settled(settle) = effect {
                let (ledger, mut context) = self.ledger_and_context(from, stamp, shared);
                ledger.settle(command, settle, &mut result, &mut context);
            } else if self.apply(sent, effect, shared) == Concerns::Ledger {
                let (ledger, mut context) = self.ledger_and_context(from, stamp, shared);
                ledger.apply(command, effect, &mut result, &mut context);
            }
        }
        if from == Side::Server
            && let Some(oldest) = shared.settled.first().and_then(Settled::published)
        {
            self.report_wait(Awaiting::Confirm, command.channel, oldest, stamp);
        }
        self.write_command(sent, result, shared);
    }

    /// Returns the request that the command answers, or remembers the command if it is a request.
    #[inline]
    fn pair_with_request(
        &mut self,
        from: Side,
        stamp: Stamp,
        command: &Command<'_>,
    ) -> Option<Request> {
        // Requests that were forgotten at the limit matter only if the capture has replies. So the
        // limit is reported at the next reply.
        if matches!(command.turn, Turn::Answers(_)) && self.requests.take_overflow() {
            self.judge.observe(Observation::Fault(
                At::side(from, stamp),
                Fault::Limit(&limits::REQUESTS),
            ));
        }
        self.requests.pair(from, stamp, command)
    }

    /// Writes the record of a command, and then one for each message that it has settled.
    #[inline(always)]
    fn write_command(
        &mut self,
        sent: SentCommand<'_>,
        result: CommandResult,
        shared: &mut Shared<'_>,
    ) {
        // Most commands settle one message or none, and those need no allocation.
        let settled: &[_] = match &shared.settled[..] {
            [] => &[],
            [only] => &[only.to_record()],
            several => &several.iter().map(Settled::to_record).collect::<Vec<_>>(),
        };

        let alarm = self.judge.take_alarm();
        let notes = CommandNotes {
            request: sent.request,
            settled,
            window: result.window,
            alarm: alarm
                .as_ref()
                .map(|alarm| (alarm.code, alarm.note.as_str())),
        };
        let channel = sent.command.channel;
        let origin = self.origin(sent.from, channel, sent.stamp);
        shared
            .sink
            .record(&Record::Command(origin, sent.command, &notes));

        self.write_settlements(sent.from, channel, sent.stamp, shared);
        shared.summary.approximate |= result.is_approximate;
    }

    /// Writes and counts the settlements that have just taken effect. One that the client proposed
    /// earlier is dated by the packet that proposed it.
    #[inline(always)]
    pub(super) fn write_settlements(
        &mut self,
        from: Side,
        channel: Option<u16>,
        stamp: Stamp,
        shared: &mut Shared<'_>,
    ) {
        for settled in &shared.settled {
            self.connection.totals.acked += u64::from(settled.outcome == Outcome::Ack);
            self.connection.totals.confirmed += u64::from(settled.outcome == Outcome::Confirm);
            self.connection.totals.rejected += u64::from(settled.is_final_rejection());
            if shared.wants < Wants::Everything && !settled.is_final_rejection() {
                continue;
            }
            let origin = match settled.proposed {
                Some(proposed) => self.origin(Side::Client, proposed.channel, proposed.stamp),
                None => self.origin(from, channel, stamp),
            };
            shared
                .sink
                .record(&Record::Settlement(origin, &settled.to_record()));
        }
        shared.settled.clear();
    }
}

/// Returns whether a reply is one that should come at once.
fn is_prompt(reply: &Command<'_>, protocol: &Protocol) -> bool {
    let is_confirm = reply
        .effects
        .iter()
        .any(|effect| matches!(effect, Effect::Settled(_)));
    expects_prompt_reply(reply.purpose, protocol) && !is_confirm
}
