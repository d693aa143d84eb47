//! A value that may be unknown, together with where it came from.

use serde::{Deserialize, Serialize};

use super::named;

named! {
    /// Where a fact came from. The more trustworthy sources come later.
    Source {
        /// We concluded it from how the peers behave.
        Inferred = "inferred",
        /// The user gave it on the command line.
        Flag = "flag",
        /// The broker's own listing gives it.
        BrokerState = "broker-state",
        /// A command in the capture states it.
        Wire = "wire",
    }
}

/// Something that is known about a connection or a consumer. By default it is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fact<T>(Option<(T, Source)>);

impl<T> Default for Fact<T> {
    fn default() -> Self {
        Fact(None)
    }
}

impl<T> Fact<T> {
    /// The fact stays unknown if there is no value.
    pub fn new(value: Option<T>, source: Source) -> Self {
        Fact(value.map(|value| (value, source)))
    }

    pub fn get(&self) -> Option<&T> {
        self.0.as_ref().map(|(value, _)| value)
    }

    pub fn source(&self) -> Option<Source> {
        self.0.as_ref().map(|(_, source)| *source)
    }

    /// Takes a new value, unless the present one has a more trustworthy source.
    pub fn learn(&mut self, value: T, source: Source) {
        if self.source() <= Some(source) {
            self.0 = Some((value, source));
        }
    }
}

impl<T: Copy> Fact<T> {
    pub fn value(&self) -> Option<T> {
        self.get().copied()
    }
}

impl<T: std::ops::Deref> Fact<T> {
    pub fn as_deref(&self) -> Option<&T::Target> {
        self.get().map(T::deref)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_less_trustworthy_source_does_not_overrule() {
        let mut timeout = Fact::new(Some(60), Source::Flag);
        timeout.learn(10, Source::Inferred);
        assert_eq!(timeout, Fact::new(Some(60), Source::Flag));
        timeout.learn(30, Source::Wire);
        assert_eq!(timeout, Fact::new(Some(30), Source::Wire));
    }
}
