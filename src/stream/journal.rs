//! Keeps what TCP does on a connection until its protocol is known. Only then is the connection
//! reported, and these signals with it.

use std::collections::VecDeque;

use crate::model::{Side, Sides, Signal, Stamp};

/// How many of the latest signals are kept. Linux retransmits 15 times before it gives up.
const SIGNALS_KEPT: usize = 48;

/// One TCP signal.
#[derive(Clone, Copy)]
pub struct Entry {
    pub from: Side,
    pub stamp: Stamp,
    pub signal: Signal,
}

/// The TCP signals of a connection whose protocol is not known yet, kept to be replayed once it is.
#[derive(Default)]
pub struct Journal {
    latest: VecDeque<Entry>,
    /// What still matters of each side's older signals.
    older: Sides<Older>,
    /// How many times in a row each side has retransmitted without being acknowledged.
    timeouts: Sides<u8>,
    /// Whether either side has sent a FIN or a reset.
    has_hung_up: bool,
    /// When a side first had a zero window, or first retransmitted twice in a row.
    pub troubled_since: Option<Stamp>,
}

/// A summary of one side's signals that no longer fit in the journal.
#[derive(Default)]
struct Older {
    last_data: Option<Stamp>,
    window_closed: Option<Stamp>,
    hang_up: Option<(Stamp, Signal)>,
}

impl Journal {
    pub fn add(&mut self, from: Side, stamp: Stamp, signal: Signal) {
        match signal {
            Signal::Retransmission => self.timeouts[from] = self.timeouts[from].saturating_add(1),
            Signal::Acknowledgement => self.timeouts[!from] = 0,
            Signal::Fin | Signal::Reset => self.has_hung_up = true,
            _ => {}
        }
        if (signal == Signal::WindowClosed || self.timeouts[from] > 1) && !self.has_hung_up {
            self.troubled_since.get_or_insert(stamp);
        }

        if self.latest.len() == SIGNALS_KEPT {
            self.retire_oldest();
        }
        self.latest.push_back(Entry {
            from,
            stamp,
            signal,
        });
    }

    /// Moves the oldest signal into its side's summary.
    fn retire_oldest(&mut self) {
        let Some(entry) = self.latest.pop_front() else {
            return;
        };
        let older = &mut self.older[entry.from];
        match entry.signal {
            Signal::Data | Signal::DataAhead => older.last_data = Some(entry.stamp),
            Signal::WindowClosed => older.window_closed = Some(entry.stamp),
            Signal::WindowOpened => older.window_closed = None,
            Signal::Fin | Signal::Reset => {
                older.hang_up.get_or_insert((entry.stamp, entry.signal));
            }
            _ => {}
        }
    }

    /// Forgets the signals so far, except for when each side last sent data, and for a window that
    /// is still zero.
    pub fn forget(&mut self) {
        while !self.latest.is_empty() {
            self.retire_oldest();
        }
        for older in &mut self.older.0 {
            older.hang_up = None;
        }
    }

    /// Returns the signals in the order in which they came.
    pub fn entries(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        for from in Side::BOTH {
            let older = &self.older[from];
            let signals = [
                // The side's earlier data has been forgotten. `DataAhead` says that some is
                // missing, so that the time before does not count as silence.
                older.last_data.map(|stamp| (stamp, Signal::DataAhead)),
                older.last_data.map(|stamp| (stamp, Signal::Data)),
                older
                    .window_closed
                    .map(|stamp| (stamp, Signal::WindowClosed)),
                older.hang_up,
            ];
            entries.extend(signals.into_iter().flatten().map(|(stamp, signal)| Entry {
                from,
                stamp,
                signal,
            }));
        }
        entries.sort_by_key(|entry| entry.stamp);
        entries.extend(&self.latest);
        entries
    }
}
