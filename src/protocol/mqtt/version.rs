//! The versions of MQTT, as far as they change the layout of a packet.

/// `V3` stands for both MQTT 3.1 and 3.1.1, which lay their packets out alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V3,
    V5,
}

impl Version {
    /// Returns the version for the protocol level in a CONNECT.
    pub fn of_level(level: u8) -> Version {
        if level == 5 { Version::V5 } else { Version::V3 }
    }

    pub fn number(self) -> u8 {
        match self {
            Version::V3 => 3,
            Version::V5 => 5,
        }
    }
}
