//! Times programs in turns, so that a machine whose speed drifts treats them alike.

use std::process::{Command, Stdio};
use std::time::Instant;

use crate::inputs::Input;

const ROUNDS: usize = 3;

/// A program, its flags, and the file that follows them.
pub struct Job<'a> {
    pub program: Vec<&'a str>,
    pub input: &'a Input,
    /// A quick one is run several times in each round.
    pub runs: usize,
}

#[derive(Clone, Copy)]
pub struct Cost {
    /// The median.
    pub seconds: f64,
    /// The run that other work on the machine disturbed least.
    pub fastest: f64,
    /// The highest peak.
    pub megabytes: f64,
}

/// Nothing for a job whose program fails or is not installed.
pub fn measure<const N: usize>(jobs: [Job<'_>; N]) -> [Option<Cost>; N] {
    let mut costs = [const { Vec::new() }; N];
    for _ in 0..ROUNDS {
        for (job, costs) in jobs.iter().zip(&mut costs) {
            costs.extend((0..job.runs).map(|_| job.run()));
        }
    }
    costs.map(|costs| {
        let mut costs: Vec<Cost> = costs.into_iter().collect::<Option<_>>()?;
        costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        let megabytes = costs.iter().map(|cost| cost.megabytes).fold(0.0, f64::max);
        Some(Cost {
            megabytes,
            fastest: costs[0].seconds,
            ..costs[costs.len() / 2]
        })
    })
}

impl Job<'_> {
    fn run(&self) -> Option<Cost> {
        let mut command = Command::new("/usr/bin/time");
        command
            .args(["-f", "%M"])
            .args(&self.program)
            .arg(&self.input.path)
            .stdout(Stdio::null());
        let start = Instant::now();
        let output = command
            .output()
            .expect("GNU time is needed: apt install time");
        let seconds = start.elapsed().as_secs_f64();
        let kibibytes: f64 = String::from_utf8_lossy(&output.stderr)
            .lines()
            .last()?
            .parse()
            .ok()?;
        output.status.success().then_some(Cost {
            seconds,
            fastest: seconds,
            megabytes: kibibytes * 1024.0 / 1e6,
        })
    }
}
