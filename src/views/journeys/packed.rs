//! A journey as one run of bytes, which takes a third of the memory that its parts would.
//!
//! The bytes hold the journey as it began, and then each [`Change`] to it. So a journey grows
//! without being read, and goes to the spool as it is.

use std::{io, mem};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::journey::{Change, Journey};

/// Most journeys, with a confirm and a settled delivery, fit in this many bytes.
const USUAL_SIZE: usize = 232;
/// A journey that begins larger is given this much room for its steps.
const ROOM_FOR_STEPS: usize = 128;

pub struct PackedJourney(Vec<u8>);

impl PackedJourney {
    pub fn new(journey: &Journey) -> Self {
        let mut packed = PackedJourney(Vec::with_capacity(USUAL_SIZE));
        packed.append(journey);
        if packed.0.len() > USUAL_SIZE {
            packed.0.shrink_to(packed.0.len() + ROOM_FOR_STEPS);
        }
        packed
    }

    pub fn add(&mut self, change: &Change) {
        self.append(change);
    }

    fn append(&mut self, value: &impl Serialize) {
        let bytes = postcard::to_extend(value, mem::take(&mut self.0));
        self.0 = bytes.expect("every part of a journey can be serialized");
    }

    /// It can fail only if the bytes were damaged in the spool.
    pub fn unpack(&self) -> io::Result<Journey> {
        let (mut journey, mut rest): (Journey, _) =
            postcard::take_from_bytes(&self.0).map_err(io::Error::other)?;
        while !rest.is_empty() {
            let change;
            (change, rest) = postcard::take_from_bytes(rest).map_err(io::Error::other)?;
            journey.apply(change);
        }
        Ok(journey)
    }
}

/// The bytes are copied in one piece. A derived implementation would take them one by one.
impl Serialize for PackedJourney {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for PackedJourney {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(|bytes| PackedJourney(bytes.into()))
    }
}
