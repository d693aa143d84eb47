//! Findings about what the analysis has not seen, because the capture lacks it or because one of
//! this program's own caps was reached.

use crate::analysis::findings::log::FindingLog;
use crate::analysis::findings::phrases::{counted, sender_noun};
use crate::analysis::findings::wording::{NO_CAUSE, Tally, Wording};
use crate::analysis::observation::At;
use crate::limits::Limit;
use crate::model::{Code, Count, Gap, GapCause, View};

/// Fires `capture-gap` when the capture lacks bytes that a side has sent.
pub fn capture_gap(log: &mut FindingLog, at: At, gap: Gap) {
    let wording = move |tally: &Tally| {
        let bytes = counted(tally.sum, "byte", "bytes");
        let places = tally.counted("place", "places");
        let summary = format!(
            "The capture lacks {bytes} of this connection, in {places}. Messages there are incomplete or absent."
        );
        match gap.cause {
            GapCause::Dropped => Wording::new(
                summary,
                "The capture dropped packets, or the relay forwarded bytes that the analysis had no room for. This is no fault of the client or the broker.",
                "Capture with a larger buffer and a narrow filter, to a local disk: tcpdump -B 65536 -w FILE port 5672. With the relay, print less (--show findings).",
                Some(View::Messages),
            ),
            GapCause::SnapLength => Wording::new(
                summary,
                "The snap length cut packets short.",
                "Capture whole packets: tcpdump -s 0.",
                Some(View::Messages),
            ),
        }
    };
    let sender = sender_noun(at);
    let is_dropped = gap.cause == GapCause::Dropped;
    let place = if is_dropped { "before" } else { "from" };
    log.find_or_open(Code::CaptureGap, is_dropped, at, || wording)
        .count_one()
        .add_to_sum(gap.bytes)
        .add_evidence(
            at.stamp,
            format_args!(
                "{} bytes that the {sender} sent are missing {place} this packet",
                Count(gap.bytes)
            ),
        );
}

/// Fires `capture-gap` when a live capture has had no room for some packets.
pub fn dropped(log: &mut FindingLog, packets: u64) {
    let wording = |tally: &Tally| {
        Wording::new(
            format!(
                "The capture dropped {}.",
                tally.counted("packet", "packets")
            ),
            "Packets came faster than they could be analysed and printed.",
            "Print less (--show findings), and keep the output flowing. On an interface, narrow the filter with -f, or capture to a file with tcpdump and read that.",
            None,
        )
    };
    log.find_or_open(Code::CaptureGap, (), At::default(), || wording)
        .count_many(packets);
}

/// Fires `limit-reached` when one of this program's own caps has made it leave something out.
pub fn limit_reached(log: &mut FindingLog, at: At, limit: &'static Limit) {
    let wording = move |tally: &Tally| {
        Wording::new(
            format!(
                "The limit of {limit} was reached{}. What went beyond it was left out, and the rest was read.",
                tally.times_if_repeated()
            ),
            NO_CAUSE,
            "Real traffic stays below this limit, so check what the sender is doing. A capture of fewer connections may also fit.",
            None,
        )
    };
    log.find_or_open(Code::LimitReached, limit.what, at, || wording)
        .count_one()
        .add_evidence(at.stamp, "the limit is reached");
}
