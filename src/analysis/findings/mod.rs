//! Decides what is a problem, and says so in words. The rest of the analysis only keeps the facts.
//!
//! A [`Judge`] receives the observations of one connection, and a [`CaptureJudge`] those of the
//! whole capture. Each passes an observation to the file for its family of findings. That file
//! compares it with the [`thresholds`], and adds it to a [`log`] in which the repeats of one cause
//! are one finding. To add a finding, start with the explanation in [`log`].

mod advice;
mod alarm;
mod backpressure;
mod capture;
mod capture_judge;
mod connecting;
mod consumers;
mod credibility;
mod disconnect;
mod heartbeat;
mod icmp;
mod judge;
mod log;
mod open_finding;
mod outage;
mod path;
mod phrases;
mod precedence;
mod prefetch;
mod publishing;
mod queues;
mod redelivery;
mod refusal;
mod relay;
mod rpc;
mod settling;
mod takeover;
pub mod thresholds;
mod unjudged;
mod usage;
mod waiting;
mod wire;
mod wording;

pub use capture_judge::CaptureJudge;
pub use judge::Judge;
